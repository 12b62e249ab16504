// Streams, events, kernels and graphs.
#include <algorithm>

#include "gpu/board.h"
#include "self_test.h"
#include "state.h"

namespace inspan::stand_in {

cuda::CaptureMode& capture_mode() {
  thread_local cuda::CaptureMode mode = cuda::CaptureMode::global;
  return mode;
}

cuda::OpaqueStream& stream_of(cuda::Stream stream, bool per_thread) {
  thread_local cuda::OpaqueStream own;
  const auto number = std::bit_cast<std::uintptr_t>(stream);
  if (number == cuda::kPerThreadStream || (number == 0 && per_thread)) return own;
  return number <= 1 ? Driver::get().legacy : *stream;
}

bool Driver::spoils_captures() {
  if (capture_mode() == cuda::CaptureMode::relaxed) return false;
  for (const cuda::Graph graph : captures) graph->spoilt = true;
  return !captures.empty();
}

}  // namespace inspan::stand_in

namespace {

Timeline& timeline() {
  static Timeline& own = *Timeline::get(true);
  return own;
}

// A kernel runs in its stream's context, which need not be the current one.
Status enqueue(std::int64_t duration, cuda::OpaqueStream& stream, const Collective& collective = {}) {
  Timeline::Mark mark;
  const Status status = in_context([&](Driver& driver) {
    if (stream.capture != nullptr) {
      stream.capture->nodes.push_back({cuda::NodeType::kernel, duration});
    } else if (duration > 0) {
      const cuda::Device device = context_of(stream)->device;
      mark = timeline().launch(driver.devices[device].card, duration, collective);
      stream.last = driver.last_launches[device] = mark;
    }
    return Status::success;
  });
  if (mark.queue >= 0) timeline().wait_for_room(mark);
  return status;
}

Status launch(cuda::Kernel kernel, void** parameters, cuda::OpaqueStream& stream) {
  if (kernel != nullptr && kernel->is_self_test) return run_self_test(parameters);
  if (kernel != nullptr && current() != nullptr && kernel->stack_bytes > current()->stack_bytes) {
    if (const Status status = cuCtxSetLimit(cuda::Limit::stack_size, kernel->stack_bytes); !ok(status)) return status;
  }
  const auto number = [&](int place) { return *static_cast<const std::int64_t*>(parameters[place]); };
  if (kernel == nullptr || !kernel->is_collective) return enqueue(number(0), stream);
  const auto* const board = std::bit_cast<const cuda::Board*>(number(1));
  return enqueue(number(0), stream, {board->id, number(2), board->ranks});
}

template <class Find>
Status wait_for(Find find_mark) {
  Timeline::Mark mark;
  const Status status = in_context([&](Driver& driver) {
    mark = find_mark(driver);
    for (const cuda::Pool pool : driver.pools) driver.trim(*pool, 0);
    return driver.spoils_captures() ? Status::capture_unsupported : Status::success;
  });
  if (mark.queue >= 0) timeline().wait_for(mark);
  return status;
}

// It needs no current context. NVIDIA's header lists no error for the lack of one.
Status is_done(const Timeline::Mark& mark) {
  Driver& driver = Driver::get();
  const std::scoped_lock lock(driver.mutex);
  if (driver.spoils_captures()) return Status::capture_unsupported;
  return mark.queue < 0 || timeline().is_passed(mark) ? Status::success : Status::not_ready;
}

Status upload(cuda::GraphExec executable) {
  return in_context([&](Driver& driver) {
    std::map<cuda::Device, std::int64_t> held;
    for (const cuda::OpaqueGraphNode& node : executable->nodes) {
      if (node.type == cuda::NodeType::kernel) continue;
      held[node.device] += node.type == cuda::NodeType::free ? -node.amount : node.amount;
      std::int64_t& kept = driver.devices[node.device].graph_bytes;
      const std::int64_t growth = std::max<std::int64_t>(rounded(held[node.device], kChunk) - kept, 0);
      if (!driver.take(node.device, growth)) return Status::out_of_memory;
      kept += growth;
    }
    return Status::success;
  });
}

Status launch_graph(cuda::GraphExec executable, cuda::OpaqueStream& stream) {
  std::int64_t duration = 0;
  for (const cuda::OpaqueGraphNode& node : executable->nodes)
    duration += node.type == cuda::NodeType::kernel ? node.amount : 0;
  const Status status = upload(executable);
  return ok(status) ? enqueue(duration, stream) : status;
}

}  // namespace

