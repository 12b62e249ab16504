#include "server/workers/sample_writer.h"

#include "base/os/clock.h"
#include "base/os/log.h"
#include "base/os/system.h"
#include "server/store/runs.h"

namespace inspan::server {
namespace {

constexpr std::size_t kMaxSampleGroupSize = 256;
constexpr Duration kCompactionInterval = std::chrono::seconds(30);

}  // namespace

SampleWriter::SampleWriter(store::Database samples, store::Database state, store::SampleRetention retention,
                           Waiters& waiters)
    : samples_(std::move(samples)), state_(std::move(state)), retention_(retention), waiters_(waiters), thread_([this] {
        run();
      }) {}

void SampleWriter::stop() {
  mailbox_.close();
  if (thread_.joinable()) thread_.join();
}

void SampleWriter::run() {
  auto next_compaction = os::Steady::now();
  bool failing = false;
  while (auto group =
             mailbox_.take(kMaxSampleGroupSize, std::chrono::ceil<Duration>(next_compaction - os::Steady::now()))) {
    Result<> outcome = state_.transaction([&] { return samples_.transaction([&] { return write(*group); }); });
    for (const Delivery& delivery : *group) {
      for (const api::SampleBatch& batch : delivery.batches) waiters_.notify({Topic::Kind::samples, batch.key.run});
      delivery.done();
    }
    if (os::Steady::now() >= next_compaction) {
      const Result<bool> more = store::compact_samples(samples_, retention_, os::trusted_now());
      if (more != true) next_compaction = os::Steady::now() + kCompactionInterval;
      if (!more) outcome = fail(more.error());
    }
    if (!outcome && !failing) log::warn("samples are not being kept: {}", outcome.error().message);
    failing = !outcome;
  }
}

Result<> SampleWriter::write(std::vector<Delivery>& group) {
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
