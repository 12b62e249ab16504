#include "kube/plugin/plugin.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/server_builder.h>
#include <kubelet.grpc.pb.h>
#include <pod_resources.grpc.pb.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <thread>

#include "base/os/file.h"
#include "base/os/log.h"
#include "base/os/system.h"
#include "base/text/number.h"
#include "kube/plugin/cdi.h"
#include "protocol/api/pods.h"
#include "share/api/protocol.h"

namespace inspan::kube {
namespace {

using namespace std::chrono_literals;

constexpr const char* kResource = "nvidia.com/gpu";
constexpr const char* kSocket = "inspan.sock";
constexpr const char* kSlotPrefix = "inspan-";
constexpr const char* kContainerFolder = "/usr/local/inspan";
constexpr int kSlotsForEachGpu = 64;

// Allocate waits this long for a grant. A pod that another scheduler has bound gets its grant only after inspan has
// seen the binding.
constexpr Duration kGrantTimeout = 10s;

std::shared_ptr<grpc::Channel> channel_to(const std::string& socket) {
  grpc::ChannelArguments arguments;
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, "localhost");
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  return grpc::CreateCustomChannel("unix:" + socket, grpc::InsecureChannelCredentials(), arguments);
}

void set_deadline(grpc::ClientContext& context) {
  context.set_deadline(std::chrono::system_clock::now() + 5s);
}

class GpuDevicePlugin final : public v1beta1::DevicePlugin::Service {
 public:
  explicit GpuDevicePlugin(NodeFolders folders) : folders_(std::move(folders)) {}

  grpc::Status GetDevicePluginOptions(grpc::ServerContext* /*unused*/, const v1beta1::Nothing* /*unused*/,
                                      v1beta1::Options* options) override {
    options->set_pre_start_required(true);
    return grpc::Status::OK;
  }

  grpc::Status ListAndWatch(grpc::ServerContext* context, const v1beta1::Nothing* /*unused*/,
                            grpc::ServerWriter<v1beta1::Devices>* stream) override {
    for (int told = -1; !context->IsCancelled(); std::this_thread::sleep_for(500ms)) {
      const int gpus = parse_digits(os::read_file(api::gpu_count_path(folders_.agent)).value_or("")).value_or(0);
      if (std::exchange(told, gpus) == gpus) continue;
      v1beta1::Devices slots;
      for (int slot = 0; slot < gpus * kSlotsForEachGpu; ++slot) {
        auto* device = slots.add_devices();
        device->set_id(kSlotPrefix + std::to_string(slot));
        device->set_health("Healthy");
      }
      stream->Write(slots);
    }
    return grpc::Status::OK;
  }

  grpc::Status Allocate(grpc::ServerContext* /*unused*/, const v1beta1::Wanted* wanted,
                        v1beta1::Allocations* allocations) override {
    Result<api::Handover> pod = pod_being_admitted();
    for (const auto due = os::Steady::now() + kGrantTimeout; !pod && os::Steady::now() < due;
         pod = pod_being_admitted())
      std::this_thread::sleep_for(100ms);
    if (!pod) return refusal(pod.error());
    for (const v1beta1::DeviceIds& container : wanted->containers()) {
      const std::scoped_lock lock(mutex_);
      if (const Result<> filled = fill_allocation(*pod, *allocations->add_containers()); !filled)
        return refusal(filled.error());
      for (const std::string& slot : container.ids()) served_[slot] = pod->uid;
    }
    return grpc::Status::OK;
  }

  grpc::Status PreStartContainer(grpc::ServerContext* /*unused*/, const v1beta1::DeviceIds* slots,
                                 v1beta1::Nothing* /*unused*/) override {
    // Devices with other names belong to the plugin that was on the node before.
    if (slots->ids().empty() || !slots->ids(0).starts_with(kSlotPrefix)) return grpc::Status::OK;
    const std::string& slot = slots->ids(0);
    const auto owners =
        granted_pods([&](const std::vector<std::string>& has) { return std::ranges::count(has, slot) > 0; });
    if (!owners) return refusal(owners.error());
    const std::scoped_lock lock(mutex_);
    if (owners->empty()) return refusal({ErrorKind::forbidden, "the pod no longer has its grant"});
    if (served_.contains(slot) && served_.at(slot) != owners->front().uid)
      return refusal({ErrorKind::conflict, "the pod was given another's GPUs; delete it"});
    // The CDI spec is lost when the node restarts, and the kubelet then starts containers without calling Allocate
    // again.
    if (!folders_.host.empty()) std::ignore = publish_driver_device(folders_.host, folders_.cdi);
    return grpc::Status::OK;
  }

 private:
  static grpc::Status refusal(const Error& error) {
    log::warn("{}", error.message);
    return {grpc::StatusCode::FAILED_PRECONDITION, "inspan: " + error.message};
  }

