// The launches that have yet to finish on one GPU, known by an event recorded after each.
#pragma once

#include <array>
#include <cstdint>

#include "gpu/api/cuda_api.h"

namespace inspan::share {

class Backlog {
 public:
  bool empty() const { return count_ == 0; }
  int size() const { return count_; }

  // It then holds a few milliseconds of work: enough to keep the GPU busy, and little to wait for at a turn's end.
  bool is_full() const { return count_ >= depth_; }

  // On the thread that has just launched on the stream, which belongs to the context.
  void add(cuda::Context context, cuda::Stream stream, std::int64_t now);

  // Never blocks. With `adapts`, the rate at which launches have finished sets how many make the backlog full.
  void drop_finished(std::int64_t now, bool adapts);

  void clear() { count_ = 0; }
  void forget(cuda::Context context);

 private:
  static constexpr int kDeepest = 256;

  struct Mark {
    cuda::Context context = nullptr;
    cuda::Event event = nullptr;
    cuda::Stream stream = nullptr;
  };

  std::array<Mark, kDeepest> marks_;  // the oldest first; those past the count have events to use again
  int count_ = 0;
  int depth_ = 2;
  std::int64_t looked_at_ = 0;
  std::int64_t busy_for_ = 0;  // since the depth was set, as is the next
  std::int64_t finished_ = 0;
};

}  // namespace inspan::share
