// The launches that have yet to finish on one GPU, tracked by a CUDA event that is recorded after each.
#pragma once

#include <array>
#include <cstdint>

#include "gpu/api/cuda_api.h"

namespace inspan::share {

class Backlog {
 public:
  bool empty() const { return count_ == 0; }
  int size() const { return count_; }

  // Returns whether the backlog holds a few milliseconds of work. That is enough to keep the GPU busy, and little to
  // wait for at the end of a time slice.
  bool is_full() const { return count_ >= depth_; }

  // Records a launch. Call it on the thread that has just launched on the stream, which belongs to the context.
  void add(cuda::Context context, cuda::Stream stream, std::int64_t now);

  // Drops the launches that have finished, and never blocks. With `adapts`, the rate at which launches have finished
  // sets how many make the backlog full.
  void drop_finished(std::int64_t now, bool adapts);

  void clear() { count_ = 0; }
  // Drops the events of a context that is about to be destroyed.
  void forget(cuda::Context context);

 private:
  static constexpr int kMaxDepth = 256;

  struct Mark {
    cuda::Context context = nullptr;
    cuda::Event event = nullptr;
    cuda::Stream stream = nullptr;
  };

  // The oldest mark comes first. The marks past `count_` keep their events for reuse.
  std::array<Mark, kMaxDepth> marks_;
  int count_ = 0;
  int depth_ = 2;
  std::int64_t polled_at_ = 0;
  std::int64_t busy_for_ = 0;  // This time and the next count are since the depth was last set.
  std::int64_t finished_ = 0;
};

}  // namespace inspan::share
