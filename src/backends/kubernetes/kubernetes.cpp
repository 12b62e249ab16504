#include "backends/kubernetes/kubernetes.h"

#include "backends/boot.h"
#include "backends/kubernetes/shapes.h"
#include "json/time.h"
#include "kube/api/client.h"
#include "model/text.h"
#include "os/system.h"

namespace inspan::backends {
namespace {

namespace bj = boost::json;
using json::text_at;
using kube::array_at;
using kube::Json;
using Kind = Answer::Kind;
using Plight = Sighting::Plight;

constexpr const char* kClusterLabel = "inspan.io/cluster";

// Where deploy/image/kit.sh has put the programs with a C library of their own, so that they run in any image.
constexpr const char* kKit = "/inspan";

template <class Items, class Make>
bj::array array_of(const Items& items, Make make) {
  bj::array all;
  for (const auto& item : items) all.emplace_back(make(item));
  return all;
}

class Kubernetes : public Backend {
 public:
  Kubernetes(config::BackendSettings settings, const Context& context, kube::Access access)
      : settings_(std::move(settings)), tag_(context.tag), client_(std::move(access), context.stop) {}

  Traits traits() const override {
    return {.idempotent = true,
            .single_job = true,
            .pod_image = settings_.image,
            .regions = settings_.regions,
            .listing_lag = settings_.listing_lag,
            .boot_limit = settings_.boot_timeout + settings_.schedule_timeout};
  }

  Result<Catalog> catalog() override {
    std::set<MachineType> shapes;
    const Result<std::string> listed = client_.list(
        "/api/v1/nodes", {{"labelSelector", joined(settings_.node_selector, ",")}}, [&] { shapes.clear(); },
        [&](const Json& node) { add_shapes(node, shapes); });
    if (!listed && listed.error().kind == ErrorKind::forbidden)
      return fail(ErrorKind::forbidden, "{}; allow that, or give the backend a catalog", listed.error().message);
    return listed.map([&](const std::string& /*version*/) { return catalog_of(shapes, name_space()); });
  }

  Answer create(const Rental& rental, const Joining& joining) override {
    const Result<kube::Reply> reply = client_.call("POST", pods(), pod_for(rental, joining));
    if (!reply)
      return {reply.error().kind == ErrorKind::unavailable ? Kind::busy : Kind::unknown, reply.error().message};
    if (reply->ok() || text_at(reply->body, "/reason") == "AlreadyExists") return {.cloud_id = rental.id};
    const std::string message = reply->refusal().message;
    if (message.find("exceeded quota") != std::string::npos)
      return {Kind::unavailable, "the quota is used up: " + message};
    if (reply->status == 429 || reply->status == 409) return {Kind::busy, message};
    return {reply->status >= 500 ? Kind::unknown : Kind::denied, message};
  }

  Answer remove(const Rental& rental) override {
    const Result<kube::Reply> reply = client_.call("DELETE", pods() + "/" + rental.id);
    if (reply && (reply->ok() || reply->status == 404)) return {};
    return {Kind::unknown, reply ? reply->refusal().message : reply.error().message};
  }

  Answer list(const std::vector<std::string>& /*regions*/) override {
    Answer answer;
    const Result<std::string> listed = client_.list(
        pods(), {{"labelSelector", fmt::format("{}={}", kClusterLabel, tag_)}}, [&] { answer = {}; },
        [&](const Json& pod) { answer.machines.push_back(sighting_of(pod)); });
    return listed ? answer : Answer{Kind::unknown, listed.error().message};
  }

 private:
  std::string name_space() const { return settings_.name_space.value_or(client_.name_space()); }
  std::string pods() const { return fmt::format("/api/v1/namespaces/{}/pods", name_space()); }

  bj::object nodes_for(const MachineType& shape) const {
    bj::object labels{{"kubernetes.io/arch", shape.arch == CpuArch::arm ? "arm64" : "amd64"}};
    for (const std::string& label : settings_.node_selector)
      labels[label.substr(0, label.find('='))] = label.substr(label.find('=') + 1);
    if (const std::size_t colon = shape.name.find(':'); colon != std::string::npos)
      labels[kProductLabel] = shape.name.substr(0, colon);
    return labels;
  }

