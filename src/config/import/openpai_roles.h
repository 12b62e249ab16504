// Reads the task roles of an OpenPAI job, and sets the PAI_ variables that describe them.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "config/import/notes.h"

namespace inspan::importing::openpai {

inline constexpr int kMaxAmount = 100'000'000;  // The limit on any count or amount.

struct Role {
  Field field;
  int instances = 1;
  int gpus = 0;
  int cpus = 0;
  int memory_mb = 0;
  int shm_mb = 0;
  int min_failed = 1;
  int min_succeeded = 0;  // This is 0 if the file does not state it, and -1 if the role never ends the job.
  std::map<std::string, std::string> port_lists;
  std::vector<int> ports;

  const std::string& name() const { return field.key(); }
};

Result<std::vector<Role>> read_roles(const Field& root, Notes& notes);

// Moves the role whose success ends the job to the front, and returns whether there is such a role. In OpenPAI, enough
// successes of any one role end the job. In inspan, only the success of the first job can end the run.
bool put_master_role_first(const Field& root, std::vector<Role>& roles, Notes& notes);

// Each command is paired with the field that it came from.
using Commands = std::vector<std::pair<Field, std::string>>;

// The values from which one role's PAI_ variables are made.
struct RoleContext {
  const Field& root;
  const std::vector<Role>& roles;  // The roles are in the order of the task's groups.
  const std::optional<std::string>& project;
  const Role& own;
  int first_rank = 0;  // The rank of the role's first instance among all instances.
};

// Returns `export` commands for the PAI_ variables that `commands` mention. A variable that cannot be provided gets a
// note, unless the commands set it themselves.
std::vector<std::string> exports_for(const Commands& commands, const RoleContext& context, Notes& notes);

}  // namespace inspan::importing::openpai
