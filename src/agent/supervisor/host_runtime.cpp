#include "agent/supervisor/host_runtime.h"

#include <fcntl.h>
#include <grp.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <functional>
#include <thread>

#include "agent/attempt/job_environment.h"
#include "agent/attempt/processes.h"
#include "agent/cgroups/network.h"
#include "agent/cgroups/pids.h"
#include "agent/supervisor/inherited_variables.h"
#include "agent/supervisor/namespaces.h"
#include "agent/supervisor/steady_folder.h"
#include "agent/supervisor/temp_folder.h"
#include "base/os/process.h"
#include "base/os/system.h"
#include "protocol/session/sockets.h"

namespace inspan::supervisor {
namespace {

constexpr const char* kMpsVariable = "CUDA_MPS_PIPE_DIRECTORY";

Result<> write_public(const std::string& path, std::string_view bytes, mode_t mode) {
  INSPAN_TRY(file, os::open_file(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW));
  ::fchmod(file.get(), mode);
  return os::write_all(file.get(), path, bytes);
}

// Returns paths beside the working folder, since the job's account may be unable to reach the agent's folder or
// programs.
attempt::JobPaths job_paths_of(const attempt::Record& record, int rank) {
  const std::string beside = fmt::format("{}.{}", record.work_folder, rank);
  return {"", beside + ".hosts", beside + ".rsh", record.share_folder};
}

bool is_in_shm(const std::string& path) {
  return (path + "/").starts_with("/dev/shm/");
}

// Returns the size of the job's /dev/shm. That is all of the job's memory, or more if `shm_size` asks for more, up to
// the machine's memory.
Bytes shm_size_of(const attempt::Job& job) {
  const Bytes whole = job.limits.memory_limit.value_or(job.node_memory);
  if (job.needs_shm <= whole) return whole;
  return std::max(whole, std::min(*job.needs_shm, Bytes{::sysconf(_SC_PHYS_PAGES)} * ::sysconf(_SC_PAGESIZE)));
}

// Fails if the job's pod can reach a blocked address. A pod may not filter its own traffic, so its cluster must do
// that. A network policy can take a moment to reach a new pod, so the check allows a few seconds.
Result<> require_unreachable(const std::vector<std::string>& addresses) {
  using namespace std::chrono_literals;
  constexpr int kMetadataPort = 80;
  const auto deadline = os::Steady::now() + 3s;
  for (const std::string& address : addresses) {
    for (; session::connect_to(address, kMetadataPort, 150ms); std::this_thread::sleep_for(500ms)) {
      if (os::Steady::now() < deadline) continue;
      return fail(ErrorKind::forbidden,
                  "its pod can reach {}, where a cloud serves credentials; an administrator must block that with a "
                  "network policy, or take it out of the server's nodes.blocked_addresses",
                  address);
    }
  }
  return {};
}

// The runtime whose job is a child of the supervisor, in the job's cgroup and under the job's account.
class HostRuntime final : public attempt::Runtime {
 public:
  HostRuntime(const attempt::Record& record, const attempt::Job& job) : record_(record), job_(job) {}

