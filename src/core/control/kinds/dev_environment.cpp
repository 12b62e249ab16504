// A dev environment is a task that waits for its user, and that may keep its working folder between attempts.

#include "core/control/kinds/kind.h"

namespace inspan::control {
namespace {

class DevEnvironmentPolicy final : public KindPolicy {
 public:
  // A dev environment is better off where its folder is.
  bool avoids_failed_node(const Run& run) const override { return !run.spec().keeps_folder(); }
};

}  // namespace

const KindPolicy& dev_environment_policy() {
  static const DevEnvironmentPolicy policy;
  return policy;
}

}  // namespace inspan::control
