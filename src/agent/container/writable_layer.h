// Reaches a container's own files on the node's disk, in the upper folder of its overlay file system, so that they can
// be moved in and out without being copied. That takes root, and one mount for the engine's storage and the other
// place.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <utility>

#include "base/os/file.h"

namespace inspan::container {

// The image and the job decide what is in the layer, so no call follows a symbolic link there. A path in the container
// must be absolute and normal.
class WritableLayer {
 public:
  // Finds the layer of the container that has this first process. Call it before anything of the image has run.
  static std::optional<WritableLayer> of(pid_t first_process);

  // Overlayfs caches what it has looked up. So nothing in the container may have asked for the new path yet.
  bool move_in(const std::string& from_node, const std::string& to_container) const;

  // Moves a file or folder, but no link. For the same reason, the container must have no more use for that path.
  bool move_out(const std::string& from_container, const std::string& to_node) const;

 private:
  explicit WritableLayer(os::Fd top) : top_(std::move(top)) {}

  os::Fd open_parent(const std::string& path) const;

  os::Fd top_;
};

}  // namespace inspan::container
