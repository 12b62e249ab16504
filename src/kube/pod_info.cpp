#include "kube/pod_info.h"

#include <algorithm>
#include <cmath>

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>
#include <boost/algorithm/string/trim.hpp>

#include "base/text/number.h"
#include "base/text/text.h"

namespace inspan::kube {
namespace {

using json::text_at;

// Rounds an amount up, and caps it at `most`. No node has more than the caps, which keep sums from overflowing.
std::int64_t ceil_at_most(double amount, double most) {
  return static_cast<std::int64_t>(std::ceil(std::min(amount, most)));
}

// Returns a container's limit on a resource, or else its request.
std::optional<std::int64_t> limit_or_request(const Json& container, const char* name) {
  for (const char* part : {"/resources/limits", "/resources/requests"}) {
    if (const auto amount = amount_in(object_at(container, part), name)) return ceil_at_most(*amount, 1e8);
  }
  return std::nullopt;
}

bool is_sidecar(const Json& container) {
  return text_at(container, "/restartPolicy") == "Always";
}

// Returns a pod's effective request for a resource, as kube-scheduler counts it.
double requested(const Json& pod, const char* name) {
  const auto of = [name](const Json& container) {
    return amount_in(object_at(container, "/resources/requests"), name).value_or(0);
  };
  double lasting = 0;
  double at_start = 0;
  for (const Json& container : array_at(pod, "/spec/initContainers")) {
    at_start = std::max(at_start, lasting + of(container));
    if (is_sidecar(container)) lasting += of(container);
  }
  for (const Json& container : array_at(pod, "/spec/containers")) lasting += of(container);
  return amount_in(object_at(pod, "/spec/resources/requests"), name).value_or(std::max(lasting, at_start)) +
         amount_in(object_at(pod, "/spec/overhead"), name).value_or(0);
}

std::vector<std::string> words_of(const std::string& text, const char* separators) {
  std::vector<std::string> words;
  boost::split(words, text, boost::is_any_of(separators));
  for (std::string& word : words) boost::trim(word);
  std::erase(words, "");
  return words;
}

std::string annotation(const Json& pod, const char* name) {
  return text_in(object_at(pod, "/metadata/annotations"), name);
}

Result<std::vector<std::string>> choices(const Json& pod, const char* name, const std::vector<std::string>& allowed) {
  std::vector<std::string> words = words_of(annotation(pod, name), ",");
  for (const std::string& word : words) {
    if (!contains_ignore_case(allowed, word))
      return fail(ErrorKind::invalid, "the annotation {} has '{}', and takes {}", name, printable(word.substr(0, 60)),
                  listed(allowed, "or"));
  }
  return words;
}

Result<> read_annotations(const Json& pod, api::PodRequest& pod_request) {
  constexpr std::size_t kMaxListedNames = 1000;
  PodConstraints& wishes = pod_request.pod.wishes;
  for (const auto& [name, list] : {std::pair("nvidia.com/use-gputype", &wishes.types),
                                   {"nvidia.com/nouse-gputype", &wishes.not_types},
                                   {"nvidia.com/use-gpuuuid", &wishes.uuids},
                                   {"nvidia.com/nouse-gpuuuid", &wishes.not_uuids}}) {
    *list = words_of(annotation(pod, name), ",");
    if (list->size() > kMaxListedNames)
      return fail(ErrorKind::invalid, "the annotation {} names more than {}", name, kMaxListedNames);
  }
  INSPAN_TRY(nodes, choices(pod, "hami.io/node-scheduler-policy", {"binpack", "spread"}));
  INSPAN_TRY(gpus,
             choices(pod, "hami.io/gpu-scheduler-policy", {"binpack", "spread", "numa", "mutex", "topology-aware"}));
  INSPAN_TRY(numa, choices(pod, "nvidia.com/numa-bind", {"true", "false"}));
  INSPAN_TRY(modes, choices(pod, "nvidia.com/vgpu-mode", {"hami-core", "mig", "mps"}));
  INSPAN_TRY(preemptible, choices(pod, "inspan.io/preemptible", {"true", "false"}));
  if (!modes.empty() && !contains_ignore_case(modes, "hami-core"))
    return fail(ErrorKind::invalid,
                "the annotation nvidia.com/vgpu-mode must allow hami-core, which is how shares are held");
  pod_request.spread = contains_ignore_case(nodes, "spread");
  if (!preemptible.empty()) pod_request.preemptible = contains_ignore_case(preemptible, "true");
  wishes.spread_gpus = contains_ignore_case(gpus, "spread");
  wishes.alone = contains_ignore_case(gpus, "mutex");
  wishes.one_numa_node = contains_ignore_case(numa, "true");
  return {};
}

Result<GpuRequest> request_of(const Json& container) {
  const std::int64_t count = limit_or_request(container, kGpus).value_or(1);
  const std::int64_t megabytes = limit_or_request(container, kGpuMemory).value_or(0);
  const std::int64_t percent = limit_or_request(container, kGpuPercent).value_or(0);
  const std::int64_t cores = std::min<std::int64_t>(limit_or_request(container, kGpuCores).value_or(0), 100);
  if (percent > 100) return fail(ErrorKind::invalid, "{} is {}, and can be at most 100", kGpuPercent, percent);
  if (kMegabyte * megabytes > kTerabyte * 10)
    return fail(ErrorKind::invalid, "{} is a number of MB, with no unit, such as 3000", kGpuMemory);
  if (count > static_cast<std::int64_t>(kMaxGpusPerNode))
    return fail(ErrorKind::invalid, "{} is {}, and no node has more than {}", kGpus, count, kMaxGpusPerNode);
  GpuRequest request{.count = {static_cast<int>(count), static_cast<int>(count)}};
  if (megabytes == 0 && percent % 100 == 0 && cores % 100 == 0) return request;
  Share& share = request.share.emplace();
  if (cores > 0) share.compute = MilliGpus{cores * 10};
  if (megabytes > 0) share.memory = kMegabyte * megabytes;
  if (megabytes == 0) share.memory_part = percent == 0 ? kWholeGpu : MilliGpus{percent * 10};
  for (const Json& variable : array_at(container, "/env")) {
    share.strict |= cores > 0 && text_at(variable, "/name") == "GPU_CORE_UTILIZATION_POLICY" &&
                    equals_ignore_case(text_at(variable, "/value"), "force");
  }
  return request;
}

// Parses HAMi's annotation of devices. It has "UUID,NVIDIA,MiB,cores:" for each card and ";" after each container, with
// the init containers first. On each card, a pod holds the larger of its largest init container's amount and its other
// containers' sum.
std::vector<api::PodDevice> devices_in(const std::string& text, std::size_t init_containers) {
  std::map<std::string, std::array<std::pair<Bytes, MilliGpus>, 2>> cards;
  std::vector<std::string> containers;
  boost::split(containers, text, boost::is_any_of(";"));
  for (std::size_t at = 0; at < containers.size(); ++at) {
    for (const std::string& card : words_of(containers[at], ":")) {
      const std::vector<std::string> parts = words_of(card, ",");
      const std::optional<int> megabytes = parts.size() == 4 ? parse_digits(parts[2]) : std::nullopt;
      const std::optional<int> cores = megabytes > 0 ? parse_digits(parts[3]) : std::nullopt;
      if (!cores) continue;
      const std::pair own(kMegabyte * std::min(*megabytes, 1'000'000),
                          MilliGpus{std::min(*cores, 100) * std::int64_t{10}});
      auto& [init, rest] = cards[parts[0]];
      if (at < init_containers) init = {std::max(init.first, own.first), std::max(init.second, own.second)};
      if (at >= init_containers) rest = {rest.first + own.first, rest.second + own.second};
    }
  }
  std::vector<api::PodDevice> devices;
  devices.reserve(cards.size());
  for (const auto& [uuid, uses] : cards) {
    devices.push_back({uuid, std::min(std::max(uses[0].first, uses[1].first), kTerabyte),
                       std::min(std::max(uses[0].second, uses[1].second), kWholeGpu)});
  }
  return devices;
}

std::vector<api::PodDevice> devices_of(const Json& pod) {
  const std::string ours = annotation(pod, kDevicesAnnotation);
  if (!ours.empty()) return devices_in(ours, 0);
  // Older versions of HAMi list no init containers.
  const std::string hamis = annotation(pod, "hami.io/vgpu-devices-allocated");
  const std::size_t inits = array_at(pod, "/spec/initContainers").size();
  const auto listed = static_cast<std::size_t>(std::ranges::count(hamis, ';'));
  return devices_in(hamis, listed >= inits + array_at(pod, "/spec/containers").size() ? inits : 0);
}

// Returns what to ask the server for. A pod that is bound already is accounted for whatever it asked for, so its
// resources and annotations are not validated.
Result<api::PodRequest> pod_request_of(const Json& pod, const PodInfo& info,
                                       const std::vector<const Json*>& gpu_containers) {
  const Json& first = *gpu_containers.front();
  api::PodRequest pod_request{info.name_space,
                              {info.uid, info.name, text_at(first, "/name")},
                              text_at(first, "/image"),
                              {CpuRequest{.count = {info.requests.cpus}}, Range<Bytes>{info.requests.memory}}};
  const Result<GpuRequest> request = request_of(first);
  pod_request.resources.gpu = request.value_or(GpuRequest());
  const Result<> annotations = read_annotations(pod, pod_request);
  if (!info.node.empty()) {
    pod_request.nodes = {info.node};
    pod_request.devices = devices_of(pod);
    return pod_request;
  }
  INSPAN_CHECK(request);
  INSPAN_CHECK(annotations);
  const auto& containers = array_at(pod, "/spec/containers");
  for (const Json* other : gpu_containers) {
    const bool is_init = std::ranges::none_of(containers, [&](const Json& each) { return &each == other; });
    if (other == &first
            ? is_init
            : !is_init || is_sidecar(*other) || limit_or_request(*other, kGpus).value_or(1) > request->count.min)
      return fail(ErrorKind::invalid,
                  "GPUs go to one of a pod's containers, and its init containers may ask for no more");
  }
  return pod_request;
}

// Returns an empty key for a pod whose allowed nodes depend on other pods, on volumes or on scheduling gates.
std::string equivalence_key_of(const Json& pod, const PodInfo& info) {
  boost::json::object spec = object_at(pod, "/spec");
  for (const char* rule : {"topologySpreadConstraints", "schedulingGates", "resourceClaims"}) {
    if (spec.contains(rule)) return {};
  }
  const boost::json::object& affinity = object_at(pod, "/spec/affinity");
  if (affinity.contains("podAffinity") || affinity.contains("podAntiAffinity")) return {};
  for (const Json& volume : array_at(pod, "/spec/volumes")) {
    if (!object_at(volume, "/persistentVolumeClaim").empty() || !object_at(volume, "/ephemeral").empty()) return {};
  }
  for (const Json& container : array_at(pod, "/spec/containers")) {
    for (const Json& port : array_at(container, "/ports")) {
      if (object_at(port, "").contains("hostPort")) return {};
    }
  }
  boost::json::array rules{info.scheduler, info.requests.cpus.value, info.requests.memory.value};
  for (const char* rule : {"nodeSelector", "affinity", "tolerations", "priority"}) rules.push_back(spec[rule]);
  return json::compact(rules);
}

api::PodExit ending_of(const Json& pod, const PodInfo& info, bool succeeded) {
  api::PodExit ending{info.name_space, info.uid, succeeded ? Status::done : Status::failed};
  if (succeeded) ending.exit_code = 0;
  for (const char* part : {"/status/containerStatuses", "/status/initContainerStatuses"}) {
    for (const Json& container : array_at(pod, part)) {
      const auto code = amount_in(object_at(container, "/state/terminated"), "exitCode");
      if (ending.exit_code || code.value_or(0) == 0) continue;
      ending.exit_code = static_cast<int>(ceil_at_most(*code, 255));
      const bool ran_out = text_at(container, "/state/terminated/reason") == "OOMKilled";
      ending.reason =
          fmt::format("{} {}", text_at(container, "/name"),
                      ran_out ? "ran out of memory" : fmt::format("exited with code {}", *ending.exit_code));
    }
  }
  if (const std::string message = text_at(pod, "/status/message"); !succeeded && !message.empty())
    ending.reason = message;
  if (info.is_deleting) std::tie(ending.status, ending.reason) = std::pair(Status::terminated, "its pod was deleted");
  return ending;
}

}  // namespace

bool asks_for_gpus(const Json& container) {
  if (const auto count = limit_or_request(container, kGpus)) return *count > 0;
  return std::ranges::any_of(std::array{kGpuMemory, kGpuPercent, kGpuCores},
                             [&](const char* name) { return limit_or_request(container, name) > 0; });
}

PodInfo parse_pod(const Json& pod) {
  PodInfo info{
      text_at(pod, "/metadata/uid"),
      text_at(pod, "/metadata/namespace"),
      text_at(pod, "/metadata/name"),
      text_at(pod, "/spec/schedulerName"),
      text_at(pod, "/spec/nodeName"),
      {{ceil_at_most(requested(pod, "cpu") * 1000 - 1e-6, 1e7)}, {ceil_at_most(requested(pod, "memory"), 1e13)}}};
  std::vector<const Json*> gpu_containers;
  for (const char* part : {"/spec/containers", "/spec/initContainers"}) {
    for (const Json& container : array_at(pod, part)) {
      if (asks_for_gpus(container)) gpu_containers.push_back(&container);
    }
  }
  info.asks_for_gpus = !gpu_containers.empty();
  if (info.asks_for_gpus) info.pod_request = pod_request_of(pod, info, gpu_containers);
  if (info.asks_for_gpus && info.pod_request && info.node.empty()) info.equivalence_key = equivalence_key_of(pod, info);
  info.is_deleting = !text_at(pod, "/metadata/deletionTimestamp").empty();
  for (const Json& condition : array_at(pod, "/status/conditions")) {
    if (text_at(condition, "/type") == "PodScheduled" && text_at(condition, "/status") == "False")
      info.unschedulable = text_at(condition, "/message");
  }
  if (const std::string phase = text_at(pod, "/status/phase"); phase == "Succeeded" || phase == "Failed")
    info.ending = ending_of(pod, info, phase == "Succeeded");
  return info;
}

std::string annotation_of(const std::vector<api::PodDevice>& devices) {
  std::string text;
  for (const api::PodDevice& device : devices) {
    text += fmt::format("{},NVIDIA,{},{}:", device.uuid, (device.memory.value + kMegabyte.value - 1) / kMegabyte.value,
                        device.compute.value / 10);
  }
  return text + ";";
}

GpuQuota parse_quota(const Json& quota) {
  const auto limit = [&](const char* name) {
    return amount_in(object_at(quota, "/spec/hard"), fmt::format("limits.{}", name));
  };
  GpuQuota found;
  if (const auto megabytes = limit(kGpuMemory)) found.memory = kMegabyte * ceil_at_most(*megabytes, 1e11);
  if (const auto cores = limit(kGpuCores)) found.compute = MilliGpus{ceil_at_most(*cores, 1e11) * 10};
  return found;
}

}  // namespace inspan::kube
