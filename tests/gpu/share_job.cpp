// A CUDA job that does as its arguments say, one step after another, on the real driver or the stand-in.
//
//   linked | dlsym | runtime   the route to the driver; before any other step
//   twins                      calls the functions for per-thread streams
//   device N                   takes the primary context of that GPU, or prints "refused" and ends
//   info                       prints free and total memory, and the device's total, in MB
//   take KIND MB               prints "ok" or "refused". See `Taker` for the kinds
//   give                       frees what was taken last
//   reset                      resets the primary context, and takes it again
//   churn N                    allocates and frees so many times, in stream order
//   fork FILE                  starts a child that does nothing until the file exists
//   say TEXT | await FILE
//   work STYLE NS FILE         launches kernels of so many nanoseconds for ever, with the count in the file. See
//                              `Worker` for the styles
//   elsewhere N                makes a stream for later steps, and then makes the context of GPU N current
//   gap NS                     makes a later `work` compute for so long after each launch, as a light job does
//   ranks N HOW EVERY NS FILE  as `work`, on GPUs 0 to N-1, with a collective after EVERY kernels. HOW is
//                              `processes`, with one for each GPU, or `thread`, with one for all. It needs no `device`
//   time N                     prints the mean nanoseconds of a launch of an empty kernel
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <deque>
#include <functional>
#include <map>
#include <vector>

#include "board.h"
#include "driver.h"

namespace inspan::cuda {
namespace {

using namespace call;
using Clock = std::chrono::steady_clock;

constexpr std::size_t kMegabyte = 1 << 20;
constexpr unsigned kFloat = 0x20;
constexpr unsigned kPinned = 1;

// `spin` takes as many nanoseconds as its parameter says, by adding up the steps of the card's timer. It counts no step
// as more than 2,048 ns, because a longer one means that the driver ran another process meanwhile.
// `barrier` stays on its GPU until every rank has started the same round, as a collective of NCCL does.
constexpr const char* kKernels = R"(
.version 6.0
.target sm_50
.address_size 64

.visible .entry spin(.param .u64 nanoseconds_param)
{
  .reg .pred %done;
  .reg .b64 %left, %before, %now, %step;

  ld.param.u64 %left, [nanoseconds_param];
  mov.u64 %before, %globaltimer;
AGAIN:
  setp.le.s64 %done, %left, 0;
  @%done ret;
  mov.u64 %now, %globaltimer;
  sub.u64 %step, %now, %before;
  min.u64 %step, %step, 2048;
  sub.u64 %left, %left, %step;
  mov.u64 %before, %now;
  bra AGAIN;
}

.visible .entry barrier(.param .u64 stand_in_time_param, .param .u64 board_param, .param .u64 round_param,
                        .param .u64 rank_param)
{
  .reg .pred %again;
  .reg .b64 %board, %round, %rank, %entry, %seen;

  ld.param.u64 %board, [board_param];
  ld.param.u64 %round, [round_param];
  ld.param.u64 %rank, [rank_param];
  cvta.to.global.u64 %board, %board;
  mad.lo.u64 %entry, %rank, 8, %board;
  st.volatile.global.u64 [%entry+16], %round;
  membar.sys;
  ld.global.u64 %rank, [%board+8];
NEXT_RANK:
  sub.u64 %rank, %rank, 1;
  mad.lo.u64 %entry, %rank, 8, %board;
WAIT:
  ld.volatile.global.u64 %seen, [%entry+16];
  setp.lt.s64 %again, %seen, %round;
  @%again bra WAIT;
  setp.ne.u64 %again, %rank, 0;
  @%again bra NEXT_RANK;
  ret;
}
)";

// Set by the step `elsewhere`, with a kernel that was loaded in the same context.
Stream foreign_stream = nullptr;
Kernel foreign_kernel = nullptr;

Stream new_stream() {
  Stream stream = nullptr;
  cuStreamCreate(&stream, 1);
  return stream;
}

GraphExec captured(Stream stream, const std::function<void()>& work) {
  cuStreamBeginCapture_v2(stream, CaptureMode::global);
  work();
  Graph graph = nullptr;
  cuStreamEndCapture(stream, &graph);
  GraphExec executable = nullptr;
  cuGraphInstantiateWithFlags(&executable, graph, 0);
  return executable;
}

// Each kind says how to give the memory back.
struct Taker {
  Device device;
  std::size_t bytes;
  std::function<void()> give;
  Address address = 0;
  Array3dDescriptor cube{1024, 256, bytes / kMegabyte, kFloat, 1, 0};

  Status freed_plainly(Status status) {
    give = [at = address] { cuMemFree_v2(at); };
    return status;
  }

