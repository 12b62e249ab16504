// Carries out an ImageProbe inside the container: finds the job's account in the image, creates its folders, and sees
// what the engine has given the container.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "agent/init/protocol.h"

namespace inspan::init {

struct UnixIdentity {
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
};

struct ImageProbeResult {
  std::optional<UnixIdentity> identity;  // Absent where the job runs under inspan-init's own account.
  Findings findings;
};

Result<ImageProbeResult> probe_image(const ImageProbe& probe);

}  // namespace inspan::init
