#include "server/cloud/backends/kubernetes/kubernetes.h"

#include <algorithm>
#include <atomic>
#include <mutex>

#include "base/json/time.h"
#include "base/os/system.h"
#include "base/text/ascii.h"
#include "base/text/text.h"
#include "config/schema/codecs.h"
#include "config/task/paths.h"
#include "config/task/sourcing.h"
#include "kube/api/client.h"
#include "server/cloud/backends/boot.h"
#include "server/cloud/backends/kubernetes/shapes.h"

namespace inspan::backends {
namespace {

namespace bj = boost::json;
using json::text_at;
using kube::array_at;
using kube::Json;
using Kind = BackendAnswer::Kind;
using Problem = ListedInstance::Problem;

constexpr const char* kClusterLabel = "inspan.io/cluster";

// The folder in which deploy/image/kit.sh has put inspan's programs with a C library of their own, so that they run in
// any image.
constexpr const char* kKitFolder = "/inspan";

constexpr const char* kNvidiaRuntime = "nvidia";

// An evicted pod's agent exits as soon as its job has stopped, so this only bounds the job's stop_duration.
constexpr int kEvictionGraceSeconds = 3600;
// inspan deletes a pod only after its job has ended or been given up.
constexpr int kDeletionGraceSeconds = 30;

// Container runtimes older than containerd 2 report no handlers at all.
bool is_gpu_node_without_nvidia_runtime(const Json& node) {
  const bj::array& handlers = array_at(node, "/status/runtimeHandlers");
  return kube::amount_in(kube::object_at(node, "/status/allocatable"), kGpuResource) > 0 && !handlers.empty() &&
         std::ranges::none_of(handlers, [](const Json& each) { return text_at(each, "/name") == kNvidiaRuntime; });
}

template <class Items, class Make>
bj::array array_of(const Items& items, Make make) {
  bj::array all;
  for (const auto& item : items) all.emplace_back(make(item));
  return all;
}

struct KubernetesSettings {
  std::optional<std::string> image;
  std::optional<std::string> kubeconfig;
  std::optional<std::string> context;
  std::optional<std::string> name_space;
  std::vector<std::string> node_selector;  // Each label is NAME=VALUE.
  std::vector<std::string> tolerations;
  std::vector<std::string> pull_secrets;
  // The RuntimeClass of pods with GPUs. `none` means the nodes' default runtime.
  std::optional<std::string> runtime_class;
  Duration schedule_timeout = std::chrono::minutes(10);
};

Result<std::string> read_label(const config::Field& field) {
  INSPAN_TRY(label, field.text("NAME=VALUE"));
  if (contains(label, "=") && is_word(label, "=./_-")) return label;
  return field.error("{} is not a label such as pool=gpu", shown(label));
}

constexpr config::Codec<std::string> kLabel = {read_label, config::write_text, config::text_schema};

config::Table<KubernetesSettings> kubernetes_table() {
  using Settings = KubernetesSettings;
  return {.rows = {row("image", &Settings::image, config::kText, "inspan's own image, from which the agent is copied"),
                   row("kubeconfig", &Settings::kubeconfig, config::kLocalPath,
                       "As kubectl finds it, or the pod's account, when left out"),
                   row("context", &Settings::context, config::kText, "The kubeconfig's current one when left out"),
                   row("namespace", &Settings::name_space, config::kCloudName, "The context's when left out"),
                   row("node_selector", &Settings::node_selector, config::ListOf<std::string, kLabel, 100>::kCodec,
                       "Labels of the nodes to use, as NAME=VALUE"),
                   row("tolerations", &Settings::tolerations, config::ListOf<std::string, config::kText, 100>::kCodec,
                       "The keys of the taints that its pods tolerate"),
                   row("image_pull_secrets", &Settings::pull_secrets, config::kCloudNames, "Secrets of the namespace"),
                   row("runtime_class", &Settings::runtime_class, config::kCloudName,
                       "The RuntimeClass of pods with GPUs, or none; when left out, nvidia if the cluster has it"),
                   row("schedule_timeout", &Settings::schedule_timeout, config::kDuration,
                       "How long a pod may wait for room")},
          .required = {"image"}};
}

class Kubernetes : public Backend {
 public:
  Kubernetes(config::BackendSettings shared, KubernetesSettings settings, const Context& context,
             kube::ClientConfig access)
      : shared_(std::move(shared)),
        settings_(std::move(settings)),
        tag_(context.tag),
        client_(std::move(access), context.stop) {}

