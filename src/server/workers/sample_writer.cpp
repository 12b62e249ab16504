#include "server/workers/sample_writer.h"

#include "base/os/clock.h"
#include "base/os/log.h"
#include "base/os/system.h"
#include "server/store/runs.h"

namespace inspan::server {
namespace {

constexpr std::size_t kLargestGroup = 256;
constexpr Duration kBetweenTidyings = std::chrono::seconds(30);

}  // namespace

SampleKeeper::SampleKeeper(store::Database samples, store::Database state, store::Keeping keeping, Waiters& waiters)
    : samples_(std::move(samples)), state_(std::move(state)), keeping_(keeping), waiters_(waiters), thread_([this] {
        run();
      }) {}

void SampleKeeper::stop() {
  mailbox_.close();
  if (thread_.joinable()) thread_.join();
}

void SampleKeeper::run() {
  auto next_tidying = os::Steady::now();
  bool failing = false;
  while (auto group = mailbox_.take(kLargestGroup, std::chrono::ceil<Duration>(next_tidying - os::Steady::now()))) {
    Result<> outcome = state_.transaction([&] { return samples_.transaction([&] { return write(*group); }); });
    for (const Delivery& delivery : *group) {
      for (const api::SampleBatch& batch : delivery.batches) waiters_.notify({Topic::Kind::samples, batch.key.run});
      delivery.done();
    }
    if (os::Steady::now() >= next_tidying) {
      const Result<bool> more = store::tidy_samples(samples_, keeping_, os::trusted_now());
      if (more != true) next_tidying = os::Steady::now() + kBetweenTidyings;
      if (!more) outcome = fail(more.error());
    }
    if (!outcome && !failing) log::warn("samples are not being kept: {}", outcome.error().message);
    failing = !outcome;
  }
}

Result<> SampleKeeper::write(std::vector<Delivery>& group) {
  for (Delivery& delivery : group) {
    for (api::SampleBatch& batch : delivery.batches) {
      INSPAN_TRY(attempt, store::find_attempt(state_, batch.key));
      if (!attempt || attempt->node != delivery.node) continue;
      INSPAN_CHECK(store::add_samples(samples_, batch.key, std::move(batch.samples)));
    }
  }
  return {};
}

}  // namespace inspan::server
