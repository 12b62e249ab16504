// A libcuda.so.1 for the GPUs of machine.h: one process's contexts, memory and streams. Memory has sizes and no
// contents, and a kernel only takes time: as many nanoseconds as its first parameter, a 64-bit number, says.
// The kernel named `barrier` is a collective; see gpu/board.h.
#pragma once

#include <bit>
#include <map>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

#include "activity.h"
#include "gpu/cuda_api.h"

namespace cuda = inspan::cuda;
using cuda::Status;

// A definition that strays from our declaration does not compile.
#define INSPAN_DECLARE(name, version, suffix, ptsz, ...) extern "C" Status name##suffix##ptsz(__VA_ARGS__);
INSPAN_CUDA_ALL(INSPAN_DECLARE)

namespace inspan::cuda {

struct OpaqueContext {
  Device device = 0;
  bool active = false;
  int users = 0;
  std::size_t stack_bytes = 0;  // of each thread
  Address stacks = 0;
};

struct OpaqueGraphNode {
  NodeType type = NodeType::kernel;
  std::int64_t amount = 0;  // nanoseconds, or bytes
  Device device = 0;
  Address address = 0;
};

struct OpaqueGraph {
  std::vector<OpaqueGraphNode> nodes;
  bool spoilt = false;
};

struct OpaqueExecutable : OpaqueGraph {};

struct OpaqueStream {
  Context context = nullptr;  // null for the streams that every context has
  stand_in::Timeline::Mark last;
  Graph capture = nullptr;
};

struct OpaqueEvent {
  Context context = nullptr;
  stand_in::Timeline::Mark mark;
};

struct OpaqueModule {
  Address data = 0;
  std::size_t stack_bytes = 0;
};

struct OpaqueKernel {
  bool is_collective = false;
  bool is_self_test = false;
  std::size_t stack_bytes = 0;
};

struct OpaquePool {
  Device device = 0;
  std::int64_t reserved = 0;
  std::int64_t used = 0;
};

}  // namespace inspan::cuda

namespace inspan::stand_in {

inline constexpr std::int64_t kPage = 2 << 20;
inline constexpr std::int64_t kChunk = 32 << 20;  // by which pools and graphs grow

inline std::int64_t rounded(std::int64_t bytes, std::int64_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

struct Device {
  Card card;
  Activity* activity = nullptr;
  cuda::OpaqueContext primary;
  cuda::OpaquePool pool;
  std::int64_t graph_bytes = 0;
};

struct Block {
  cuda::Device device = 0;
  std::int64_t bytes = 0;  // of the card or, with a pool, of that
  cuda::Context context = nullptr;
  cuda::Pool pool = nullptr;
  int references = 1;
};

// All under `mutex`.
struct Driver {
  static Driver& get();

  bool take(cuda::Device device, std::int64_t bytes);
  void release(std::uint64_t key);
  void trim(cuda::OpaquePool& pool, std::int64_t keep);

  // As the real one does, a call that is not safe beside a capture fails and spoils it.
  bool spoils_captures();

  std::mutex mutex;
  Machine machine;
  std::vector<Device> devices;
  std::map<std::uint64_t, Block> blocks;  // by address or handle
  std::uint64_t next_key = std::uint64_t{1} << 40U;
  std::set<cuda::Pool> pools;
  std::set<cuda::Graph> captures;
  cuda::OpaqueStream legacy;
  std::map<cuda::Device, Timeline::Mark> last_launches;
};

cuda::Context& current();
cuda::CaptureMode& capture_mode();
cuda::OpaqueStream& stream_of(cuda::Stream stream, bool per_thread);

inline cuda::Context context_of(const cuda::OpaqueStream& stream) {
  return stream.context != nullptr ? stream.context : current();
}

// Calls `act` with the driver, under its mutex, if the thread has a context.
template <class Act>
Status in_context(Act act) {
  Driver& driver = Driver::get();
  const std::scoped_lock lock(driver.mutex);
  return current() != nullptr && current()->active ? act(driver) : Status::invalid_context;
}

template <class T>
Status give(T* output, std::type_identity_t<T> value) {
  if (output == nullptr) return Status::invalid_value;
  *output = value;
  return Status::success;
}

}  // namespace inspan::stand_in

using namespace inspan::stand_in;
