#include "agent/jobs/caller_environment.h"

#include <algorithm>
#include <initializer_list>
#include <string_view>

#include "agent/attempt/job_environment.h"
#include "agent/cgroups/files.h"
#include "base/text/text.h"
#include "protocol/session/launchers.h"
#include "share/api/protocol.h"

namespace inspan::agent {
namespace {

using Variables = std::map<std::string, std::string>;
using Patterns = std::initializer_list<std::string_view>;  // A final * matches any suffix.

bool matches(std::string_view name, Patterns patterns) {
  return std::ranges::any_of(patterns, [&](std::string_view pattern) {
    return pattern.ends_with('*') ? name.starts_with(pattern.substr(0, pattern.size() - 1)) : name == pattern;
  });
}

bool has_any(const Variables& variables, Patterns patterns) {
  return std::ranges::any_of(variables, [&](const auto& each) { return matches(each.first, patterns); });
}

void drop(Variables& variables, Patterns patterns, Patterns spared = {}) {
  std::erase_if(variables,
                [&](const auto& each) { return matches(each.first, patterns) && !matches(each.first, spared); });
}

// Removes a variable, and returns its value.
std::string take(Variables& variables, const std::string& name) {
  const auto entry = variables.extract(name);
  return entry ? entry.mapped() : "";
}

// Drops a variable that still has the value that inspan gave it, or a path below that value. A variable that the caller
// has changed since then is the caller's own.
void drop_if_unchanged(Variables& variables, const std::string& name, const std::string& value) {
  const auto found = variables.find(name);
  if (found == variables.end() || value.empty()) return;
  if (found->second == value || found->second.starts_with(value + "/")) variables.erase(found);
}

void drop_share_library(Variables& variables) {
  const auto preloaded = variables.find("LD_PRELOAD");
  if (preloaded == variables.end()) return;
  std::vector<std::string> kept;
  for (const std::string_view library : cgroups::split(preloaded->second, ": ")) {
    if (!library.ends_with(share::kLibraryName)) kept.emplace_back(library);
  }
  preloaded->second = joined(kept, ":");
  if (kept.empty()) variables.erase(preloaded);
}

void drop_parent_job(Variables& variables) {
  if (!has_any(variables, {"INSPAN_JOB_ID", "DSTACK_JOB_ID"})) return;
  const std::string defaults = take(variables, attempt::kDefaultsVariable);
  for (const std::string_view assignment : cgroups::split(defaults, attempt::kDefaultsSeparator)) {
    const std::size_t equals = assignment.find('=');
    drop_if_unchanged(variables, std::string(assignment.substr(0, equals)), std::string(assignment.substr(equals + 1)));
  }
  drop_if_unchanged(variables, "PORT", take(variables, "INSPAN_PORT"));
  if (const std::string rsh = take(variables, "INSPAN_RSH"); !rsh.empty()) {
    for (const auto& [name, value] : session::launcher_variables(rsh, take(variables, "INSPAN_MPI_HOSTFILE")))
      drop_if_unchanged(variables, name, value);
  }
  drop(variables, {"INSPAN_*", "DSTACK_*"},
       {"INSPAN_HOME", "INSPAN_SERVER", "INSPAN_CONTEXT", "INSPAN_PROJECT", "INSPAN_PROFILE", "INSPAN_GPUHUNT_URL",
        "INSPAN_SKYPILOT_URL", "DSTACK_SERVER_URL", "DSTACK_PROJECT"});
  drop_share_library(variables);
}

// Drops the variables by which libraries find their rank and their peers, and returns the kinds of job that they came
// from. Each set is dropped only on a sign that a scheduler or a launcher made it, since someone who types `RANK=8
// inspan run` means something else.
std::vector<std::string> drop_foreign_jobs(Variables& variables) {
  // A scheduler deletes the temporary folder that it made for its job when that job ends.
  for (const char* name : {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"}) {
    const auto id = variables.find(name);
    const auto folder = variables.find("TMPDIR");
    if (id != variables.end() && folder != variables.end() && folder->second.find(id->second) != std::string::npos)
      variables.erase(folder);
  }
  std::vector<std::string> origins;
  if (has_any(variables, {"SLURM_JOB_ID", "SLURM_JOBID", "SLURM_PROCID", "SLURM_NTASKS"})) {
    origins.emplace_back("Slurm job (SLURM_*)");
    drop(variables, {"SLURM_*", "SLURMD_*"}, {"SLURM_CONF*"});
  }
  if (has_any(variables, {"PBS_JOBID", "LSB_JOBID"})) {
    origins.emplace_back("batch job (PBS_*, LSB_*)");
    drop(variables, {"PBS_*", "LSB_*"});
  }
  if (has_any(variables, {"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK"})) {
    origins.emplace_back("MPI rank (OMPI_*, PMI_*, PMIX_*)");
    drop(variables, {"OMPI_*", "PMI_*", "PMIX_*", "MPI_LOCAL*"}, {"OMPI_ALLOW_*", "OMPI_MCA_btl*", "OMPI_MCA_pml*"});
  }
  if (variables.contains("WORLD_SIZE") && has_any(variables, {"RANK", "LOCAL_RANK", "NODE_RANK"})) {
    origins.emplace_back("distributed worker (RANK, WORLD_SIZE and the like)");
    drop(variables, {"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "NODE_RANK", "GROUP_RANK",
                     "GROUP_WORLD_SIZE", "ROLE_NAME", "ROLE_RANK", "ROLE_WORLD_SIZE", "TORCHELASTIC_*"});
  }
  return origins;
}

}  // namespace

Variables inheritable_variables(Variables variables, std::vector<std::string>& notices) {
  drop_parent_job(variables);
  if (const std::vector<std::string> origins = drop_foreign_jobs(variables); !origins.empty()) {
    notices.push_back(
        fmt::format("the job does not inherit the variables of the {} that submitted it; `env` can name "
                    "any that it needs",
                    listed(origins)));
  }
  // TERM stays, since the job's output is shown on a terminal of that kind.
  drop(variables, {"COLUMNS", "LINES", "TERMCAP", "TERM_SESSION_ID", "TMUX", "TMUX_PANE", "STY", "WINDOWID", "GPG_TTY",
                   "SSH_CLIENT", "SSH_CONNECTION", "XDG_SESSION_*", "XDG_SEAT*", "XDG_VTNR", "SESSION_MANAGER",
                   "NOTIFY_SOCKET", "OLDPWD"});
  return variables;
}

}  // namespace inspan::agent
