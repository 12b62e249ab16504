// Codecs for the fields of a task with several jobs.
#pragma once

#include <vector>

#include "config/schema/table.h"
#include "core/model/spec.h"

namespace inspan::config {

inline constexpr int kMaxNodes = 10'000;

extern const Codec<std::string> kGroupName;
extern const Codec<std::vector<Group>> kGroups;
extern const Codec<Locality> kWithin;
extern const Codec<StartupOrder> kStartupOrder;
extern const Codec<StopCriteria> kStopCriteria;

// Returns the row for `nodes`, which fills in both `nodes` and `max_nodes` of the spec.
Row<RunSpec> nodes_row();

// Sets `nodes` to the sum over the groups, and moves the task's resources to the groups that state none. `groups` is
// the field that they were read from.
void resolve_groups(const Field& groups, RunSpec& spec);

}  // namespace inspan::config
