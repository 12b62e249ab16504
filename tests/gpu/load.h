// The ways in which cuda-job launches kernels: a timed batch, or a steady load whose throughput can be read.
#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <exception>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

#include "driver.h"

namespace inspan::gpu_check {

using Clock = std::chrono::steady_clock;
inline constexpr unsigned kThreadsPerBlock = 256;

// A kernel of kernels.h, with its two parameters.
struct KernelCall {
  cuda::Kernel kernel = nullptr;
  std::uint64_t number = 0;
  cuda::Address words = 0;
  unsigned blocks = 1;

  void launch(cuda::Stream stream) {
    std::array<void*, 2> parameters{&number, &words};
    cuda::call::cuLaunchKernel(kernel, blocks, 1, 1, kThreadsPerBlock, 1, 1, 0, stream, parameters.data(), nullptr);
  }
};

// The style `plain` queues launches, `sync` waits for each, and `graph` queues a graph that holds the one kernel.
class Launcher {
 public:
  Launcher(const std::string& style, KernelCall call, cuda::Stream stream)
      : call_(call), stream_(stream), waits_(style == "sync") {
    if (style == "graph") {
      cuda::call::cuStreamBeginCapture_v2(stream_, cuda::CaptureMode::global);
      call_.launch(stream_);
      cuda::Graph graph = nullptr;
      cuda::call::cuStreamEndCapture(stream_, &graph);
      cuda::call::cuGraphInstantiateWithFlags(&graph_, graph, 0);
    } else if (style != "plain" && style != "sync") {
      throw std::runtime_error("there is no style " + style);
    }
  }

  void launch() {
    graph_ != nullptr ? cuda::call::cuGraphLaunch(graph_, stream_) : call_.launch(stream_);
    if (waits_) cuda::call::cuStreamSynchronize(stream_);
  }

  // The mean time from one launch to the next, until the last kernel has finished.
  double nanoseconds_each(int launches) {
    const auto began = Clock::now();
    for (int done = 0; done < launches; ++done) launch();
    cuda::call::cuStreamSynchronize(stream_);
    return std::chrono::duration<double, std::nano>(Clock::now() - began).count() / launches;
  }

  cuda::Stream stream() const { return stream_; }

 private:
  KernelCall call_;
  cuda::Stream stream_;
  bool waits_;
  cuda::GraphExec graph_ = nullptr;
};

// Launches from a thread of its own, for as long as it exists. It counts the kernels that have finished, by events, so
// that the driver's queue does not pass for work done.
class Load {
 public:
  // After the start of each launch the thread computes until `period` is over, as a program bound by its CPU does.
  Load(cuda::Context context, Launcher launcher, std::chrono::nanoseconds period)
      : thread_([=, this](const std::stop_token& stop) { run(context, launcher, period, stop); }) {}

  // Kernels a second, since the last call.
  double rate() {
    const std::scoped_lock lock(mutex_);
    if (failure_) std::rethrow_exception(failure_);
    count_finished();
    const auto now = Clock::now();
    return std::exchange(finished_, 0) / std::chrono::duration<double>(now - std::exchange(read_at_, now)).count();
  }

 private:
  static constexpr int kLaunchesPerEvent = 16;

  void run(cuda::Context context, Launcher launcher, std::chrono::nanoseconds period, const std::stop_token& stop) try {
    cuda::call::cuCtxSetCurrent(context);
    for (std::int64_t launches = 1; !stop.stop_requested(); ++launches) {
      const auto next = Clock::now() + period;
      launcher.launch();
      if (launches % kLaunchesPerEvent == 0) record_event(launcher.stream());
      while (Clock::now() < next) {
      }
    }
    cuda::call::cuStreamSynchronize(launcher.stream());
  } catch (const std::exception&) {
    const std::scoped_lock lock(mutex_);
    failure_ = std::current_exception();
  }

  void record_event(cuda::Stream stream) {
    cuda::Event event = nullptr;
    cuda::call::cuEventCreate(&event, cuda::kEventWithoutTiming);
    cuda::call::cuEventRecord(event, stream);
    const std::scoped_lock lock(mutex_);
    events_.push_back(event);
    count_finished();
  }

  void count_finished() {
    for (; !events_.empty(); events_.pop_front()) {
      const cuda::Status status = cuda::call::cuEventQuery.attempt(events_.front());
      if (status == cuda::Status::not_ready) return;
      cuda::call::cuEventQuery.check(status);
      cuda::call::cuEventDestroy_v2(events_.front());
      finished_ += kLaunchesPerEvent;
    }
  }

  std::mutex mutex_;
  std::deque<cuda::Event> events_;
  double finished_ = 0;
  Clock::time_point read_at_ = Clock::now();
  std::exception_ptr failure_;
  std::jthread thread_;  // last, because it uses the other members
};

}  // namespace inspan::gpu_check