  Status freed_in_order(Status status) {
    give = [at = address] {
      INSPAN_EITHER(cuMemFreeAsync)(at, nullptr);
      INSPAN_EITHER(cuStreamSynchronize)(nullptr);
    };
    return status;
  }

  Status pitched() {
    std::size_t pitch = 0;
    return freed_plainly(cuMemAllocPitch_v2.attempt(&address, &pitch, 4000, bytes / 4096, 4));
  }

  Status array(bool flat) {
    Array made = nullptr;
    const ArrayDescriptor shape{65536, bytes / 65536 / 4, kFloat, 1};
    const Status status = flat ? cuArrayCreate_v2.attempt(&made, &shape) : cuArray3DCreate_v2.attempt(&made, &cube);
    give = [made] { cuArrayDestroy(made); };
    return status;
  }

  Status mipmap() {
    Mipmap made = nullptr;
    const Status status = cuMipmappedArrayCreate.attempt(&made, &cube, 1);
    give = [made] { cuMipmappedArrayDestroy(made); };
    return status;
  }

  Status pool() {
    Pool made = nullptr;
    const PoolProperties properties{kPinned, 0, {LocationType::device, device}, {}};
    cuMemPoolCreate(&made, &properties);
    return freed_in_order(INSPAN_EITHER(cuMemAllocFromPoolAsync).attempt(&address, bytes, made, nullptr));
  }

  // In four parts, so that no one node tells how much it needs.
  Status graph() {
    const Stream stream = new_stream();
    const GraphExec executable = captured(stream, [&] {
      std::array<Address, 4> parts{};
      for (Address& part : parts) cuMemAllocAsync(&part, bytes / parts.size(), stream);
      for (const Address part : parts) cuMemFreeAsync(part, stream);
    });
    const Status status = INSPAN_EITHER(cuGraphLaunch).attempt(executable, stream);
    cuStreamSynchronize(stream);
    give = [executable, own = device] {
      cuGraphExecDestroy(executable);
      cuDeviceGraphMemTrim(own);
    };
    return status;
  }

  // The handle is released at once, so that only the mapping keeps the memory.
  Status mapped(LocationType place) {
    Handle handle = 0;
    const PhysicalProperties properties{kPinned, 0, {place, device}, {}};
    const Status status = cuMemCreate.attempt(&handle, bytes, &properties, 0);
    if (!ok(status)) return status;
    cuMemAddressReserve(&address, bytes, 0, 0, 0);
    cuMemMap(address, bytes, 0, handle, 0);
    cuMemRelease(handle);
    give = [at = address, size = bytes] { cuMemUnmap(at, size); };
    return status;
  }

  Status loaded_module() {
    Module made = nullptr;
    const std::string program = fmt::format("{}.visible .global .align 4 .b8 table[{}];\n", kKernels, bytes);
    const Status status = cuModuleLoadData.attempt(&made, program.c_str());
    give = [made] { cuModuleUnload(made); };
    return status;
  }

  // The driver sets a stack aside for each thread that the card can hold, so the size is right only for an A100. A
  // real compiler drops the kernel's unused frame, so only the stand-in takes memory for it.
  Status stack(bool by_launch) {
    const std::size_t each = bytes / (std::size_t{108} * 2048) / 4 * 4;
    std::size_t before = 0;
    cuCtxGetLimit(&before, Limit::stack_size);
    give = [before] { cuCtxSetLimit(Limit::stack_size, before); };
    if (!by_launch) return cuCtxSetLimit.attempt(Limit::stack_size, each);
    std::string program = kKernels;
    program.insert(program.find("  .reg"), fmt::format("  .local .align 4 .b8 frame[{}];\n", each));
    std::uint64_t nanoseconds = 0;
    void* parameter = &nanoseconds;
    return cuLaunchKernel.attempt(load_kernel(program.c_str(), "spin"), 1, 1, 1, 1, 1, 1, 0, nullptr, &parameter,
                                  nullptr);
  }

