// What a job has around it, on the host and in a container alike.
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
  std::vector<gid_t> groups;
  std::string home;
  std::string shell;
};

// Through NSS. A user with no mapping gets an account of their own, made on first use. An agent that is not root has
// only its own account, which only an administrator's job may have.
Result<UnixAccount> account_for(const Job& job);

// Those that own the files of the job's GPUs, such as `render`. Its account need not be in them.
std::vector<gid_t> gpu_groups(const Job& job);

// Paths as the job sees them.
struct Places {
  std::string working_dir;
  std::string host_file;     // has Job::host_file
  std::string rsh;           // inspan-rsh
  std::string share_folder;  // empty for a job without a share
};

// This variable lists the defaults that a job was given, as NAME=value, so that a run which the job submits can tell
// them from what the user has set.
inline constexpr const char* kDefaultsVariable = "INSPAN_DEFAULTS";
inline constexpr const char* kDefaultsSeparator = ";";

// `base`, the account's or the image's variables, with the job's over them and those that name its places. The job's
// defaults fill in the rest.
std::map<std::string, std::string> job_environment(std::map<std::string, std::string> base, const Job& job,
                                                   const Places& places);

// For a job that starts now. Gives whether it has a deadline.
bool add_deadline(std::map<std::string, std::string>& variables, const Job& job);

// Fails, naming `field`, if the folder's file system has less free.
Result<> require_room(const std::string& folder, std::optional<Bytes> needed, std::string_view field);

// After either of these a job that succeeded counts as failed, so that nobody takes its results for granted. Any other
// job gets a notice. The first is for outputs that were saved only in part, and the second for those that were not.
void report_shortfall(Ending& ending, std::vector<std::string>& notices, const std::string& what);
void lose_outputs(Ending& ending, std::vector<std::string>& notices, const Error& cause);

// Makes the kernel choose, when the node runs out of memory, the job that is furthest above its reservation.
int oom_rank(const Job& job, bool above_reservation);
void set_oom_rank(pid_t pid, int rank);

}  // namespace inspan::attempt