  // Returns the pods that the agent has prepared, and whose slots pass the test.
  Result<std::vector<api::Handover>> granted_pods(
      const std::function<bool(const std::vector<std::string>&)>& passes) const {
    grpc::ClientContext context;
    set_deadline(context);
    v1::Pods pods;
    const grpc::Status listed =
        v1::PodResourcesLister::NewStub(channel_to(folders_.kubelet + "/pod-resources/kubelet.sock"))
            ->List(&context, {}, &pods);
    if (!listed.ok())
      return fail(ErrorKind::unavailable, "the kubelet does not list its pods: {}", listed.error_message());
    std::vector<api::Handover> found;
    for (const auto& pod : pods.pods()) {
      std::vector<std::string> slots;
      for (const auto& container : pod.containers()) {
        for (const auto& devices : container.devices()) {
          if (devices.resource() == kResource) slots.insert(slots.end(), devices.ids().begin(), devices.ids().end());
        }
      }
      if (!passes(slots)) continue;
      const auto handover = json::decode<api::Handover>(
          os::read_file(api::handover_path(folders_.agent, pod.name_space(), pod.name())).value_or(""));
      if (handover) found.push_back(*handover);
    }
    return found;
  }

  Result<api::Handover> pod_being_admitted() const {
    INSPAN_TRY(found, granted_pods([](const std::vector<std::string>& slots) { return slots.empty(); }));
    if (found.size() == 1) return found.front();
    return fail(ErrorKind::not_found, "{}",
                found.empty() ? "this pod has been granted no GPU; its schedulerName must be inspan's"
                              : "the kubelet lists several new pods, so it is not known which it asks for");
  }

  // Fills in a container's variables, mounts and devices. Every mount is read-only except the share's account file.
  Result<> fill_allocation(const api::Handover& pod, v1beta1::Allocations::Allocation& allocation) const {
    const auto mount = [&](const std::string& inside, const std::string& outside, bool read_only) {
      auto* added = allocation.add_mounts();
      added->set_container_path(inside);
      added->set_host_path(outside);
      added->set_read_only(read_only);
    };
    // CUDA_VISIBLE_DEVICES stays unset: the container can open only its own GPUs, and vLLM fails on UUIDs there.
    INSPAN_TRY(access, gpu_access_for(folders_, pod));
    allocation.mutable_variables()->insert(access.variables.begin(), access.variables.end());
    for (const auto& [inside, outside] : access.mounts) mount(inside, outside, true);
    for (const DeviceNode& node : access.device_nodes) {
      auto* added = allocation.add_device_nodes();
      added->set_container_path(node.container_path);
      added->set_host_path(node.host_path);
      added->set_permissions("rw");
    }
    if (access.cdi_device) allocation.add_cdi_devices()->set_name(*access.cdi_device);
    if (pod.share_folder.empty()) return {};
    // The library is preloaded through /etc/ld.so.preload. An LD_PRELOAD variable would replace the image's own, and
    // the pod's own would replace it.
    const std::string preload = os::parent_of(pod.share_folder) + "/preload";
    INSPAN_CHECK(os::replace_file(preload, fmt::format("{}/{}\n", kContainerFolder, share::kLibraryName),
                                  os::Durability::process_crash));
    if (::chmod(preload.c_str(), 0644) != 0) return os::system_failure("open up", preload);
    mount(kContainerFolder, pod.share_folder, true);
    mount(fmt::format("{}/{}", kContainerFolder, share::kAccountFileName),
          fmt::format("{}/{}", pod.share_folder, share::kAccountFileName), false);
    mount("/etc/ld.so.preload", preload, true);
    return {};
  }

  NodeFolders folders_;
  std::mutex mutex_;
  std::map<std::string, std::string> served_;  // The UID of the pod that each slot was last allocated for.
};

Result<> register_with_kubelet(const std::string& folder) {
  v1beta1::Introduction introduction;
  introduction.set_version("v1beta1");
  introduction.set_endpoint(kSocket);
  introduction.set_resource(kResource);
  introduction.mutable_options()->set_pre_start_required(true);
  grpc::ClientContext context;
  set_deadline(context);
  v1beta1::Nothing nothing;
  const grpc::Status status =
      v1beta1::Registration::NewStub(channel_to(folder + "/kubelet.sock"))->Register(&context, introduction, &nothing);
  return status.ok() ? Result<>()
                     : fail(ErrorKind::unavailable, "cannot register with the kubelet in {}: {}", folder,
                            status.error_message());
}

}  // namespace

// A kubelet that restarts deletes the plugins' sockets, which is how the plugin notices the restart.
void run_plugin(const NodeFolders& folders, const std::stop_token& stop) {
  const std::string folder = folders.kubelet + "/device-plugins";
  const std::string socket = fmt::format("{}/{}", folder, kSocket);
  for (std::string complaint; !stop.stop_requested(); std::this_thread::sleep_for(500ms)) {
    GpuDevicePlugin plugin(folders);
    ::unlink(socket.c_str());
    const auto server = grpc::ServerBuilder()
                            .AddListeningPort("unix:" + socket, grpc::InsecureServerCredentials())
                            .RegisterService(&plugin)
                            .BuildAndStart();
    const Result<> known =
        server ? register_with_kubelet(folder) : fail(ErrorKind::failed, "cannot listen at {}", socket);
    if (known) log::info("offering {} to the kubelet", kResource);
    if (const std::string now = known ? "" : known.error().message; std::exchange(complaint, now) != now && !known)
      log::warn("{}", now);
    while (known && os::exists(socket) && !stop.stop_requested()) std::this_thread::sleep_for(200ms);
    if (server) server->Shutdown(std::chrono::system_clock::now());
  }
}

}  // namespace inspan::kube
