// Decides what a job's container has in it, and creates the files on the node that the container mounts.
#pragma once

#include <string>
#include <vector>

#include "agent/container/container_spec.h"
#include "agent/container/engine.h"
#include "agent/container/image.h"
#include "agent/container/volumes.h"
#include "agent/init/protocol.h"

namespace inspan::container {

// All that is needed to create a job's container and to start the job in it.
struct Layout {
  ContainerSpec spec;
  std::string shared_folder;  // The folder on the node that is mounted at init::kSharedFolder.
  std::vector<CheckedVolume> volumes;
  init::ImageProbe probe;
  std::vector<std::string> argv;
  bool has_share = false;
};

// Returns the job's working folder on the node, which holds what its container mounts and what it leaves behind.
std::string node_folder_of(const attempt::Job& job);

Result<Layout> make_layout(const attempt::Folder& folder, const attempt::Record& record, const attempt::Job& job,
                           const EngineFacts& engine, const Image& image, std::vector<std::string>& notices);

// Adds a mount at the working folder, for a container with no right to create that folder. Returns false if a mount
// cannot help.
bool mount_working_dir(Layout& layout, const attempt::Job& job);

std::map<std::string, std::string> environment_of(const Layout& layout, const attempt::Job& job, const Image& image,
                                                  const init::Findings& findings);

}  // namespace inspan::container
