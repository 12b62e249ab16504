// Nodes on a virtual clock: the real time slicer, the library's real gates and backlogs, and the stand-in's model of
// cards. Only the programs, the threads' timing and the sockets are scripted.
#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <vector>

#include "agent/shares/time_slicer.h"
#include "share/launch_gate.h"
#include "stand_ins/round_robin.h"

namespace inspan::shares::simulation {

using namespace std::chrono_literals;
using Nanoseconds = std::chrono::nanoseconds;

// What a job does over and over, on each of its GPUs.
struct Program {
  Nanoseconds kernel = 1ms;
  Nanoseconds gap = 5us;     // that its CPU takes between launches
  int sync_every = 0;        // kernels, after which it waits for the GPU
  Nanoseconds pause{};       // after such a wait
  int collective_every = 0;  // kernels
  bool varies = false;       // its kernels take from a tenth to nearly twice their usual time
  bool stopped = false;
};

struct Share {
  int percent = 50;
  std::vector<int> gpus{0};
  bool strict = false;
  int processes = 1;              // on each GPU
  bool one_thread = false;        // drives all the GPUs
  bool released_library = false;  // sends only the messages of the first release
  bool spans_nodes = false;       // each of its GPUs is on another node
  Nanoseconds starts_after{};
};

struct Job {
  Program program;
  std::size_t gpus = 0;
  std::int64_t useful = 0;             // nanoseconds of ordinary kernels that have finished
  std::vector<Nanoseconds> latencies;  // from the first launch after a wait to the end of the next wait
  std::int64_t launches = 0;
  std::int64_t tracked = 0;  // launches after which the library recorded an event
};

class Cluster {
 public:
  // Without `uses_inspan`, nothing stands between the programs and the driver. GPUs from `gpus_per_node` on belong to
  // further nodes, which have time slicers of their own and clocks that are 1 ms apart.
  explicit Cluster(stand_in::Slicing slicing = {}, bool uses_inspan = true, int gpus_per_node = 8);
  ~Cluster();

  Job& add(const Share& share, const Program& program);

  // Gives each job's useful work in that time, as a percentage of its GPUs' time.
  std::vector<double> run(Nanoseconds span);

  bool is_contested() const { return nodes_.at(0).time_slicer.next_decision().has_value(); }

  // For the functions that stand in for the driver's.
  static Cluster* current;
  bool is_finished(std::size_t queue, std::int64_t count) const { return progress_[queue].head >= count; }
  std::int64_t launched(std::size_t queue) const { return queues_[queue].tail; }

 private:
  struct Process;
  struct Node {
    TimeSlicer time_slicer;
    std::optional<std::int64_t> tick_at;
  };

  void after(Nanoseconds delay, std::function<void()> action);
  Nanoseconds jitter(Nanoseconds most);
  void step_program(Process& process, std::int64_t wakeup);
  void resume_program(Process& process, Nanoseconds delay);
  bool try_launch(Process& process, std::size_t rank, bool is_collective);
  void listen(Process& process, std::int64_t wakeup);
  void send_outbox(Process& process);
  void decide(Node& node);
  void count_finished(Process& process);

  stand_in::Slicing slicing_;
  bool uses_inspan_;
  int gpus_per_node_;
  std::int64_t now_ = Nanoseconds(1000h).count();
  std::multimap<std::int64_t, std::function<void()>> events_;
  std::minstd_rand random_{1};  // NOLINT(bugprone-random-generator-seed): every run must be the same
  std::vector<stand_in::KernelQueue> queues_;
  std::vector<stand_in::QueueProgress> progress_;
  std::map<int, Node> nodes_;
  std::deque<Job> jobs_;
  std::vector<std::unique_ptr<Process>> processes_;
};

}  // namespace inspan::shares::simulation
