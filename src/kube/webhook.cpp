#include "kube/webhook.h"

#include "base/os/digest.h"
#include "kube/pod_info.h"

namespace inspan::kube {
namespace {

namespace bj = boost::json;
using json::text_at;

Result<bj::array> patch_for(const Json& pod, const std::string& scheduler, const std::string& runtime_class) {
  bj::array patch;
  const auto add = [&](const std::string& path, const Json& value) {
    patch.emplace_back(bj::object{{"op", "add"}, {"path", path}, {"value", value}});
  };
  const std::string named = text_at(pod, "/spec/schedulerName");
  if (!named.empty() && named != "default-scheduler" && named != scheduler) return patch;
  if (!parse_pod(pod).asks_for_gpus) return patch;
  if (!text_at(pod, "/spec/nodeName").empty())
    return fail(ErrorKind::invalid, "a pod with a nodeName is never granted GPUs; use a nodeSelector");
  for (const std::string part : {"/spec/containers", "/spec/initContainers"}) {
    for (int at = 0; const Json& container : array_at(pod, part)) {
      const std::string resources = fmt::format("{}/{}/resources", part, at++);
      if (!asks_for_gpus(container)) continue;
      if (const Json* privileged = object_at(container, "/securityContext").if_contains("privileged");
          privileged != nullptr && *privileged == true)
        return fail(ErrorKind::invalid, "a privileged container can open every GPU, so it cannot be held to a grant");
      // The limit on nvidia.com/gpu is what makes the kubelet call the device plugin.
      bj::object limits = object_at(container, "/resources/limits");
      if (limits.emplace(kGpus, "1").second) add(resources + "/limits", limits);
    }
  }
  add("/spec/schedulerName", Json(scheduler));
  if (!runtime_class.empty() && text_at(pod, "/spec/runtimeClassName").empty())
    add("/spec/runtimeClassName", Json(runtime_class));
  return patch;
}

}  // namespace

Json review_admission(const Json& asked, const std::string& scheduler, const std::string& runtime_class) {
  const Result<bj::array> patch = patch_for(Json(object_at(asked, "/request/object")), scheduler, runtime_class);
  bj::object response{{"uid", text_at(asked, "/request/uid")}, {"allowed", patch.has_value()}};
  if (!patch) response["status"] = bj::object{{"message", patch.error().message}};
  if (patch && !patch->empty()) {
    response["patchType"] = "JSONPatch";
    response["patch"] = os::to_base64(json::compact(*patch));
  }
  return bj::object{{"apiVersion", "admission.k8s.io/v1"}, {"kind", "AdmissionReview"}, {"response", response}};
}

}  // namespace inspan::kube
