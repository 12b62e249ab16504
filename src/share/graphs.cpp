// The wrappers for CUDA graphs. A graph that allocates gets its memory when it is uploaded or launched, and only the
// driver can tell how much. So each such graph is uploaded before it is launched, and does not run if the upload took
// too much.
#include <algorithm>
#include <vector>

#include "share/implicit_memory.h"
#include "share/process_memory.h"
#include "share/time_slice_client.h"

namespace inspan::share {
namespace {

struct GraphNeeds {
  Map<cuda::Device, std::int64_t> min_bytes;  // The graph's largest allocation on each device.
  std::int64_t uploaded = -1;                 // The value of `ProcessMemory::graph_trims` at the last upload, or -1.
};

// The graphs of this process that allocate. `ProcessMemory::mutex` guards them.
struct Graphs {
  Map<cuda::GraphExec, GraphNeeds> all;
};

void find_allocation_nodes(cuda::Graph graph, GraphNeeds& needs) {
  std::size_t count = 0;
  if (!ok(real::cuGraphGetNodes(graph, nullptr, &count)) || count == 0) return;
  std::vector<cuda::GraphNode> nodes(count);
  if (!ok(real::cuGraphGetNodes(graph, nodes.data(), &count))) return;
  for (const cuda::GraphNode node : nodes) {
    cuda::NodeType type = cuda::NodeType::kernel;
    real::cuGraphNodeGetType(node, &type);
    cuda::Graph child = nullptr;
    cuda::AllocationNode allocation{};
    if (type == cuda::NodeType::child_graph && ok(real::cuGraphChildGraphNodeGetGraph(node, &child))) {
      find_allocation_nodes(child, needs);
    } else if (type == cuda::NodeType::allocation && ok(real::cuGraphMemAllocNodeGetParams(node, &allocation)) &&
               JobShares::get().share_at(allocation.pool.location) != kNoShare) {
      std::int64_t& min_bytes = needs.min_bytes[allocation.pool.location.id];
      min_bytes = std::max(min_bytes, footprint(allocation.bytes));
    }
  }
}

template <auto& kReal, class... Arguments>
Status instantiate(cuda::GraphExec* executable, cuda::Graph graph, Arguments... arguments) {
  const Status status = within_limit([&] { return kReal(executable, graph, arguments...); },
                                     [&] { real::cuGraphExecDestroy(*executable); });
  GraphNeeds needs;
  if (ok(status)) find_allocation_nodes(graph, needs);
  if (needs.min_bytes.empty()) return status;
  const std::lock_guard lock(ProcessMemory::get().mutex);
  PerProcess<Graphs>::get().all[*executable] = std::move(needs);
  return status;
}

bool reserve_min_bytes(ProcessMemory& process_memory, const GraphNeeds& needs) {
  return std::ranges::all_of(needs.min_bytes, [&](const auto& need) {
    const int share = JobShares::get().share_of(need.first);
    ProcessMemory::Gpu& gpu = process_memory.gpus[share];
    gpu.graphs_device = need.first;
    process_memory.recount_graphs(share);
    const std::int64_t growth = std::max<std::int64_t>(need.second - gpu.graphs_charged, 0);
    if (!process_memory.reserve(share, growth)) return false;
    gpu.graphs_charged += growth;
    return true;
  });
}

// Uploads a graph that allocates, so that its memory is there, and fails if that exceeds the limit. It succeeds at once
// for a graph that allocates nothing.
Status upload(cuda::GraphExec executable, cuda::Stream stream) {
  Graphs* const graphs = PerProcess<Graphs>::if_made();
  if (graphs == nullptr) return Status::success;
  ProcessMemory& process_memory = ProcessMemory::get();
  const std::lock_guard lock(process_memory.mutex);
  const auto known = graphs->all.find(executable);
  if (known == graphs->all.end() || known->second.uploaded == process_memory.graph_trims || is_capturing(stream))
    return Status::success;
  const GraphNeeds needs = known->second;
  const ScopedRelaxedCapture relaxed;
  const Status status =
      reserve_min_bytes(process_memory, needs) ? real::cuGraphUpload(executable, stream) : Status::out_of_memory;
  int over = kNoShare;
  for (const auto& [device, min_bytes] : needs.min_bytes) {
    const int share = JobShares::get().share_of(device);
    const std::int64_t foreseen = process_memory.gpus[share].graphs_charged;
    process_memory.recount_graphs(share);
    if (process_memory.gpus[share].graphs_charged > foreseen && process_memory.is_over(share)) over = share;
  }
  if (ok(status) && over == kNoShare) known->second.uploaded = process_memory.graph_trims;
  if (over == kNoShare) return status;
  process_memory.call_unlocked(over, [&] { return real::cuStreamSynchronize(stream); });
  for (const auto& [device, min_bytes] : needs.min_bytes) process_memory.trim(JobShares::get().share_of(device));
  return Status::out_of_memory;
}

// Recounts the graphs' memory, and returns `status`. A launch can take more than its upload did, as when it runs beside
// another graph, and the next upload must know that.
Status recounted(Status status) {
  if (PerProcess<Graphs>::if_made() == nullptr) return status;
  ProcessMemory& process_memory = ProcessMemory::get();
  const std::lock_guard lock(process_memory.mutex);
  for (int share = 0; share < JobShares::get().shares(); ++share) process_memory.recount_graphs(share);
  return status;
}

template <auto& kReal>
Status upload_graph(cuda::GraphExec executable, cuda::Stream stream) {
  const Status status = upload(executable, effective_stream(kReal, stream));
  return ok(status) ? kReal(executable, stream) : status;
}

template <auto& kReal>
Status launch_graph(cuda::GraphExec executable, cuda::Stream stream) {
  const Status status = upload(executable, effective_stream(kReal, stream));
  return ok(status) ? recounted(launch_through_gate<kReal>(stream, executable, stream)) : status;
}

}  // namespace

extern "C" {

Status cuGraphInstantiate(cuda::GraphExec* made, cuda::Graph graph, cuda::GraphNode* culprit, char* log,
                          std::size_t size) {
  return instantiate<real::cuGraphInstantiate>(made, graph, culprit, log, size);
}

Status cuGraphInstantiate_v2(cuda::GraphExec* made, cuda::Graph graph, cuda::GraphNode* culprit, char* log,
                             std::size_t size) {
  return instantiate<real::cuGraphInstantiate_v2>(made, graph, culprit, log, size);
}

Status cuGraphInstantiateWithFlags(cuda::GraphExec* made, cuda::Graph graph, cuda::Flags flags) {
  return instantiate<real::cuGraphInstantiateWithFlags>(made, graph, flags);
}

Status cuGraphInstantiateWithParams(cuda::GraphExec* made, cuda::Graph graph, cuda::Instantiation* how) {
  return instantiate<real::cuGraphInstantiateWithParams>(made, graph, how);
}

Status cuGraphInstantiateWithParams_ptsz(cuda::GraphExec* made, cuda::Graph graph, cuda::Instantiation* how) {
  return instantiate<real::cuGraphInstantiateWithParams_ptsz>(made, graph, how);
}

Status cuGraphExecDestroy(cuda::GraphExec executable) {
  if (Graphs* const graphs = PerProcess<Graphs>::if_made()) {
    const std::lock_guard lock(ProcessMemory::get().mutex);
    graphs->all.erase(executable);
  }
  return real::cuGraphExecDestroy(executable);
}

Status cuDeviceGraphMemTrim(cuda::Device device) {
  ProcessMemory& process_memory = ProcessMemory::get();
  const Status status = real::cuDeviceGraphMemTrim(device);
  (std::lock_guard(process_memory.mutex), ++process_memory.graph_trims);
  return recounted(status);
}

Status cuGraphUpload(cuda::GraphExec executable, cuda::Stream stream) {
  return upload_graph<real::cuGraphUpload>(executable, stream);
}

Status cuGraphUpload_ptsz(cuda::GraphExec executable, cuda::Stream stream) {
  return upload_graph<real::cuGraphUpload_ptsz>(executable, stream);
}

Status cuGraphLaunch(cuda::GraphExec executable, cuda::Stream stream) {
  return launch_graph<real::cuGraphLaunch>(executable, stream);
}

Status cuGraphLaunch_ptsz(cuda::GraphExec executable, cuda::Stream stream) {
  return launch_graph<real::cuGraphLaunch_ptsz>(executable, stream);
}
}

}  // namespace inspan::share
