#include "core/model/service.h"

namespace inspan {

std::vector<ReplicaGroup> Service::all_groups() const {
  return groups.empty() ? std::vector{ReplicaGroup{"0", replicas, scaling}} : groups;
}

std::vector<Probe> Service::all_probes() const {
  if (probes || !model) return probes.value_or(std::vector<Probe>());
  // A model's name has nothing that JSON or a template would need escaped. A model that is busy is slow to answer, and
  // must not be replaced for that.
  return {{.url = model->prefix + "/chat/completions",
           .method = "POST",
           .headers = {{"content-type", "application/json"}},
           .body = R"({"model":")" + model->name + R"(","messages":[{"role":"user","content":"hi"}],"max_tokens":1})",
           .timeout = std::chrono::seconds(30),
           .until_ready = true}};
}

std::string to_text(const ReplicaCount& count) {
  return to_text(Range<int>{count.least, count.most});
}

}  // namespace inspan