  Result<> prepare(const attempt::PrepareContext& context) override {
    INSPAN_TRY(account, attempt::account_for(job_));
    account_ = std::move(account);
    if (changes_account()) account_.groups = attempt::groups_for(account_, job_);
    std::vector<std::string>& notices = context.progress.notices;
    attempt::Job adjusted = job_;
    if (!job_.in_pod) isolate(adjusted, notices);
    INSPAN_CHECK(as_account([&] { drop_invalid_variables(adjusted, notices); }));
    INSPAN_TRY(folder, choose_folder(notices));
    context.progress.folder = folder;
    INSPAN_CHECK(attempt::require_free_space(folder, job_.needs_disk, "disk"));
    INSPAN_CHECK(attempt::require_free_space("/dev/shm", job_.needs_shm, "shm_size"));

    job_paths_ = job_paths_of(record_, rank());
    job_paths_.working_dir = folder;
    INSPAN_CHECK(write_public(job_paths_.host_file, job_.host_file, 0644));
    if (job_.gang) {
      INSPAN_TRY(rsh, os::read_file(os::sibling_program("inspan-rsh")));
      INSPAN_CHECK(write_public(job_paths_.rsh, rsh, 0755));
    }
    environment_ = attempt::job_environment(account_variables(), adjusted, job_paths_);
    if (!job_.enforcement.processes && !job_.in_pod) account_process_limit_ = cgroups::machine_process_budget();
    INSPAN_CHECK(cgroups::create(group_, job_.enforcement, job_.limits));
    const std::vector<std::string>& blocked = job_.terms.blocked_addresses;
    return job_.in_pod ? require_unreachable(blocked) : cgroups::block_addresses(group_, blocked);
  }

  Result<> start_helper(job_process::JobHelper helper, os::Fd socket) override {
    const pid_t supervisor = ::getpid();
    const Result<pid_t> child = fork_as_job();
    if (::getpid() == supervisor) return child.map([](pid_t /*unused*/) {});
    if (!child) ::_exit(1);
    job_process::run_helper(helper, std::move(socket));
  }

  tl::expected<std::array<os::Fd, 2>, job_process::StartFailure> start() override {
    attempt::add_deadline(environment_, job_);
    return job_process::start_job(job_.argv, [this] { return fork_as_job(); })
        .map([this](job_process::StartedJob started) {
          main_pid_ = started.pid;
          return std::move(started.output);
        });
  }

  const cgroups::Group& group() const override { return group_; }
  int poll_fd() const override { return -1; }

  attempt::RuntimeStatus check() override {
    if (!wait_status_) namespaces_.follow_node_mounts();
    int status = 0;
    pid_t pid = 0;
    while ((pid = ::waitpid(-1, &status, WNOHANG)) > 0) {
      if (pid == main_pid_) wait_status_ = status;
    }
    return {.status = wait_status_, .any_left = pid == 0 || !cgroups::members(group_).empty()};
  }

  std::vector<pid_t> processes() const override {
    return attempt::with_cgroup_members(attempt::descendants(::getpid()), group_);
  }

  void signal(pid_t pid, int number) override { ::kill(pid, number); }

  void kill() override {
    cgroups::kill_members(group_);
    for (const pid_t pid : processes()) ::kill(pid, SIGKILL);
  }

  std::optional<Bytes> largest_process() const override {
    rusage children{};
    ::getrusage(RUSAGE_CHILDREN, &children);
    return kKilobyte * children.ru_maxrss;
  }