#define INSPAN_ON_STREAMS(ptsz, per_thread)                                                                            \
  Status cuLaunchKernel##ptsz(cuda::Kernel kernel, INSPAN_CUDA_GRID, cuda::Stream stream, void** parameters, void**) { \
    return launch(kernel, parameters, stream_of(stream, per_thread));                                                  \
  }                                                                                                                    \
  Status cuLaunchKernelEx##ptsz(const cuda::LaunchConfig* how, cuda::Kernel kernel, void** parameters, void**) {       \
    return launch(kernel, parameters, stream_of(how->stream, per_thread));                                             \
  }                                                                                                                    \
  Status cuLaunchCooperativeKernel##ptsz(cuda::Kernel kernel, INSPAN_CUDA_GRID, cuda::Stream stream,                   \
                                         void** parameters) {                                                          \
    return launch(kernel, parameters, stream_of(stream, per_thread));                                                  \
  }                                                                                                                    \
  Status cuGraphLaunch##ptsz(cuda::GraphExec executable, cuda::Stream stream) {                                        \
    return launch_graph(executable, stream_of(stream, per_thread));                                                    \
  }                                                                                                                    \
  Status cuGraphUpload##ptsz(cuda::GraphExec executable, cuda::Stream) {                                               \
    return upload(executable);                                                                                         \
  }                                                                                                                    \
  Status cuGraphInstantiateWithParams##ptsz(cuda::GraphExec* made, cuda::Graph graph, cuda::Instantiation*) {          \
    return cuGraphInstantiateWithFlags(made, graph, 0);                                                                \
  }                                                                                                                    \
  Status cuStreamSynchronize##ptsz(cuda::Stream stream) {                                                              \
    return wait_for([&](Driver&) { return stream_of(stream, per_thread).last; });                                      \
  }
INSPAN_ON_STREAMS(, false)
INSPAN_ON_STREAMS(_ptsz, true)

Status cuStreamCreate(cuda::Stream* stream, unsigned /*flags*/) {
  return give(stream, new cuda::OpaqueStream{current(), {}});
}

Status cuStreamGetCtx(cuda::Stream stream, cuda::Context* context) {
  const cuda::Context own = context_of(stream_of(stream, false));
  return own != nullptr ? give(context, own) : Status::invalid_context;
}

Status cuStreamQuery(cuda::Stream stream) {
  return is_done(stream_of(stream, false).last);
}

Status cuCtxSynchronize() {
  return wait_for([](Driver& driver) { return driver.last_launches[current()->device]; });
}

Status cuCtxSynchronize_v2(cuda::Context /*context*/) {
  return cuCtxSynchronize();
}

Status cuEventCreate(cuda::Event* event, unsigned /*flags*/) {
  return in_context([&](Driver&) { return give(event, new cuda::OpaqueEvent{current(), {}}); });
}

Status cuEventRecord(cuda::Event event, cuda::Stream stream) {
  return in_context([&](Driver&) {
    const cuda::OpaqueStream& own = stream_of(stream, false);
    // It would have become part of somebody's graph.
    if (own.capture != nullptr) own.capture->spoilt = true;
    return event->context == context_of(own) ? give(&event->mark, own.last) : Status::invalid_context;
  });
}

Status cuEventQuery(cuda::Event event) {
  return is_done(event->mark);
}

Status cuEventSynchronize(cuda::Event event) {
  return wait_for([&](Driver&) { return event->mark; });
}

Status cuEventDestroy_v2(cuda::Event event) {
  delete event;
  return Status::success;
}

Status cuThreadExchangeStreamCaptureMode(cuda::CaptureMode* mode) {
  std::swap(*mode, capture_mode());
  return Status::success;
}

Status cuStreamIsCapturing(cuda::Stream stream, cuda::CaptureStatus* capture) {
  return give(capture,
              stream_of(stream, false).capture != nullptr ? cuda::CaptureStatus::active : cuda::CaptureStatus::none);
}

Status cuStreamBeginCapture_v2(cuda::Stream stream, cuda::CaptureMode /*mode*/) {
  return in_context([&](Driver& driver) {
    return give(&stream_of(stream, false).capture, *driver.captures.insert(new cuda::OpaqueGraph).first);
  });
}

Status cuStreamEndCapture(cuda::Stream stream, cuda::Graph* graph) {
  return in_context([&](Driver& driver) {
    *graph = std::exchange(stream_of(stream, false).capture, nullptr);
    return driver.captures.erase(*graph) == 0 || (*graph)->spoilt ? Status::capture_unsupported : Status::success;
  });
}

Status cuGraphInstantiateWithFlags(cuda::GraphExec* made, cuda::Graph graph, cuda::Flags) {
  return give(made, new cuda::OpaqueExecutable{*graph});
}

Status cuGraphInstantiate(cuda::GraphExec* made, cuda::Graph graph, cuda::GraphNode*, char*, std::size_t) {
  return cuGraphInstantiateWithFlags(made, graph, 0);
}

Status cuGraphInstantiate_v2(cuda::GraphExec* made, cuda::Graph graph, cuda::GraphNode*, char*, std::size_t) {
  return cuGraphInstantiateWithFlags(made, graph, 0);
}

Status cuGraphExecDestroy(cuda::GraphExec executable) {
  delete executable;
  return Status::success;
}

Status cuGraphGetNodes(cuda::Graph graph, cuda::GraphNode* nodes, std::size_t* count) {
  for (std::size_t at = 0; nodes != nullptr && at < std::min(*count, graph->nodes.size()); ++at)
    nodes[at] = &graph->nodes[at];
  return give(count, graph->nodes.size());
}

Status cuGraphNodeGetType(cuda::GraphNode node, cuda::NodeType* type) {
  return give(type, node->type);
}

// A capture makes no such nodes.
Status cuGraphChildGraphNodeGetGraph(cuda::GraphNode, cuda::Graph*) {
  return Status::invalid_value;
}

Status cuGraphMemAllocNodeGetParams(cuda::GraphNode node, cuda::AllocationNode* allocation) {
  return give(allocation, {{1, 0, {cuda::LocationType::device, node->device}, {}},
                           nullptr,
                           0,
                           static_cast<std::size_t>(node->amount),
                           node->address});
}