  BackendTraits traits() const override {
    return {.idempotent = true,
            .single_job = true,
            .pod_image = settings_.image,
            .regions = shared_.regions,
            .listing_lag = shared_.listing_lag,
            .boot_limit = shared_.boot_timeout + settings_.schedule_timeout};
  }

  Result<Catalog> catalog() override {
    std::set<MachineType> shapes;
    bool lacks_runtime = false;
    const Result<std::string> listed = client_.list(
        "/api/v1/nodes", {{"labelSelector", joined(settings_.node_selector, ",")}}, [&] { shapes.clear(); },
        [&](const Json& node) {
          add_shapes(node, shapes);
          lacks_runtime |= is_gpu_node_without_nvidia_runtime(node);
        });
    if (!listed && listed.error().kind == ErrorKind::forbidden)
      return fail(ErrorKind::forbidden, "{}; allow that, or give the backend a catalog", listed.error().message);
    INSPAN_CHECK(listed);
    lacks_nvidia_runtime_ = lacks_runtime;
    const std::scoped_lock lock(mutex_);
    std::ranges::copy_if(shapes, std::inserter(scalable_shapes_, scalable_shapes_.end()), can_scale_from_zero);
    shapes.insert(scalable_shapes_.begin(), scalable_shapes_.end());
    return catalog_of(shapes, name_space());
  }

  BackendAnswer create(const Instance& instance, const JoinConfig& join_config) override {
    const Result<kube::Reply> reply = create_pod(instance, join_config);
    if (!reply)
      return {reply.error().kind == ErrorKind::unavailable ? Kind::busy : Kind::unknown, reply.error().message};
    if (reply->ok() || text_at(reply->body, "/reason") == "AlreadyExists") return {.cloud_id = instance.id};
    const std::string message = reply->refusal().message;
    if (message.find("exceeded quota") != std::string::npos)
      return {Kind::unavailable, "the quota is used up: " + message};
    if (reply->status == 429 || reply->status == 409) return {Kind::busy, message};
    return {reply->status >= 500 ? Kind::unknown : Kind::denied, message};
  }

  BackendAnswer remove(const Instance& instance) override {
    const Result<kube::Reply> reply =
        client_.call("DELETE", fmt::format("{}/{}?gracePeriodSeconds={}", pods(), instance.id, kDeletionGraceSeconds));
    if (reply && (reply->ok() || reply->status == 404)) return {};
    return {Kind::unknown, reply ? reply->refusal().message : reply.error().message};
  }

  BackendAnswer list(const std::vector<std::string>& /*regions*/) override {
    BackendAnswer answer;
    const Result<std::string> listed = client_.list(
        pods(), {{"labelSelector", fmt::format("{}={}", kClusterLabel, tag_)}}, [&] { answer = {}; },
        [&](const Json& pod) { answer.machines.push_back(listed_instance_of(pod)); });
    return listed ? answer : BackendAnswer{Kind::unknown, listed.error().message};
  }

 private:
  std::string name_space() const { return settings_.name_space.value_or(client_.name_space()); }
  std::string pods() const { return fmt::format("/api/v1/namespaces/{}/pods", name_space()); }

  // Creates the pod, with a RuntimeClass if it has GPUs. On k3s, a pod gets its GPUs only through the RuntimeClass
  // nvidia. The API server refuses a class that it does not have, so simply trying that class needs no permission to
  // read RuntimeClasses.
  Result<kube::Reply> create_pod(const Instance& instance, const JoinConfig& join_config) {
    const bj::object plain = pod_for(instance, join_config);
    const std::string runtime_class = settings_.runtime_class.value_or(lacks_nvidia_runtime_ ? "none" : kNvidiaRuntime);
    if (instance.lease.offer.machine.gpus == 0 || runtime_class == "none") return client_.call("POST", pods(), plain);
    bj::object with_class = plain;
    with_class["spec"].as_object()["runtimeClassName"] = runtime_class;
    Result<kube::Reply> reply = client_.call("POST", pods(), with_class);
    const bool is_refused =
        reply && reply->status == 403 && text_at(reply->body, "/message").find("RuntimeClass") != std::string::npos;
    return is_refused && !settings_.runtime_class ? client_.call("POST", pods(), plain) : reply;
  }