  // It asks for nothing that the Pod Security Standards' baseline forbids.
  bj::object pod_for(const Rental& rental, const Joining& joining) const {
    const MachineType& shape = rental.lease.offer.machine;
    bj::object amounts{{"cpu", fmt::format("{}m", shape.cpus.value)}, {"memory", std::to_string(shape.memory.value)}};
    const bj::object for_copying{{"requests", amounts}, {"limits", amounts}};
    if (shape.gpus > 0) amounts[kGpuResource] = std::to_string(shape.gpus);
    std::vector<std::string> command = agent_arguments(rental, joining);
    command.insert(command.begin(), fmt::format("{}/inspan-agent", kKit));
    command.insert(command.end(), {"--in-pod", "--data-dir", fmt::format("{}/data", kKit), "--work-dir",
                                   fmt::format("{}/work", kKit), "--cpus", to_text(shape.cpus), "--memory",
                                   fmt::format("{}MB", shape.memory.value / kMegabyte.value)});
    const auto mount = [](const char* name, const char* path) {
      return bj::object{{"name", name}, {"mountPath", path}};
    };
    const bj::object security{{"allowPrivilegeEscalation", false},
                              {"seccompProfile", bj::object{{"type", "RuntimeDefault"}}}};
    bj::array variables{bj::object{{"name", "INSPAN_JOIN_TOKEN"}, {"value", joining.token}}};
    // CUDA's images ask for all of the node's.
    if (shape.gpus == 0) variables.emplace_back(bj::object{{"name", "NVIDIA_VISIBLE_DEVICES"}, {"value", "void"}});
    std::vector<std::string> tolerated = settings_.tolerations;
    if (shape.gpus > 0) tolerated.emplace_back(kGpuResource);

    const bj::object copier{{"name", "agent"},
                            {"image", *settings_.image},
                            {"resources", for_copying},
                            {"securityContext", security},
                            {"command", bj::array{"cp", "-R", fmt::format("{}/.", kKit), "/copy"}},
                            {"volumeMounts", bj::array{mount("inspan", "/copy")}}};
    const bj::object job{{"name", "job"},
                         {"image", rental.lease.image.value_or(*settings_.image)},
                         {"command", bj::array(command.begin(), command.end())},
                         {"env", variables},
                         {"resources", bj::object{{"requests", amounts}, {"limits", amounts}}},
                         {"securityContext", security},
                         {"terminationMessagePolicy", "FallbackToLogsOnError"},
                         {"volumeMounts", bj::array{mount("inspan", kKit), mount("shm", "/dev/shm")}}};
    bj::object spec{
        {"restartPolicy", "Never"},
        {"automountServiceAccountToken", false},
        {"enableServiceLinks", false},
        {"nodeSelector", nodes_for(shape)},
        {"tolerations",
         array_of(tolerated, [](const std::string& key) { return bj::object{{"key", key}, {"operator", "Exists"}}; })},
        {"imagePullSecrets",
         array_of(settings_.pull_secrets, [](const std::string& name) { return bj::object{{"name", name}}; })},
        {"volumes", bj::array{bj::object{{"name", "inspan"}, {"emptyDir", bj::object()}},
                              bj::object{{"name", "shm"}, {"emptyDir", bj::object{{"medium", "Memory"}}}}}}};
    spec["initContainers"].emplace_array().emplace_back(copier);
    spec["containers"].emplace_array().emplace_back(job);
    bj::object annotations{
        {"inspan.io/node", rental.node}, {"inspan.io/shape", shape.name}, {"inspan.io/project", rental.project}};
    for (const auto& [name, value] : rental.tags) annotations["tag.inspan.io/" + name] = value;
    return {
        {"metadata",
         bj::object{{"name", rental.id}, {"labels", bj::object{{kClusterLabel, tag_}}}, {"annotations", annotations}}},
        {"spec", spec}};
  }

  Sighting sighting_of(const Json& pod) const {
    const std::string name = text_at(pod, "/metadata/name");
    Sighting seen{name, name};
    const auto set = [&](Plight plight, std::string message) {
      std::tie(seen.plight, seen.message) = std::pair(plight, std::move(message));
    };
    for (const Json& condition : array_at(pod, "/status/conditions")) {
      if (text_at(condition, "/type") != "PodScheduled" || text_at(condition, "/status") != "False") continue;
      const Time since = json::parse_time(text_at(condition, "/lastTransitionTime")).value_or(os::now());
      set(os::now() - since >= settings_.schedule_timeout ? Plight::no_room : Plight::none,
          "no capacity: " + text_at(condition, "/message"));
    }
    std::string last_words;
    for (const std::string part : {"initContainerStatuses", "containerStatuses"}) {
      const std::string state = "/status/" + part + "/0/state/";
      const std::string reason = text_at(pod, state + "waiting/reason");
      const std::string message =
          fmt::format("the pod's image cannot be had: {}", text_at(pod, state + "waiting/message"));
      const bool is_missing =
          message.find("not found") != std::string::npos || message.find("denied") != std::string::npos;
      if (reason == "InvalidImageName" || reason.find("ImagePull") != std::string::npos) set(Plight::none, message);
      if (reason == "InvalidImageName" || (reason.find("ImagePull") != std::string::npos && is_missing))
        seen.plight = part == "containerStatuses" ? Plight::bad_image : Plight::ended;
      if (const std::string ended = text_at(pod, state + "terminated/reason"); !ended.empty())
        last_words = fmt::format("{} {}", ended, text_at(pod, state + "terminated/message").substr(0, 300));
    }
    if (const std::string phase = text_at(pod, "/status/phase"); phase == "Failed" || phase == "Succeeded") {
      const std::string reason = text_at(pod, "/status/reason");
      set(Plight::ended,
          "its pod has ended: " + (reason.empty() ? last_words : reason + ": " + text_at(pod, "/status/message")));
    }
    return seen;
  }

  config::BackendSettings settings_;
  std::string tag_;
  kube::Client client_;
};

}  // namespace

Result<std::unique_ptr<Backend>> make_kubernetes(const config::BackendSettings& settings, const Context& context) {
  INSPAN_TRY(access, kube::read_access(settings.kubeconfig, settings.context));
  return std::make_unique<Kubernetes>(settings, context, std::move(access));
}

}  // namespace inspan::backends
