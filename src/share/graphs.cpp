// The wrappers for CUDA graphs. A graph that allocates gets its memory when it is uploaded or launched, and only the
// driver can tell how much. So each such graph is uploaded before it is launched, and does not run if the upload took
// too much.
#include <algorithm>
#include <vector>

#include "share/hidden.h"
#include "share/process_memory.h"
#include "share/time_slices.h"

namespace inspan::share {
namespace {

struct Needs {
  Map<cuda::Device, std::int64_t> least;  // The graph's largest allocation on each device.
  std::int64_t uploaded = -1;  // The value of `ProcessMemory::graph_trims` at the last upload, or -1.
};

// The graphs of this process that allocate. `ProcessMemory::mutex` guards them.
struct Graphs {
  Map<cuda::Executable, Needs> all;
};

void survey(cuda::Graph graph, Needs& needs) {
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
      survey(child, needs);
    } else if (type == cuda::NodeType::allocation && ok(real::cuGraphMemAllocNodeGetParams(node, &allocation)) &&
               Job::get().share_at(allocation.pool.location) != kNoShare) {
      std::int64_t& least = needs.least[allocation.pool.location.id];
      least = std::max(least, footprint(allocation.bytes));
    }
  }
}

template <auto& kReal, class... Arguments>
Status instantiate(cuda::Executable* executable, cuda::Graph graph, Arguments... arguments) {
  const Status status = within_limit([&] { return kReal(executable, graph, arguments...); },
                                     [&] { real::cuGraphExecDestroy(*executable); });
  Needs needs;
  if (ok(status)) survey(graph, needs);
  if (needs.least.empty()) return status;
  const std::lock_guard lock(Books::get().mutex);
  PerProcess<Graphs>::get().all[*executable] = std::move(needs);
  return status;
}

bool reserve_least(Books& books, const Needs& needs) {
  return std::ranges::all_of(needs.least, [&](const auto& need) {
    const int share = Job::get().share_of(need.first);
    Books::Gpu& gpu = books.gpus[share];
    gpu.graphs_device = need.first;
    books.recount_graphs(share);
    const std::int64_t growth = std::max<std::int64_t>(need.second - gpu.graphs_charged, 0);
    if (!books.reserve(share, growth)) return false;
    gpu.graphs_charged += growth;
    return true;
  });
}

// Uploads a graph that allocates, so that its memory is there, and fails if that exceeds the limit. It succeeds at once
// for a graph that allocates nothing.
Status upload(cuda::Executable executable, cuda::Stream stream) {
  Graphs* const graphs = PerProcess<Graphs>::if_made();
  if (graphs == nullptr) return Status::success;
  Books& books = Books::get();
  const std::lock_guard lock(books.mutex);
  const auto known = graphs->all.find(executable);
  if (known == graphs->all.end() || known->second.uploaded == books.graph_trims || is_capturing(stream))
    return Status::success;
  const Needs needs = known->second;
  const Relaxed relaxed;
  const Status status = reserve_least(books, needs) ? real::cuGraphUpload(executable, stream) : Status::out_of_memory;
  int over = kNoShare;
  for (const auto& [device, least] : needs.least) {
    const int share = Job::get().share_of(device);
    const std::int64_t foreseen = books.gpus[share].graphs_charged;
    books.recount_graphs(share);
    if (books.gpus[share].graphs_charged > foreseen && books.is_over(share)) over = share;
  }
  if (ok(status) && over == kNoShare) known->second.uploaded = books.graph_trims;
  if (over == kNoShare) return status;
  books.meanwhile(over, [&] { return real::cuStreamSynchronize(stream); });
  for (const auto& [device, least] : needs.least) books.trim(Job::get().share_of(device));
  return Status::out_of_memory;
}

// Recounts the graphs' memory, and returns `status`. A launch can take more than its upload did, as when it runs beside
// another graph, and the next upload must know that.
Status recounted(Status status) {
  if (PerProcess<Graphs>::if_made() == nullptr) return status;
  Books& books = Books::get();
  const std::lock_guard lock(books.mutex);
  for (int share = 0; share < Job::get().shares(); ++share) books.recount_graphs(share);
  return status;
}

template <auto& kReal>
Status upload_graph(cuda::Executable executable, cuda::Stream stream) {
  const Status status = upload(executable, stream_meant(kReal, stream));
  return ok(status) ? kReal(executable, stream) : status;
}

template <auto& kReal>
Status launch_graph(cuda::Executable executable, cuda::Stream stream) {
  const Status status = upload(executable, stream_meant(kReal, stream));
  return ok(status) ? recounted(in_turn<kReal>(stream, executable, stream)) : status;
}

}  // namespace

extern "C" {

Status cuGraphInstantiate(cuda::Executable* made, cuda::Graph graph, cuda::GraphNode* culprit, char* log,
                          std::size_t size) {
  return instantiate<real::cuGraphInstantiate>(made, graph, culprit, log, size);
}

Status cuGraphInstantiate_v2(cuda::Executable* made, cuda::Graph graph, cuda::GraphNode* culprit, char* log,
                             std::size_t size) {
  return instantiate<real::cuGraphInstantiate_v2>(made, graph, culprit, log, size);
}

Status cuGraphInstantiateWithFlags(cuda::Executable* made, cuda::Graph graph, cuda::Flags flags) {
  return instantiate<real::cuGraphInstantiateWithFlags>(made, graph, flags);
}

Status cuGraphInstantiateWithParams(cuda::Executable* made, cuda::Graph graph, cuda::Instantiation* how) {
  return instantiate<real::cuGraphInstantiateWithParams>(made, graph, how);
}

Status cuGraphInstantiateWithParams_ptsz(cuda::Executable* made, cuda::Graph graph, cuda::Instantiation* how) {
  return instantiate<real::cuGraphInstantiateWithParams_ptsz>(made, graph, how);
}

Status cuGraphExecDestroy(cuda::Executable executable) {
  if (Graphs* const graphs = PerProcess<Graphs>::if_made()) {
    const std::lock_guard lock(Books::get().mutex);
    graphs->all.erase(executable);
  }
  return real::cuGraphExecDestroy(executable);
}

Status cuDeviceGraphMemTrim(cuda::Device device) {
  Books& books = Books::get();
  const Status status = real::cuDeviceGraphMemTrim(device);
  (std::lock_guard(books.mutex), ++books.graph_trims);
  return recounted(status);
}

Status cuGraphUpload(cuda::Executable executable, cuda::Stream stream) {
  return upload_graph<real::cuGraphUpload>(executable, stream);
}

Status cuGraphUpload_ptsz(cuda::Executable executable, cuda::Stream stream) {
  return upload_graph<real::cuGraphUpload_ptsz>(executable, stream);
}

Status cuGraphLaunch(cuda::Executable executable, cuda::Stream stream) {
  return launch_graph<real::cuGraphLaunch>(executable, stream);
}

Status cuGraphLaunch_ptsz(cuda::Executable executable, cuda::Stream stream) {
  return launch_graph<real::cuGraphLaunch_ptsz>(executable, stream);
}
}

}  // namespace inspan::share
