// Carries a job's checkpoint and outputs from its container to the next attempt's, so that a restart on the same node
// downloads nothing. Nothing is mounted over those paths, so the job sees its image as it is.
//
// Between attempts the files wait in the working folder, where retention, purge and the care of disks cover them. They
// are in one of two mirrors, below which each file has its absolute path:
//
//   carried/moved    What was moved out of the container's writable layer. The mirror is moved into the next one's.
//   carried/copied   What could not be moved, and was copied with the job's rights. The mirror is mounted.
//
// From there the survey (protocol/bundle/snapshots/survey.h) takes the files that match the saved ones. Whatever goes
// wrong on the way, the rest come from the server.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "agent/container/init_link.h"
#include "agent/container/layout.h"
#include "agent/container/writable_layer.h"

namespace inspan::container {

class CarriedFiles {
 public:
  CarriedFiles() = default;

  // Takes over the copies that an earlier attempt has left, and adds their mount to the layout.
  CarriedFiles(const attempt::Record& record, const attempt::Job& job, Layout& layout);

  // Moves an earlier attempt's files into the container, in which nothing has run yet.
  void move_in(const InitLink& link, const Layout& layout);

  // Deletes what the survey has not taken, such as an older checkpoint, before the job needs the room.
  void drop_unused(const InitLink& link) const;

  // Takes the files out of the container, whose job has ended.
  void take_out(const InitLink& link) const;

  // Deletes the mirrors if they are empty. Call it once the container is gone.
  void tidy() const;

 private:
  bool move_out(const std::string& path) const;

  std::string folder_;  // The folder `carried`, or empty if the job has nothing to carry.
  std::vector<std::string> earlier_folders_;
  // The paths to take out, as the task gives them, by their absolute form. A folder sorts before what is in it.
  std::map<std::string, std::string> paths_;
  std::vector<std::string> volumes_;
  std::vector<std::string> mount_points_;
  std::optional<WritableLayer> layer_;
};

}  // namespace inspan::container
