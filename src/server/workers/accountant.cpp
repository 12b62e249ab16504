#include "server/workers/accountant.h"

#include "base/os/clock.h"
#include "base/os/log.h"
#include "server/accounting/folding.h"
#include "server/server.h"

namespace inspan::server {
namespace {

using namespace std::chrono_literals;

constexpr Duration kEvery = 1min;
constexpr Duration kBetweenFoldings = 1h;

// While passes are quicker than this, every query gets a pass of its own.
constexpr Duration kTrifling = 200ms;

}  // namespace

Bookkeeper::Bookkeeper(Server& server, store::Database ledger, Readers readers)
    : server_(server), ledger_(std::move(ledger)), readers_(std::move(readers)), due_(os::Steady::now() + kEvery) {}

void Bookkeeper::start() {
  thread_ = std::thread([this] { run(); });
}

void Bookkeeper::stop() {
  mailbox_.close();
  if (thread_.joinable()) thread_.join();
}

void Bookkeeper::ask_engine() {
  has_asked_ = true;
  answered_next_ = std::exchange(waiting_, {});
  server_.engine->look([this](const control::State& state) {
    mailbox_.put(
        {.moment = accounting::Moment{os::now(), server_.started_at, control::standings_of(state), os::trusted_now()}});
  });
}

void Bookkeeper::book(const accounting::Moment& moment) {
  const auto began = os::Steady::now();
  const Result<> outcome = accounting::catch_up(ledger_, {readers_.state, readers_.samples}, moment);
  if (began >= fold_due_ && !server_.paused) {
    fold_due_ = began + kBetweenFoldings;
    const Result<> folded =
        accounting::fold_to(ledger_, server_.budget.for_history().value / accounting::kEntrySize.value);
    if (!folded) log::warn("the ledger stays above its cap for now: {}", folded.error().message);
  }
  if (!outcome && outcome_) log::warn("the ledger is falling behind: {}", outcome.error().message);
  outcome_ = outcome;
  booked_ending_ = accounting::booked_ending(ledger_).value_or(0);
  const auto ended = os::Steady::now();
  fresh_until_ = ended - began < kTrifling ? ended : ended + 9 * (ended - began);
  due_ = std::max(ended + kEvery, fresh_until_);
  has_asked_ = false;
  for (const Done& done : std::exchange(answered_next_, {})) done(outcome_);
}

void Bookkeeper::run() {
  while (auto messages =
             mailbox_.take(64, has_asked_ ? kEvery : std::chrono::ceil<Duration>(due_ - os::Steady::now()))) {
    for (Message& message : *messages)
      message.moment ? book(*message.moment) : waiting_.push_back(std::move(message.done));
    if (os::Steady::now() < fresh_until_) {
      for (const Done& done : std::exchange(waiting_, {})) done(outcome_);
    }
    if (!has_asked_ && (!waiting_.empty() || os::Steady::now() >= due_)) ask_engine();
  }
}

}  // namespace inspan::server
