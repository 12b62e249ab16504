#include "cluster.h"

#include <bit>

#include <gtest/gtest.h>

#include "share/driver.h"

namespace inspan::cuda {

struct OpaqueStream {
  std::size_t queue = 0;
};

struct OpaqueEvent {
  std::size_t queue = 0;
  std::int64_t count = 0;
};

struct OpaqueContext {};

}  // namespace inspan::cuda

namespace inspan::shares::simulation {
namespace {

using cuda::Status;
using share::Gate;
using share::LaunchGate;

constexpr int kMostQueues = 16;
constexpr auto kSocketDelay = 60us;
constexpr auto kTimerSlack = 100us;
constexpr auto kSyncPoll = 10us;

cuda::OpaqueContext context;
std::deque<cuda::OpaqueEvent> events;

Status create_event(cuda::Event* event, unsigned /*flags*/) {
  *event = &events.emplace_back();
  return Status::success;
}

Status record_event(cuda::Event event, cuda::Stream stream) {
  *event = {stream->queue, Cluster::current->launched(stream->queue)};
  return Status::success;
}

Status query_event(cuda::Event event) {
  return Cluster::current->is_finished(event->queue, event->count) ? Status::success : Status::not_ready;
}

Status get_context(cuda::Context* current) {
  *current = &context;
  return Status::success;
}

Status exchange_capture_mode(cuda::CaptureMode* /*mode*/) {
  return Status::success;
}

}  // namespace

Cluster* Cluster::current = nullptr;

// It has one thread that launches, and the library's thread.
struct Cluster::Process {
  struct Rank {
    std::size_t share = 0;
    cuda::OpaqueStream stream;
    std::int64_t counted = 0;  // entries of its queue that `Job::useful` covers
  };

  Job& job;
  Share share;
  AttemptKey key;
  ClientId id;
  Node& node;
  std::vector<LaunchGate> gates;
  std::vector<Rank> ranks;
  std::vector<share::Message> outbox;

