#include "server/http/request_pool.h"

#include "server/engine/fair_queue.h"
#include "server/store/schema.h"

namespace inspan::server {
namespace {

constexpr double kPoolThrottledShare = 0.125;  // This is a part of the whole pool's time.

}  // namespace

Result<StoreReaders> StoreReaders::open(const store::Store& from) {
  INSPAN_TRY(state, from.open(store::state_format(), store::OpenMode::read));
  INSPAN_TRY(samples, from.open_beside(state, store::samples_format()));
  return StoreReaders{std::move(state), std::move(samples)};
}

RequestPool::RequestPool(std::vector<StoreReaders> readers) : readers_(std::move(readers)) {
  const int count = static_cast<int>(readers_.size());
  queue_ =
      std::make_shared<FairQueue<Work>>(FairQueue<Work>::Options{std::max(count - 1, 1), count * kPoolThrottledShare});
  for (StoreReaders& own : readers_) threads_.emplace_back([this, &own] { run(own); });
}

void RequestPool::run(StoreReaders& own) {
  while (!queue_->is_closed()) {
    const auto dequeued = queue_->take(std::chrono::hours(1));
    if (!dequeued) continue;
    const WorkOwnerScope scope(dequeued->work_owner);
    const CpuTime began = thread_cpu_time();
    dequeued->item(own);
    queue_->finish(*dequeued, thread_cpu_time() - began);
  }
}

void RequestPool::post(Work work, const WorkOwner& work_owner, Arrival arrival) {
  queue_->put(work_owner, std::move(work), arrival);
}

std::shared_ptr<void> RequestPool::charge_memory(const WorkOwner& work_owner, MemoryKind kind, Bytes size) {
  return queue_->charge_memory(work_owner, kind, size);
}

void RequestPool::stop() {
  queue_->close();
  threads_.clear();
}

}  // namespace inspan::server
