// The routes that show how the nodes differ from a store that has been restored from a backup, and that resume the
// paused cluster.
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

// An attempt that a node has, and that the backup does not have as live. The names are null if the node's agent is too
// old to have kept them.
struct UnknownJob {
  std::string attempt;
  std::optional<std::string> run;
  std::optional<std::string> project;
  std::optional<std::string> user;
  bool ended = false;
  Resolution resolution = Resolution::adopted;
};
INSPAN_FIELDS(UnknownJob, attempt, run, project, user, ended, resolution)

struct NodeRestoreDiff {
  std::string name;
  bool connected = false;
  std::vector<std::string> unknown;  // Descriptions of the attempts that the store does not have as live.
  // The runs that the node should have, and lacks. Resuming fails them, or starts those that had never started.
  std::vector<std::string> missing;
  std::vector<UnknownJob> jobs;  // The same attempts as in `unknown`, in the same order.
};
INSPAN_FIELDS(NodeRestoreDiff, name, connected, unknown, missing, jobs)

struct RestoreDiff {
  std::optional<Time> restored_from;  // The time of the backup. It is null unless the cluster is paused.
  std::vector<NodeRestoreDiff> nodes;
  std::vector<std::string> pending;   // The runs that waited at the time of the backup, and may have run since.
  std::vector<std::string> machines;  // The machines rented since the backup. Resuming deletes them only with `kill`.
};
INSPAN_FIELDS(RestoreDiff, restored_from, nodes, pending, machines)

inline constexpr Route<None, None, RestoreDiff> kRestoreDiff{
    {"GET", "/api/v1/restore", "getRestore", Access::admin, "After a restore: how the nodes differ from the backup"}};

struct ResumeRequest {
  bool kill = false;  // Kills the jobs that the backup lacks, which are otherwise adopted or left to end.
};
INSPAN_FIELDS(ResumeRequest, kill)

inline constexpr Route<None, ResumeRequest, None> kResumeCluster{
    {"POST", "/api/v1/restore/resume", "resumeCluster", Access::admin, "Ends the pause that follows a restore"}};

}  // namespace inspan::api