  bj::object node_selector_for(const MachineType& shape) const {
    bj::object labels{{"kubernetes.io/arch", shape.arch == CpuArch::arm ? "arm64" : "amd64"}};
    for (const std::string& label : settings_.node_selector)
      labels[label.substr(0, label.find('='))] = label.substr(label.find('=') + 1);
    if (const auto label = node_label_of(shape)) labels[label->first] = label->second;
    return labels;
  }

  // Returns the pod's manifest, which asks for nothing that the baseline of the Pod Security Standards forbids.
  bj::object pod_for(const Instance& instance, const JoinConfig& join_config) const {
    const MachineType& shape = instance.lease.offer.machine;
    bj::object amounts{{"cpu", fmt::format("{}m", shape.cpus.value)}, {"memory", std::to_string(shape.memory.value)}};
    const bj::object for_copying{{"requests", amounts}, {"limits", amounts}};
    if (shape.gpus > 0) amounts[kGpuResource] = std::to_string(shape.gpus);
    std::vector<std::string> command = agent_arguments(instance, join_config);
    command.insert(command.begin(), fmt::format("{}/inspan-agent", kKitFolder));
    command.insert(command.end(), {"--in-pod", "--data-dir", fmt::format("{}/data", kKitFolder), "--work-dir",
                                   fmt::format("{}/work", kKitFolder), "--cpus", to_text(shape.cpus), "--memory",
                                   fmt::format("{}MB", shape.memory.value / kMegabyte.value)});
    const auto mount = [](const char* name, const char* path) {
      return bj::object{{"name", name}, {"mountPath", path}};
    };
    const bj::object security{{"allowPrivilegeEscalation", false},
                              {"seccompProfile", bj::object{{"type", "RuntimeDefault"}}}};
    bj::array variables{bj::object{{"name", "INSPAN_JOIN_TOKEN"}, {"value", join_config.token}}};
    // CUDA's images ask for all of the node's GPUs, so a pod that has none must override that.
    if (shape.gpus == 0) variables.emplace_back(bj::object{{"name", "NVIDIA_VISIBLE_DEVICES"}, {"value", "void"}});
    // The agent tests each GPU with CUDA, even if the image asks NVIDIA's runtime for less than that.
    if (shape.gpus > 0) variables.emplace_back(bj::object{{"name", "NVIDIA_DRIVER_CAPABILITIES"}, {"value", "all"}});
    std::vector<std::string> tolerated = settings_.tolerations;
    if (shape.gpus > 0) tolerated.emplace_back(kGpuResource);

    const bj::object copier{{"name", "agent"},
                            {"image", *settings_.image},
                            {"resources", for_copying},
                            {"securityContext", security},
                            {"command", bj::array{"cp", "-R", fmt::format("{}/.", kKitFolder), "/copy"}},
                            {"volumeMounts", bj::array{mount("inspan", "/copy")}}};
    const bj::object job{{"name", "job"},
                         {"image", instance.lease.image.value_or(*settings_.image)},
                         {"command", bj::array(command.begin(), command.end())},
                         {"env", variables},
                         {"resources", bj::object{{"requests", amounts}, {"limits", amounts}}},
                         {"securityContext", security},
                         {"terminationMessagePolicy", "FallbackToLogsOnError"},
                         {"volumeMounts", bj::array{mount("inspan", kKitFolder), mount("shm", "/dev/shm")}}};
    bj::object spec{
        {"restartPolicy", "Never"},
        {"terminationGracePeriodSeconds", kEvictionGraceSeconds},
        {"automountServiceAccountToken", false},
        {"enableServiceLinks", false},
        {"nodeSelector", node_selector_for(shape)},
        {"tolerations",
         array_of(tolerated, [](const std::string& key) { return bj::object{{"key", key}, {"operator", "Exists"}}; })},
        {"imagePullSecrets",
         array_of(settings_.pull_secrets, [](const std::string& name) { return bj::object{{"name", name}}; })},
        {"volumes", bj::array{bj::object{{"name", "inspan"}, {"emptyDir", bj::object()}},
                              bj::object{{"name", "shm"}, {"emptyDir", bj::object{{"medium", "Memory"}}}}}}};
    spec["initContainers"].emplace_array().emplace_back(copier);
    spec["containers"].emplace_array().emplace_back(job);
    bj::object annotations{
        {"inspan.io/node", instance.node}, {"inspan.io/shape", shape.name}, {"inspan.io/project", instance.project}};
    // These keep the nodes' autoscalers from interrupting the job in order to empty its node.
    annotations["karpenter.sh/do-not-disrupt"] = "true";
    annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"] = "false";
    for (const auto& [name, value] : instance.tags) annotations["tag.inspan.io/" + name] = value;
    return {{"metadata",
             bj::object{
                 {"name", instance.id}, {"labels", bj::object{{kClusterLabel, tag_}}}, {"annotations", annotations}}},
            {"spec", spec}};
  }

