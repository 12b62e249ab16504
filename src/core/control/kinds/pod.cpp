// A pod is placed by inspan, and run by Kubernetes. runs/pods.h has the events that Kubernetes causes.

#include "core/control/kinds/kind.h"

namespace inspan::control {
namespace {

class PodPolicy final : public KindPolicy {
 public:
  std::optional<std::string> why_held(const Run& run) const override {
    const std::string& hold = run.submission->origin.pod->hold;
    return hold.empty() ? std::nullopt : std::optional(hold);
  }

  bool is_supervised() const override { return false; }
};

}  // namespace

const KindPolicy& pod_policy() {
  static const PodPolicy policy;
  return policy;
}

}  // namespace inspan::control