  void clean_up() override {
    // The helper that read the outputs must be gone before the cgroup can be removed.
    for (int tries = 0; check().any_left && tries < 300; ++tries) {
      kill();
      ::usleep(10'000);
    }
    remove_host_files(record_, rank());
    temp_folder_.clear();
    namespaces_.free_memory();
  }

 private:
  int rank() const { return job_.gang ? job_.gang->rank : 0; }
  bool changes_account() const { return account_.uid != ::geteuid(); }

  Result<> become_account() const {
    if (changes_account() && (::setgroups(account_.groups.size(), account_.groups.data()) != 0 ||
                              ::setgid(account_.gid) != 0 || ::setuid(account_.uid) != 0)) {
      return os::system_failure("become", account_.name);
    }
    return {};
  }

  // Runs `action` with the account's rights, since NFS refuses root what it allows a file's owner. Only the effective
  // ids change, so the account's processes cannot signal the supervisor meanwhile. `action` must not call access(),
  // which goes by the real ids.
  Result<> as_account(const std::function<void()>& action) const {
    if (!changes_account()) {
      action();
      return {};
    }
    const gid_t own_gid = ::getegid();
    std::vector<gid_t> own_groups(std::max(::getgroups(0, nullptr), 0));
    const bool has_changed = ::getgroups(static_cast<int>(own_groups.size()), own_groups.data()) >= 0 &&
                             ::setgroups(account_.groups.size(), account_.groups.data()) == 0 &&
                             ::setegid(account_.gid) == 0 && ::seteuid(account_.uid) == 0;
    if (has_changed) action();
    const bool is_back =
        ::seteuid(0) == 0 && ::setegid(own_gid) == 0 && ::setgroups(own_groups.size(), own_groups.data()) == 0;
    return has_changed && is_back ? Result<>() : os::system_failure("become", account_.name);
  }

  // Returns whether the job's account can enter the folder, and sets errno to the reason if it cannot.
  bool can_enter(const std::string& folder) const {
    int code = EPERM;
    std::ignore = as_account([&] {
      struct stat status{};
      code = ::stat((folder + "/.").c_str(), &status) == 0 ? 0 : errno;
    });
    errno = code;
    return code == 0;
  }

  // Returns whether an NVIDIA MPS daemon runs outside the job. CUDA uses any such daemon that it finds, and talks to it
  // through /dev/shm.
  bool has_outside_mps() const {
    if (record_.devices.empty()) return false;
    const auto named = job_.environment.find(kMpsVariable);
    const std::string control = (named == job_.environment.end() ? "/tmp/nvidia-mps" : named->second) + "/control";
    struct stat status{};
    return ::stat(control.c_str(), &status) == 0 && (status.st_uid == 0 || status.st_uid == account_.uid);
  }

  // Gives the job its own TMPDIR and /dev/shm, as far as the node allows.
  void isolate(attempt::Job& job, std::vector<std::string>& notices) {
    const bool uses_outside_mps = has_outside_mps();
    const std::array folders{job_.required_folder.value_or(job_.preferred_folder.value_or("")), job_.work_folder,
                             job_.blob_folder, record_.temp_folder};
    if (uses_outside_mps || std::ranges::any_of(folders, is_in_shm)) {
      notices.push_back(fmt::format("the job has the node's /dev/shm and not one of its own, since {}",
                                    uses_outside_mps ? "the node runs MPS" : "a folder that it needs is there"));
    } else {
      namespaces_.enter(shm_size_of(job_));
    }
    // An agent of an earlier release names no temporary folder.
    if (record_.temp_folder.empty()) return;
    if (const Result<> made = temp_folder_.make(record_, account_); !made)
      return notices.push_back("the job has no TMPDIR of its own: " + made.error().message);
    job.default_environment["TMPDIR"] = temp_folder_.path();
    // Other jobs would find a daemon that this job started in the usual place, and could not use it.
    if (!record_.devices.empty() && !uses_outside_mps) job.default_environment[kMpsVariable] = temp_folder_.path();
  }

  // Returns the folder that the job starts in: its `working_dir`, else the caller's folder, else a new working folder.
  Result<std::string> choose_folder(std::vector<std::string>& notices) const {
    if (job_.required_folder) {
      if (job_.in_pod && !os::exists(*job_.required_folder)) INSPAN_CHECK(os::make_folder(*job_.required_folder));
      if (can_enter(*job_.required_folder)) return *job_.required_folder;
      // Nodes differ in what they have mounted, so another node may have the folder.
      Error error = os::system_failure("enter working_dir", *job_.required_folder).value();
      if (error.kind != ErrorKind::forbidden) error.kind = ErrorKind::unfit;
      return fail(error);
    }
    // Uploads must not land among the caller's own files.
    const bool prefers_callers = job_.preferred_folder && job_.uploads.empty();
    if (prefers_callers && can_enter(*job_.preferred_folder)) return *job_.preferred_folder;
    const bool refused = errno == EACCES;

    // A gang's jobs have the same path on every node, as mpirun expects. That is impossible where two agents share a
    // machine.
    const std::optional<std::string> steady = make_steady_folder(job_);
    std::string folder = steady.value_or(job_.work_folder);
    if (!steady && job_.gang && ::mkdir(folder.c_str(), 0700) != 0) folder += fmt::format(".{}", job_.gang->rank);
    if (job_.keeps_folder) {
      INSPAN_CHECK(os::make_folder(folder));
      if (::chmod(folder.c_str(), 0711) != 0) return os::system_failure("open up", folder);
      folder = job_.kept_folder();
    }
    INSPAN_CHECK(os::make_folder(folder));
    if (::chmod(folder.c_str(), 0700) != 0) return os::system_failure("close up", folder);
    if (changes_account() && ::lchown(folder.c_str(), account_.uid, account_.gid) != 0)
      return os::system_failure("give away", folder);
    if (prefers_callers) {
      notices.push_back(
          fmt::format("{} {}, so the job starts in {}",
                      refused ? "the account " + account_.name + " cannot enter" : "the node does not have",
                      *job_.preferred_folder, folder));
      if (job_.terms.takes_folder)
        notices.emplace_back("when the job has ended, `inspan cp` fetches what it left there");
    }
    return folder;
  }

  std::map<std::string, std::string> account_variables() const {
    return {{"PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"},
            {"HOME", account_.home},
            {"USER", account_.name},
            {"LOGNAME", account_.name},
            {"SHELL", account_.shell}};
  }

  // Forks a child into the job's cgroup, and gives it the job's limits, account, folder and environment. Returns 0 in
  // the child, as fork() does.
  Result<pid_t> fork_as_job() {
    variables_ = os::environment_strings(environment_);
    pointers_ = os::c_strings(variables_);
    INSPAN_TRY(pid, cgroups::fork_into(group_));
    if (pid != 0) return pid;
    attempt::set_oom_score_adj(::getpid(), attempt::oom_score_adj(job_, false));
    // RDMA pins its buffers in memory. An agent that may not raise the limit passes on its own.
    const rlimit unlimited{RLIM_INFINITY, RLIM_INFINITY};
    if (job_.gang) ::setrlimit(RLIMIT_MEMLOCK, &unlimited);
    // RLIMIT_NPROC counts all of the account's processes together, but it still leaves some for the agent and for
    // others.
    if (account_process_limit_) {
      const auto most = static_cast<rlim_t>(*account_process_limit_);
      if (rlimit limit{}; ::getrlimit(RLIMIT_NPROC, &limit) == 0 && most < limit.rlim_cur) {
        limit = {most, most};
        ::setrlimit(RLIMIT_NPROC, &limit);
      }
    }
    INSPAN_CHECK(become_account());
    ::umask(job_.umask & 0777);
    if (::chdir(job_paths_.working_dir.c_str()) != 0) return os::system_failure("enter", job_paths_.working_dir);
    environ = pointers_.data();
    return 0;
  }

  const attempt::Record& record_;
  const cgroups::Group& group_ = record_.group;
  const attempt::Job& job_;
  attempt::UnixAccount account_;
  attempt::JobPaths job_paths_;
  Namespaces namespaces_;
  TempFolder temp_folder_;
  std::optional<int> account_process_limit_;  // Set where no cgroup counts the job's processes.
  std::map<std::string, std::string> environment_;
  std::vector<std::string> variables_;
  std::vector<char*> pointers_;
  pid_t main_pid_ = 0;
  std::optional<int> wait_status_;
};

}  // namespace

std::unique_ptr<attempt::Runtime> make_host_runtime(const attempt::Record& record, const attempt::Job& job) {
  return std::make_unique<HostRuntime>(record, job);
}

void remove_host_files(const attempt::Record& record, int rank) {
  if (record.work_folder.empty()) return;
  const attempt::JobPaths job_paths = job_paths_of(record, rank);
  for (const std::string* path : {&job_paths.host_file, &job_paths.rsh}) ::unlink(path->c_str());
}

}  // namespace inspan::supervisor
