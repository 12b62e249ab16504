#include "server/http/request_pool.h"

#include "server/engine/fair_queue.h"
#include "server/store/schema.h"

namespace inspan::server {
namespace {

constexpr double kPacedShare = 0.125;  // This is a part of the whole pool's time.

}  // namespace

Result<Readers> Readers::open(const store::Store& from) {
  INSPAN_TRY(state, from.open(store::state_format(), store::Mode::read));
  INSPAN_TRY(samples, from.open_beside(state, store::samples_format()));
  return Readers{std::move(state), std::move(samples)};
}

Workers::Workers(std::vector<Readers> readers) : readers_(std::move(readers)) {
  const int count = static_cast<int>(readers_.size());
  queue_ = std::make_shared<FairQueue<Work>>(FairQueue<Work>::Rules{std::max(count - 1, 1), count * kPacedShare});
  for (Readers& own : readers_) threads_.emplace_back([this, &own] { run(own); });
}

void Workers::run(Readers& own) {
  while (!queue_->is_closed()) {
    const auto turn = queue_->take(std::chrono::hours(1));
    if (!turn) continue;
    const LaneScope scope(turn->lane);
    const CpuTime began = thread_cpu_time();
    turn->item(own);
    queue_->finish(*turn, thread_cpu_time() - began);
  }
}

void Workers::post(Work work, const Lane& lane, Arrival arrival) {
  queue_->put(lane, std::move(work), arrival);
}

std::shared_ptr<void> Workers::hold(const Lane& lane, Held kind, Bytes size) {
  return queue_->hold(lane, kind, size);
}

void Workers::stop() {
  queue_->close();
  threads_.clear();
}

}  // namespace inspan::server