  Status take(const std::string& kind) {
    if (kind == "module") return loaded_module();
    if (kind == "stack" || kind == "kernel") return stack(kind == "kernel");
    if (kind == "plain") return freed_plainly(cuMemAlloc_v2.attempt(&address, bytes));
    if (kind == "managed") return freed_plainly(cuMemAllocManaged.attempt(&address, bytes, 1));
    if (kind == "crossed") return freed_in_order(cuMemAlloc_v2.attempt(&address, bytes));
    if (kind == "async") return freed_in_order(INSPAN_EITHER(cuMemAllocAsync).attempt(&address, bytes, foreign_stream));
    if (kind == "pitched") return pitched();
    if (kind == "array" || kind == "array3d") return array(kind == "array");
    if (kind == "mipmap") return mipmap();
    if (kind == "pool") return pool();
    if (kind == "graph") return graph();
    if (kind == "mapped" || kind == "host") return mapped(kind == "host" ? LocationType::host : LocationType::device);
    throw std::runtime_error("there is no kind " + kind);
  }
};

// Repeats `step` for ever, and keeps the count in a file.
[[noreturn]] void count_steps(const std::string& path, const std::function<void()>& step) {
  const int file = ::open(path.c_str(), O_WRONLY | O_CREAT, 0644);
  for (std::int64_t count = 1;; ++count) {
    step();
    const std::string text = fmt::format("{:12}\n", count);
    if (::pwrite(file, text.data(), text.size(), 0) < 0) throw std::runtime_error("cannot write " + path);
  }
}

struct Worker {
  std::uint64_t nanoseconds;
  Kernel kernel = foreign_kernel != nullptr ? foreign_kernel : load_kernel(kKernels, "spin");
  Stream stream = foreign_stream != nullptr ? foreign_stream : new_stream();
  void* parameter = &nanoseconds;

  void plain() { INSPAN_EITHER(cuLaunchKernel)(kernel, 64, 1, 1, 256, 1, 1, 0, stream, &parameter, nullptr); }

  std::function<void()> step(const std::string& style) {
    const auto graph = [this] { return captured(stream, [this] { plain(); }); };
    if (style == "plain") return [this] { plain(); };
    if (style == "sync") return [this] { plain(), cuStreamSynchronize(stream); };
    if (style == "graph") return [this, made = graph()] { INSPAN_EITHER(cuGraphLaunch)(made, stream); };
    if (style == "capture") return [this, graph] { cuGraphLaunch(graph(), stream); };
    if (style == "cooperative")
      return [this] { INSPAN_EITHER(cuLaunchCooperativeKernel)(kernel, 64, 1, 1, 256, 1, 1, 0, stream, &parameter); };
    if (style != "extended") throw std::runtime_error("there is no style " + style);
    return [this, launch = LaunchConfig{{64, 1, 1}, {256, 1, 1}, 0, stream, nullptr, 0}] {
      INSPAN_EITHER(cuLaunchKernelEx)(&launch, kernel, &parameter, nullptr);
    };
  }

  [[noreturn]] void work(const std::string& style, std::chrono::nanoseconds gap, const std::string& path) {
    auto ready_at = Clock::now();
    count_steps(path, [&, launch = step(style)] {
      while (Clock::now() < ready_at) {
      }
      launch();
      ready_at = Clock::now() + gap;
    });
  }

  double time(int count) {
    plain();
    const auto began = Clock::now();
    for (int launches = 0; launches < count; ++launches) plain();
    return std::chrono::duration<double, std::nano>(Clock::now() - began).count() / count;
  }
};

Context primary_context(Device device) {
  Context context = nullptr;
  cuDevicePrimaryCtxRetain(&context, device);
  cuCtxSetCurrent(context);
  return context;
}

// One GPU's part in a job with collectives.
struct Rank {
  Rank(int place, std::uint64_t nanoseconds)
      : number(place), context(primary_context(device_at(place))), worker{nanoseconds} {}

  void compute() {
    cuCtxSetCurrent(context);
    worker.plain();
  }

  void meet(Board& board) {
    cuCtxSetCurrent(context);
    std::uint64_t stand_in_time = 5000;
    Address address = 0;
    cuMemHostGetDevicePointer_v2(&address, &board, 0);
    ++round;
    std::array<void*, 4> parameters{&stand_in_time, &address, &round, &number};
    cuLaunchKernel(barrier, 1, 1, 1, 1, 1, 1, 0, worker.stream, parameters.data(), nullptr);
  }

