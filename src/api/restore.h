// How the nodes differ from a store that has been restored.
#pragma once

#include <vector>

#include "api/route.h"
#include "model/quantity.h"

namespace inspan::api {

struct NodeDifference {
  std::string name;
  bool connected = false;
  std::vector<std::string> unknown;  // attempts that the store does not have as live; resuming kills those that run
  std::vector<std::string> missing;  // runs that it should have; resuming fails them, or starts those that never had
};
INSPAN_FIELDS(NodeDifference, name, connected, unknown, missing)

struct Differences {
  std::optional<Time> restored_from;  // null unless the cluster is paused
  std::vector<NodeDifference> nodes;
  std::vector<std::string> pending;   // runs that waited at the time of the backup, and may have run since
  std::vector<std::string> machines;  // rented since; resuming deletes them
};
INSPAN_FIELDS(Differences, restored_from, nodes, pending, machines)

inline constexpr Route<None, None, Differences> kRestore{
    {"GET", "/api/v1/restore", "getRestore", Access::admin, "After a restore: how the nodes differ from the backup"}};

inline constexpr Route<None, None, None> kResume{
    {"POST", "/api/v1/restore/resume", "resumeCluster", Access::admin, "Ends the pause that follows a restore"}};

}  // namespace inspan::api
