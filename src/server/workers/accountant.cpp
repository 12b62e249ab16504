#include "server/workers/accountant.h"

#include "base/os/clock.h"
#include "base/os/log.h"
#include "core/control/nodes/capacity.h"
#include "server/accounting/rollup.h"

namespace inspan::server {
namespace {

using namespace std::chrono_literals;

constexpr Duration kLedgerUpdateInterval = 1min;
constexpr Duration kRollUpInterval = 1h;

// While passes are quicker than this, every query gets a pass of its own.
constexpr Duration kCheapPassDuration = 200ms;

}  // namespace

Accountant::Accountant(Engine& engine, const ServerStatus& status, const DiskBudget& budget, store::Database ledger,
                       StoreReaders readers)
    : engine_(engine),
      status_(status),
      budget_(budget),
      ledger_(std::move(ledger)),
      readers_(std::move(readers)),
      due_(os::Steady::now() + kLedgerUpdateInterval) {}

void Accountant::start() {
  thread_ = std::thread([this] { run(); });
}

void Accountant::stop() {
  mailbox_.close();
  if (thread_.joinable()) thread_.join();
}

void Accountant::request_node_capacities() {
  has_asked_ = true;
  waiting_for_this_pass_ = std::exchange(waiting_, {});
  engine_.read([this](const control::State& state) {
    mailbox_.put({.capacity = accounting::CapacitySnapshot{os::now(), status_.started_at,
                                                           control::node_capacities(state), os::trusted_now()}});
  });
}

void Accountant::update_ledger(const accounting::CapacitySnapshot& capacity) {
  const auto began = os::Steady::now();
  const Result<> outcome = accounting::catch_up(ledger_, {readers_.state, readers_.samples}, capacity);
  if (began >= roll_up_due_ && !status_.paused) {
    roll_up_due_ = began + kRollUpInterval;
    const Result<> folded = accounting::roll_up_to(ledger_, budget_.for_history().value / accounting::kEntrySize.value);
    if (!folded) log::warn("the ledger stays above its cap for now: {}", folded.error().message);
  }
  if (!outcome && outcome_) log::warn("the ledger is falling behind: {}", outcome.error().message);
  outcome_ = outcome;
  last_recorded_ending_ = accounting::last_recorded_ending(ledger_).value_or(0);
  const auto ended = os::Steady::now();
  fresh_until_ = ended - began < kCheapPassDuration ? ended : ended + 9 * (ended - began);
  due_ = std::max(ended + kLedgerUpdateInterval, fresh_until_);
  has_asked_ = false;
  for (const Done& done : std::exchange(waiting_for_this_pass_, {})) done(outcome_);
}

void Accountant::run() {
  while (auto messages = mailbox_.take(
             64, has_asked_ ? kLedgerUpdateInterval : std::chrono::ceil<Duration>(due_ - os::Steady::now()))) {
    for (Message& message : *messages)
      message.capacity ? update_ledger(*message.capacity) : waiting_.push_back(std::move(message.done));
    if (os::Steady::now() < fresh_until_) {
      for (const Done& done : std::exchange(waiting_, {})) done(outcome_);
    }
    if (!has_asked_ && (!waiting_.empty() || os::Steady::now() >= due_)) request_node_capacities();
  }
}

}  // namespace inspan::server
