#include "agent/attempt/job_environment.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/os/digest.h"
#include "base/os/file.h"
#include "base/os/process.h"
#include "base/os/system.h"
#include "base/text/text.h"
#include "protocol/session/launchers.h"
#include "share/api/protocol.h"

namespace inspan::attempt {
namespace {

UnixAccount account_of(const passwd& entry) {
  return {entry.pw_name, entry.pw_uid, entry.pw_gid, {}, entry.pw_dir, entry.pw_shell};
}

// Returns the account of a user who has no mapping, and creates it if it is missing. The supervisors of a user's first
// jobs may race here; then one of them creates the account and all of them find it.
Result<UnixAccount> own_account_of(const std::string& user) {
  constexpr std::size_t kMaxNameLength = 32;
  std::string name = "inspan-" + user;
  if (name.size() > kMaxNameLength) name = name.substr(0, kMaxNameLength - 8) + os::sha256_hex(user).substr(0, 8);
  if (::getpwnam(name.c_str()) == nullptr) {
    INSPAN_TRY(pid, os::spawn({.argv = {"/usr/sbin/useradd", "--create-home", "--user-group", "--key", "HOME_MODE=0700",
                                        "--shell", "/bin/bash", "--comment", "inspan user", name},
                               .descriptors = {-1, -1, -1}}));
    const int code = os::wait_for(pid);
    if (::getpwnam(name.c_str()) == nullptr) {
      return fail(ErrorKind::failed, "the node cannot make the account {}: useradd exited with code {}", name, code);
    }
  }
  return account_of(*::getpwnam(name.c_str()));
}

// GKE mounts the driver in /usr/local/nvidia, which the loader's cache lacks and newer CUDA images no longer search.
void add_mounted_driver(std::map<std::string, std::string>& variables) {
  if (!os::exists("/usr/local/nvidia/lib64/libcuda.so.1")) return;
  for (const auto& [name, folder] :
       {std::pair("LD_LIBRARY_PATH", "/usr/local/nvidia/lib64"), {"PATH", "/usr/local/nvidia/bin"}}) {
    std::string& folders = variables[name];
    if (fmt::format(":{}:", folders).find(fmt::format(":{}:", folder)) == std::string::npos)
      folders += fmt::format("{}{}", folders.empty() ? "" : ":", folder);
  }
}

}  // namespace

Result<UnixAccount> account_for(const Job& job) {
  if (::geteuid() != 0 || job.in_pod) {
    if (!job.account.admin && !job.in_pod)
      return fail(ErrorKind::forbidden, "the node's agent is not root, so it has no account for {}", job.user);
    const passwd* own = ::getpwuid(::geteuid());
    return own == nullptr ? UnixAccount{"", ::geteuid(), ::getegid(), {}, "/", "/bin/sh"} : account_of(*own);
  }
  if (!job.account.unix_user) return own_account_of(job.user);
  const passwd* mapped = ::getpwnam(job.account.unix_user->c_str());
  if (mapped == nullptr) {
    return fail(ErrorKind::unfit, "the node has no account {}, which {} is mapped to", *job.account.unix_user,
                job.user);
  }
  if (mapped->pw_uid == 0 && !job.account.admin) {
    return fail(ErrorKind::forbidden, "{} is mapped to a root account, which only an administrator may be", job.user);
  }
  return account_of(*mapped);
}

std::vector<gid_t> groups_for(const UnixAccount& account, const Job& job) {
  int count = 64;
  std::vector<gid_t> groups(count);
  while (::getgrouplist(account.name.c_str(), account.gid, groups.data(), &count) < 0) groups.resize(count);
  groups.resize(count);
  for (const DeviceFile& file : job.limits.granted_files) {
    struct stat status{};
    if (::stat(file.path.c_str(), &status) == 0 && status.st_gid != 0) groups.push_back(status.st_gid);
  }
  return groups;
}

std::map<std::string, std::string> job_environment(std::map<std::string, std::string> base, const Job& job,
                                                   const JobPaths& job_paths) {
  if (job.gang) {
    for (const auto& [name, value] : session::launcher_variables(job_paths.rsh, job_paths.host_file))
      base[name] = value;
  }
  for (const auto& [name, value] : job.environment) base[name] = value;
  std::map<std::string, std::string> defaults = job.default_environment;
  std::erase_if(defaults, [&](const auto& each) { return !base.insert(each).second; });
  if (!defaults.empty()) base[kDefaultsVariable] = joined(os::environment_strings(defaults), kDefaultsSeparator);
  std::map<std::string, std::string> paths{{"WORKING_DIR", job_paths.working_dir},
                                           {"MPI_HOSTFILE", job_paths.host_file}};
  if (const auto repo = std::ranges::find(job.uploads, true, &Upload::is_repo); repo != job.uploads.end()) {
    const std::string& path = repo->path;
    std::string& whole = paths["REPO_DIR"] = path.starts_with('/') ? path : job_paths.working_dir + "/" + path;
    if (path.starts_with('~')) whole = base["HOME"] + path.substr(1);
    whole = os::parent_of(os::absolute(whole + "/."));
  }
  for (const auto& [name, value] : paths) base["DSTACK_" + name] = base["INSPAN_" + name] = value;
  if (job.in_pod) add_mounted_driver(base);
  base["PWD"] = job_paths.working_dir;
  if (!job_paths.share_folder.empty()) {
    std::string& preloaded = base["LD_PRELOAD"];
    preloaded =
        fmt::format("{}/{}{}{}", job_paths.share_folder, share::kLibraryName, preloaded.empty() ? "" : ":", preloaded);
  }
  return base;
}

bool add_deadline(std::map<std::string, std::string>& variables, const Job& job) {
  if (!job.max_duration) return false;
  const auto deadline = std::chrono::floor<std::chrono::seconds>(os::now() + *job.max_duration);
  variables["INSPAN_DEADLINE"] = std::to_string(deadline.time_since_epoch().count());
  return true;
}

Result<> require_free_space(const std::string& folder, std::optional<Bytes> needed, std::string_view field) {
  if (!needed) return {};
  INSPAN_TRY(room, os::free_space(folder));
  if (room >= *needed) return {};
  return fail(ErrorKind::unfit, "{} asks for {}, but {} has {} free on the node", field, to_text(*needed), folder,
              to_text(room));
}

void report_lost_outputs(ExitStatus& ending, std::vector<std::string>& notices, const Error& cause) {
  ending.outputs.reset();
  report_incomplete_outputs(ending, notices, "its outputs were not saved: " + cause.message);
}

void report_incomplete_outputs(ExitStatus& ending, std::vector<std::string>& notices, const std::string& what) {
  if (ending.kind != ExitKind::exited || ending.exit_code != 0) return notices.push_back(what);
  ending.kind = ExitKind::outputs_lost;
  ending.exit_code.reset();
  ending.detail = what;
}

int oom_score_adj(const Job& job, bool above_reservation) {
  // The kernel's score is a process's memory plus this many thousandths of the node's memory. With the reservation
  // subtracted, the score ranks a process by what it uses beyond its reservation. That would miss a job of many small
  // processes, so a job that is above its reservation as a whole gets the maximum.
  const std::int64_t reserved = job.limits.reserved_memory.value * 1000 / job.node_memory.value;
  return above_reservation ? 1000 : static_cast<int>(std::clamp<std::int64_t>(1000 - reserved, 1, 999));
}

void set_oom_score_adj(pid_t pid, int adjustment) {
  if (const auto file = os::open_file(fmt::format("/proc/{}/oom_score_adj", pid), O_WRONLY)) {
    std::ignore = os::write_all(file->get(), "oom_score_adj", std::to_string(adjustment));
  }
}

}  // namespace inspan::attempt