  std::int64_t number;
  std::int64_t round = 0;
  Context context;
  Worker worker;
  Kernel barrier = load_kernel(kKernels, "barrier");
};

[[noreturn]] void run_ranks(int count, const std::string& how, int every, std::uint64_t nanoseconds,
                            const std::string& path) {
  constexpr unsigned kPortableAndMapped = 3;
  constexpr std::size_t kPage = 4096;
  if (count < 1 || count > Board::kMostRanks || every < 1 || (how != "processes" && how != "thread"))
    throw std::runtime_error("ranks takes 1 to 64 GPUs, `processes` or `thread`, and a period of at least 1");
  void* const page = ::mmap(nullptr, kPage, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) throw std::runtime_error("cannot map a page for the ranks");
  Board& board = *new (page) Board{static_cast<std::uint64_t>(Clock::now().time_since_epoch().count()), count};
  int first = 0;
  for (int child = 1; how == "processes" && first == 0 && child < count; ++child) first = ::fork() == 0 ? child : 0;
  if (first != 0) ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  cuInit(0);
  std::deque<Rank> ranks;
  for (int rank = first; rank < (how == "thread" ? count : first + 1); ++rank) ranks.emplace_back(rank, nanoseconds);
  cuMemHostRegister_v2(page, kPage, kPortableAndMapped);
  std::int64_t launches = 0;
  count_steps(first == 0 ? path : "/dev/null", [&] {
    for (Rank& rank : ranks) rank.compute();
    if (++launches % every != 0) return;
    for (Rank& rank : ranks) rank.meet(board);
  });
}

void await(const std::string& path) {
  while (::access(path.c_str(), F_OK) != 0) ::usleep(50'000);
}

class Script {
 public:
  Script(char** first, char** last) : words_(first, last) {}

  void run() {
    while (!words_.empty()) step(next());
  }

 private:
  std::string next() {
    if (words_.empty()) throw std::runtime_error("a step lacks a word");
    std::string word = words_.front();
    words_.pop_front();
    return word;
  }

  static bool is_refused(Status status) {
    if (status != Status::out_of_memory) cuInit.check(status);
    return status == Status::out_of_memory;
  }

  void enter(Device device) {
    Context context = nullptr;
    device_ = device;
    if (is_refused(cuDevicePrimaryCtxRetain.attempt(&context, device))) {
      fmt::print("refused\n");
      return words_.clear();
    }
    cuCtxSetCurrent(context);
  }

  void take(const std::string& kind) {
    Taker taker{device_, std::stoul(next()) * kMegabyte};
    const bool refused = is_refused(taker.take(kind));
    if (!refused) taken_.push_back(taker.give);
    fmt::print("{}\n", refused ? "refused" : "ok");
  }

  void info() const {
    std::array<std::size_t, 3> bytes{};
    cuMemGetInfo_v2(bytes.data(), &bytes[1]);
    cuDeviceTotalMem_v2(&bytes[2], device_);
    fmt::print("{} {} {}\n", bytes[0] / kMegabyte, bytes[1] / kMegabyte, bytes[2] / kMegabyte);
  }

  static void churn(long count) {
    for (Address address = 0; count > 0; --count) {
      cuMemAllocAsync(&address, (count % 100 + 1) * kMegabyte, nullptr);
      cuMemFreeAsync(address, nullptr);
      if (count % 1000 == 1) cuStreamSynchronize(nullptr);
    }
  }

  void step(const std::string& word) {
    const std::map<std::string, std::function<void()>> steps{
        {"linked", [] { route = Route::linked; }},
        {"dlsym", [] { route = Route::dlsym; }},
        {"runtime", [] { route = Route::runtime; }},
        {"twins", [] { per_thread = true; }},
        {"device", [&] { cuInit(0), enter(device_at(std::stoi(next()))); }},
        {"info", [&] { info(); }},
        {"take", [&] { take(next()); }},
        {"give", [&] { taken_.at(taken_.size() - 1)(), taken_.pop_back(); }},
        {"reset", [&] { cuDevicePrimaryCtxReset_v2(device_), enter(device_); }},
        {"churn", [&] { churn(std::stol(next())); }},
        {"say", [&] { fmt::print("{}\n", next()); }},
        {"await", [&] { await(next()); }},
        {"time", [&] { fmt::print("{:.1f}\n", Worker{0}.time(std::stoi(next()))); }},
        {"fork",
         [&] {
           if (const std::string path = next(); ::fork() == 0) await(path), ::_exit(0);
         }},
        {"elsewhere",
         [&] {
           foreign_stream = new_stream();
           foreign_kernel = load_kernel(kKernels, "spin");
           enter(device_at(std::stoi(next())));
         }},
        {"gap", [&] { gap_ = std::chrono::nanoseconds(std::stol(next())); }},
        {"ranks",
         [&] {
           const std::array words{next(), next(), next(), next(), next()};
           run_ranks(std::stoi(words[0]), words[1], std::stoi(words[2]), std::stoul(words[3]), words[4]);
         }},
        {"work", [&] {
           const std::string style = next();
           Worker worker{std::stoul(next())};
           worker.work(style, gap_, next());
         }}};
    if (!steps.contains(word)) throw std::runtime_error("there is no step " + word);
    steps.at(word)();
  }

  std::deque<std::string> words_;
  Device device_ = 0;
  std::chrono::nanoseconds gap_{};
  std::vector<std::function<void()>> taken_;
};

}  // namespace
}  // namespace inspan::cuda

int main(int argc, char** argv) {
  std::setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);
  try {
    inspan::cuda::Script(argv + 1, argv + argc).run();
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "share-job: {}\n", error.what());
    return 1;
  }
}
