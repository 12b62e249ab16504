// Formats the story of a run that has had several attempts, and what a job has saved for the next one.
#pragma once

#include <string>
#include <vector>

#include "protocol/api/runs.h"

namespace inspan::cli {

// Returns a text such as "5h of 5h20m running (94%), in 3 attempts", which is empty for a run without a story.
std::string useful_time_text(const api::RunView& run);

// Returns a table with a row for each attempt. `jobs` are the jobs of those attempts, for the names of their nodes.
std::string story_text(const api::RunView& run, const std::vector<api::JobView>& jobs);

// Returns the lines about the job's last save, if it has had one or could not have one.
std::string last_save_text(const api::JobView& job);

}  // namespace inspan::cli