  std::int64_t step = 0;     // kernels that every rank has launched
  std::size_t launched = 0;  // in this step, collectives included
  std::int64_t rounds = 0;
  bool syncs = false;
  std::optional<std::int64_t> waits_since;  // at a gate
  std::optional<std::int64_t> batch_began;
  std::int64_t program_wakeups = 0;  // only the latest of each thread's wakeups counts
  std::int64_t listener_wakeups = 0;
};

Cluster::Cluster(stand_in::Slicing slicing, bool uses_inspan, int gpus_per_node)
    : slicing_(slicing), uses_inspan_(uses_inspan), gpus_per_node_(gpus_per_node), queues_(kMostQueues) {
  share::real::cuEventCreate.found = reinterpret_cast<void*>(&create_event);
  share::real::cuEventRecord.found = reinterpret_cast<void*>(&record_event);
  share::real::cuEventQuery.found = reinterpret_cast<void*>(&query_event);
  share::real::cuCtxGetCurrent.found = reinterpret_cast<void*>(&get_context);
  share::real::cuThreadExchangeStreamCaptureMode.found = reinterpret_cast<void*>(&exchange_capture_mode);
}

Cluster::~Cluster() = default;

Job& Cluster::add(const Share& share, const Program& program) {
  Job& job = jobs_.emplace_back(Job{.program = program, .gpus = share.gpus.size()});
  const AttemptKey key{RunId(std::ssize(jobs_))};
  std::map<int, std::vector<DeviceGrant>> grants;
  for (const int gpu : share.gpus) {
    grants[gpu / gpus_per_node_].push_back(
        {.uuid = std::to_string(gpu), .index = gpu, .compute = MilliGpus{share.percent * 10}, .strict = share.strict});
  }
  for (const auto& [place, shares] : grants) {
    Node& node = nodes_[place];
    node.time_slicer.add_job(key, shares, share.spans_nodes);
    for (std::size_t at = 0; at < shares.size() * share.processes; ++at) {
      if (at == 0 || !share.one_thread) {
        processes_.push_back(std::make_unique<Process>(
            Process{job, share, key, ClientId(std::ssize(processes_)), node, std::vector<LaunchGate>(shares.size())}));
        resume_program(*processes_.back(), share.starts_after + jitter(100us));
      }
      Process& process = *processes_.back();
      const std::size_t own = at % shares.size();
      process.gates[own].attach(static_cast<int>(own), static_cast<int>(shares.size()), process.outbox);
      process.ranks.push_back({own, {progress_.size()}});
      queues_.at(progress_.size()).card = shares[own].index;
      progress_.emplace_back();
    }
  }
  return job;
}

void Cluster::after(Nanoseconds delay, std::function<void()> action) {
  events_.emplace(now_ + delay.count(), std::move(action));
}

Nanoseconds Cluster::jitter(Nanoseconds most) {
  return Nanoseconds(random_() % (most.count() + 1));
}

void Cluster::resume_program(Process& process, Nanoseconds delay) {
  after(delay, [this, &process, wakeup = ++process.program_wakeups] { step_program(process, wakeup); });
}

void Cluster::count_finished(Process& process) {
  for (Process::Rank& rank : process.ranks) {
    for (; rank.counted < progress_[rank.stream.queue].head; ++rank.counted) {
      const stand_in::KernelQueue::Entry& entry = queues_[rank.stream.queue].at(rank.counted);
      if (entry.collective.ranks == 0) process.job.useful += entry.duration;
    }
  }
}

// As Turns::enter, the launch and Turns::leave. If it is false, the thread has been put to sleep.
bool Cluster::try_launch(Process& process, std::size_t rank, bool is_collective) {
  Process::Rank& own = process.ranks[rank];
  stand_in::KernelQueue& queue = queues_[own.stream.queue];
  if (queue.tail - own.counted >= stand_in::KernelQueue::kCapacity - 1) return resume_program(process, 100us), false;
  LaunchGate& gate = process.gates[own.share];
  auto admission = LaunchGate::Admission::untracked;
  if (uses_inspan_ && (process.waits_since || !gate.passes_untracked())) {
    if (!process.waits_since) gate.arrive();
    process.waits_since = process.waits_since.value_or(now_);
    admission = gate.admit(now_, now_ - *process.waits_since);
    send_outbox(process);
    if (admission == LaunchGate::Admission::refused) {
      resume_program(process,
                     gate.state() == Gate::shut ? 1s : Nanoseconds(share::kBacklogPollInterval) + jitter(kTimerSlack));
      return false;
    }
    process.waits_since.reset();
  }
  const Program& program = process.job.program;
  if (is_collective) {
    queue.push(
        now_, 5000,
        {static_cast<std::uint64_t>(process.key.run.value()), process.rounds + 1, std::ssize(process.share.gpus)});
  } else {
    queue.push(now_, (program.varies ? program.kernel / 10 + jitter(program.kernel * 18 / 10) : program.kernel).count(),
               {});
  }
  ++process.job.launches;
  if (admission == LaunchGate::Admission::tracked) ++process.job.tracked, gate.leave(&context, &own.stream, now_);
  return true;
}

void Cluster::step_program(Process& process, std::int64_t wakeup) {
  if (wakeup != process.program_wakeups) return;
  const Program& program = process.job.program;
  count_finished(process);
  if (process.syncs) {
    for (const Process::Rank& rank : process.ranks) {
      if (rank.counted < launched(rank.stream.queue)) return resume_program(process, kSyncPoll);
    }
    process.syncs = false;
    process.job.latencies.emplace_back(now_ - std::exchange(process.batch_began, {}).value_or(now_));
    return resume_program(process, program.gap + program.pause * 9 / 10 + jitter(program.pause / 5));
  }
  if (program.stopped && !process.waits_since) return resume_program(process, 1ms);
  process.batch_began = process.batch_began.value_or(now_);
  const auto is_due = [&](int every) { return every > 0 && (process.step + 1) % every == 0; };
  const std::size_t ranks = process.ranks.size();
  for (; process.launched < (is_due(program.collective_every) ? 2 : 1) * ranks; ++process.launched) {
    if (!try_launch(process, process.launched % ranks, process.launched >= ranks)) return;
  }
  process.rounds += is_due(program.collective_every) ? 1 : 0;
  process.syncs = is_due(program.sync_every);
  process.launched = 0;
  ++process.step;
  resume_program(process, process.syncs ? kSyncPoll : program.gap * 9 / 10 + jitter(program.gap / 5));
}

// As one round of Turns::listen.
void Cluster::listen(Process& process, std::int64_t wakeup) {
  if (wakeup != process.listener_wakeups) return;
  std::int64_t wait = INT64_MAX;
  for (LaunchGate& gate : process.gates) {
    gate.poll(now_);
    if (gate.poll_interval() > 0) wait = std::min(wait, gate.poll_interval());
  }
  send_outbox(process);
  if (wait < INT64_MAX)
    after(Nanoseconds(wait) + jitter(kTimerSlack), [this, &process, wakeup] { listen(process, wakeup); });
}

// As Desk::read.
void Cluster::send_outbox(Process& process) {
  for (const share::Message& message : std::exchange(process.outbox, {})) {
    const bool is_turn = share::kind_of(message) == share::Request::Kind::turn;
    if (process.share.released_library && !is_turn) continue;
    after(kSocketDelay, [this, &process, message, is_turn] {
      EXPECT_TRUE(process.node.time_slicer.on_message(process.key, process.id, message, SteadyTime(Nanoseconds(now_))));
      if (is_turn) decide(process.node);
    });
  }
}

// As Desk::decide and Turns::read_order.
void Cluster::decide(Node& node) {
  const Duration skew = &node == &nodes_.begin()->second ? 0ms : 1ms;
  const Time wall(std::chrono::floor<Duration>(Nanoseconds(now_)) + skew);
  for (const GateCommand& command : node.time_slicer.decide(SteadyTime(Nanoseconds(now_)), wall)) {
    Process& process = *processes_.at(command.client.value());
    EXPECT_TRUE(!process.share.released_library || command.order.gate <= Gate::open);
    after(kSocketDelay, [this, &process, order = command.order] {
      LaunchGate& gate = process.gates.at(order.share);
      const Gate before = gate.state();
      gate.apply_order(order, now_);
      if (gate.has_waiters() && gate.state() != before) process.waits_since = now_;
      if (gate.has_waiters()) resume_program(process, 20us + jitter(40us));
      listen(process, ++process.listener_wakeups);
    });
  }
  const std::optional<Nanoseconds> wait = node.time_slicer.next_decision();
  if (!wait || (node.tick_at && *node.tick_at <= now_ + wait->count())) return;
  node.tick_at = now_ + wait->count();
  after(*wait + jitter(kTimerSlack), [this, &node, due = *node.tick_at] {
    if (node.tick_at != due) return;
    node.tick_at.reset();
    decide(node);
  });
}

std::vector<double> Cluster::run(Nanoseconds span) {
  current = this;
  for (Job& job : jobs_) job = {.program = job.program, .gpus = job.gpus};
  bool is_over = false;
  after(span, [&] { is_over = true; });
  while (!is_over) {
    auto event = events_.extract(events_.begin());
    stand_in::RoundRobin(queues_, progress_, slicing_).advance(now_, event.key());
    now_ = event.key();
    event.mapped()();
  }
  for (const auto& process : processes_) count_finished(*process);
  std::vector<double> percents;
  percents.reserve(jobs_.size());
  for (const Job& job : jobs_) percents.push_back(100.0 * Nanoseconds(job.useful) / span / job.gpus);
  return percents;
}

}  // namespace inspan::shares::simulation
