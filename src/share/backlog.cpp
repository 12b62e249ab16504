#include "share/backlog.h"

#include <algorithm>
#include <utility>

#include "share/driver.h"
#include "share/support.h"

namespace inspan::share {
namespace {

constexpr std::int64_t kQueuedWork = 4 * kMillisecond;

// Returns whether an event has completed. An event whose query fails counts as completed, since its work will not run
// either. The context is made current only if the driver insists, because a green context may be current in only one
// thread, and the program may be using it.
bool is_finished(cuda::Context context, cuda::Event event) {
  Status status = real::cuEventQuery(event);
  if (status == Status::invalid_context) status = (ScopedContext(context), real::cuEventQuery(event));
  return status != Status::not_ready;
}

}  // namespace

void Backlog::add(cuda::Context context, cuda::Stream stream, std::int64_t now) {
  if (count_ == kMaxDepth) return;
  if (count_ == 0) polled_at_ = now;
  Mark& mark = marks_[count_];
  if (mark.context != context) {
    const ScopedRelaxedCapture relaxed;
    const ScopedContext in_context(context);
    if (mark.event != nullptr) real::cuEventDestroy_v2(mark.event);
    mark = {};
    if (!ok(real::cuEventCreate(&mark.event, cuda::kEventWithoutTiming))) return;
    mark.context = context;
  }
  mark.stream = stream;
  if (ok(real::cuEventRecord(mark.event, stream))) ++count_;
}

void Backlog::drop_finished(std::int64_t now, bool adapts) {
  if (count_ == 0) return;
  const ScopedRelaxedCapture relaxed;
  int kept = 0;
  for (int at = 0; at < count_; ++at) {
    const Mark& mark = marks_[at];
    const bool is_behind = kept > 0 && marks_[kept - 1].stream == mark.stream;
    if (is_behind || !is_finished(mark.context, mark.event)) std::swap(marks_[kept++], marks_[at]);
  }
  const std::int64_t passed = now - std::exchange(polled_at_, now);
  const int finished = std::exchange(count_, kept) - kept;
  if (!adapts) return;
  busy_for_ += passed;
  finished_ += finished;
  if (busy_for_ < 2 * kQueuedWork || finished_ == 0) return;
  depth_ = static_cast<int>(std::clamp<std::int64_t>(finished_ * kQueuedWork / busy_for_, 2, kMaxDepth));
  busy_for_ = finished_ = 0;
}

void Backlog::forget(cuda::Context context) {
  int kept = 0;
  for (int at = 0; at < kMaxDepth; ++at) {
    if (marks_[at].context == context) {
      marks_[at] = {};
    } else if (at < count_) {
      std::swap(marks_[kept++], marks_[at]);
    }
  }
  count_ = kept;
}

}  // namespace inspan::share