  ListedInstance listed_instance_of(const Json& pod) const {
    const std::string name = text_at(pod, "/metadata/name");
    ListedInstance seen{name, name};
    const auto set = [&](Problem problem, std::string message) {
      std::tie(seen.problem, seen.message) = std::pair(problem, std::move(message));
    };
    for (const Json& condition : array_at(pod, "/status/conditions")) {
      if (text_at(condition, "/type") != "PodScheduled" || text_at(condition, "/status") != "False") continue;
      const Time since = json::parse_time(text_at(condition, "/lastTransitionTime")).value_or(os::now());
      set(os::now() - since >= settings_.schedule_timeout ? Problem::no_room : Problem::none,
          "no capacity: " + text_at(condition, "/message"));
    }
    std::string termination_message;
    for (const std::string part : {"initContainerStatuses", "containerStatuses"}) {
      const std::string state = "/status/" + part + "/0/state/";
      const std::string reason = text_at(pod, state + "waiting/reason");
      const std::string message =
          fmt::format("the pod's image cannot be had: {}", text_at(pod, state + "waiting/message"));
      const bool is_missing =
          message.find("not found") != std::string::npos || message.find("denied") != std::string::npos;
      if (reason == "InvalidImageName" || reason.find("ImagePull") != std::string::npos) set(Problem::none, message);
      if (reason == "InvalidImageName" || (reason.find("ImagePull") != std::string::npos && is_missing))
        seen.problem = part == "containerStatuses" ? Problem::bad_image : Problem::ended;
      if (const std::string ended = text_at(pod, state + "terminated/reason"); !ended.empty())
        termination_message = fmt::format("{} {}", ended, text_at(pod, state + "terminated/message").substr(0, 300));
    }
    if (const std::string phase = text_at(pod, "/status/phase"); phase == "Failed" || phase == "Succeeded") {
      const std::string reason = text_at(pod, "/status/reason");
      set(Problem::ended, "its pod has ended: " +
                              (reason.empty() ? termination_message : reason + ": " + text_at(pod, "/status/message")));
    }
    return seen;
  }

  config::BackendSettings shared_;
  KubernetesSettings settings_;
  std::string tag_;
  kube::Client client_;
  std::atomic<bool> lacks_nvidia_runtime_ = false;  // A GPU node has reported that it lacks the nvidia runtime handler.
  std::mutex mutex_;
  std::set<MachineType> scalable_shapes_;  // These shapes stay on offer after their node pools have scaled to zero.
};

MadeBackend make_kubernetes(const config::BackendSettings& shared, const KubernetesSettings& settings,
                            const Context& context) {
  INSPAN_TRY(access, kube::read_client_config(settings.kubeconfig, settings.context));
  return std::make_unique<Kubernetes>(shared, settings, context, std::move(access));
}

}  // namespace

BackendType kubernetes_type() {
  return backend_type({.name = "kubernetes"}, kubernetes_table(), make_kubernetes);
}

}  // namespace inspan::backends
