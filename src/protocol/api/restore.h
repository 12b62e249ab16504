// How the nodes differ from a store that has been restored.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/types/quantity.h"
#include "protocol/api/route.h"

namespace inspan::api {

// What resuming does with an attempt that the backup does not have as live.
enum class Resolution : std::uint8_t { adopted, left_to_end, killed };
INSPAN_VALUES(Resolution, adopted, left_to_end, killed)

// A name is null where its node's agent is too old to have kept it.
struct UnknownJob {
  std::string attempt;
  std::optional<std::string> run;
  std::optional<std::string> project;
  std::optional<std::string> user;
  bool ended = false;
  Resolution resolution = Resolution::adopted;
};
INSPAN_FIELDS(UnknownJob, attempt, run, project, user, ended, resolution)

struct NodeDifference {
  std::string name;
  bool connected = false;
  std::vector<std::string> unknown;  // attempts that the store does not have as live, in words
  std::vector<std::string> missing;  // runs that it should have; resuming fails them, or starts those that never had
  std::vector<UnknownJob> jobs;      // the same attempts as `unknown`
};
INSPAN_FIELDS(NodeDifference, name, connected, unknown, missing, jobs)

struct Differences {
  std::optional<Time> restored_from;  // null unless the cluster is paused
  std::vector<NodeDifference> nodes;
  std::vector<std::string> pending;   // runs that waited at the time of the backup, and may have run since
  std::vector<std::string> machines;  // rented since; resuming deletes them only if it kills
};
INSPAN_FIELDS(Differences, restored_from, nodes, pending, machines)

inline constexpr Route<None, None, Differences> kRestore{
    {"GET", "/api/v1/restore", "getRestore", Access::admin, "After a restore: how the nodes differ from the backup"}};

struct ResumeRequest {
  bool kill = false;  // Kills the jobs that the backup lacks, which are otherwise adopted or left to end.
};
INSPAN_FIELDS(ResumeRequest, kill)

inline constexpr Route<None, ResumeRequest, None> kResume{
    {"POST", "/api/v1/restore/resume", "resumeCluster", Access::admin, "Ends the pause that follows a restore"}};

}  // namespace inspan::api
