// The task roles of an OpenPAI job, and the PAI_ variables that describe them.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "config/import/notes.h"

namespace inspan::importing::openpai {

inline constexpr int kMost = 100'000'000;  // of any count or amount

struct Role {
  Field field;
  int instances = 1;
  int gpus = 0;
  int cpus = 0;
  int memory_mb = 0;
  int shm_mb = 0;
  int min_failed = 1;
  int min_succeeded = 0;  // 0 if it is not stated, and -1 if the role never ends the job
  std::map<std::string, std::string> port_lists;
  std::vector<int> ports;

  const std::string& name() const { return field.key(); }
};

Result<std::vector<Role>> read_roles(const Field& root, Notes& notes);

// In OpenPAI, enough successes of any one role end the job. Here only the first job's can, so that role goes first.
// Gives whether there is such a role.
bool put_decider_first(const Field& root, std::vector<Role>& roles, Notes& notes);

using Commands = std::vector<std::pair<Field, std::string>>;  // each with where it came from

// What one role's variables are made from.
struct Job {
  const Field& root;
  const std::vector<Role>& roles;  // in the order of our groups
  const std::optional<std::string>& project;
  const Role& own;
  int first_rank = 0;  // of its instances, among all
};

// Commands that set the PAI_ variables that these mention and do not set themselves.
std::vector<std::string> exports_for(const Commands& commands, const Job& job, Notes& notes);

}  // namespace inspan::importing::openpai
