// Finds out which of a job's saved files must be sent to put them back. This code runs in a process that has the job's
// rights and the job's view of the machine.
#pragma once

#include <string>
#include <vector>

#include "protocol/bundle/outputs.h"

namespace inspan::bundle {

// The entries that follow the request are those of one file or folder, which comes first.
struct SurveyRequest {
  std::string path;  // Where that file or folder goes.
  Scratch scratch;   // Only in this storage, which inspan has made, does a saved file replace another.
  // The folders in which earlier attempts started on this node. A file that is still there is moved, and not sent.
  std::vector<std::string> earlier_folders;
  // More such folders, below which each file has its absolute path.
  std::vector<std::string> mirrors;
};
INSPAN_FIELDS(SurveyRequest, path, scratch, earlier_folders, mirrors)

enum class Finding : char { in_place = 'p', wanted = 'w', different = 'd' };

// Takes in all the entries that follow a request, since the supervisor reads nothing until it has sent them.
Result<std::vector<Entry>> receive_entries(Wire& wire);

// Answers MessageType::survey. It creates the folders that are missing.
Result<> survey(Wire& wire, const SurveyRequest& request);

}  // namespace inspan::bundle
