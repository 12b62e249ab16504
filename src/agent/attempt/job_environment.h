// What the host runtime and the container runtime have in common: a job's Unix account, variables, free space and OOM
// score, and the handling of outputs that were not saved.
#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <vector>

#include "agent/attempt/folder.h"

namespace inspan::attempt {

struct UnixAccount {
  std::string name;
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;  // `account_for` leaves this empty. See `groups_for`.
  std::string home;
  std::string shell;
};

// Returns the job's account, resolved through NSS. A user with no mapping gets an account of their own, which is
// created on first use. An agent that is not root has only its own account, and only an administrator's job may use
// that.
Result<UnixAccount> account_for(const Job& job);

// Returns the account's groups, and those that own the device files of the job's GPUs, such as `render`. The look-up
// loads the machine's NSS modules, so call this only for a job that changes its account.
std::vector<gid_t> groups_for(const UnixAccount& account, const Job& job);

// Paths that go into the job's variables, as the job sees them.
struct JobPaths {
  std::string working_dir;
  std::string host_file;     // The file that holds Job::host_file.
  std::string rsh;           // The inspan-rsh program.
  std::string share_folder;  // The GPU share's folder, or empty for a job without a share.
};

// This variable lists the defaults that a job was given, as NAME=value, so that a run which the job submits can tell
// them from what the user has set.
inline constexpr const char* kDefaultsVariable = "INSPAN_DEFAULTS";
inline constexpr const char* kDefaultsSeparator = ";";

// Returns the job's complete environment. The job's own variables and those that name its paths override `base`, which
// has the account's or the image's variables. The job's defaults fill in the rest.
std::map<std::string, std::string> job_environment(std::map<std::string, std::string> base, const Job& job,
                                                   const JobPaths& job_paths);

// Sets INSPAN_DEADLINE for a job that starts now, and returns whether the job has a deadline.
bool add_deadline(std::map<std::string, std::string>& variables, const Job& job);

// Fails, with an error that names `field`, if the folder's file system has less than `needed` free.
Result<> require_free_space(const std::string& folder, std::optional<Bytes> needed, std::string_view field);

// Records that a job's outputs were saved only in part (the first function) or not at all (the second). A job that
// succeeded then counts as failed, so that nobody takes its results for granted. Any other job gets a notice.
void report_incomplete_outputs(ExitStatus& ending, std::vector<std::string>& notices, const std::string& what);
void report_lost_outputs(ExitStatus& ending, std::vector<std::string>& notices, const Error& cause);

// Returns the oom_score_adj that makes the kernel's OOM killer choose the job that is furthest above its reservation.
int oom_score_adj(const Job& job, bool above_reservation);
void set_oom_score_adj(pid_t pid, int adjustment);

}  // namespace inspan::attempt
