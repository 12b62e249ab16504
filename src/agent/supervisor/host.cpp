#include "agent/supervisor/host.h"

#include <fcntl.h>
#include <grp.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "agent/attempt/processes.h"
#include "agent/attempt/surroundings.h"
#include "agent/cgroups/network.h"
#include "os/process.h"
#include "os/system.h"

namespace inspan::supervisor {
namespace {

Result<> write_public(const std::string& path, std::string_view bytes, mode_t mode) {
  INSPAN_TRY(file, os::open_file(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW));
  ::fchmod(file.get(), mode);
  return os::write_all(file.get(), path, bytes);
}

class HostRuntime final : public attempt::Runtime {
 public:
  HostRuntime(const attempt::Record& record, const attempt::Job& job) : record_(record), job_(job) {}

  Result<> prepare(const attempt::Preparation& preparation) override {
    INSPAN_TRY(account, attempt::account_for(job_));
    account_ = std::move(account);
    std::ranges::copy(attempt::gpu_groups(job_), std::back_inserter(account_.groups));
    INSPAN_TRY(folder, choose_folder(preparation.progress.notices));
    if (job_.is_environment) preparation.progress.folder = folder;
    INSPAN_CHECK(attempt::require_room(folder, job_.needs_disk, "disk"));
    INSPAN_CHECK(attempt::require_room("/dev/shm", job_.needs_shm, "shm_size"));

    // Beside the working folder, since the job's account may not be able to reach ours or our programs'.
    const std::string beside = fmt::format("{}.{}", job_.work_folder, job_.gang ? job_.gang->rank : 0);
    places_ = {folder, beside + ".hosts", beside + ".rsh", record_.share_folder};
    INSPAN_CHECK(write_public(places_.host_file, job_.host_file, 0644));
    if (job_.gang) {
      INSPAN_TRY(rsh, os::read_file(os::sibling_program("inspan-rsh")));
      INSPAN_CHECK(write_public(places_.rsh, rsh, 0755));
    }
    variables_ = os::assignments(attempt::job_environment(account_variables(), job_, places_));
    pointers_ = os::c_strings(variables_);
    INSPAN_CHECK(cgroups::create(group_, job_.enforcement, job_.limits));
    return cgroups::block_addresses(group_, job_.terms.blocked_addresses);
  }

  Result<> run_errand(inside::Errand errand, os::Fd socket) override {
    const pid_t supervisor = ::getpid();
    const Result<pid_t> child = fork_as_job();
    if (::getpid() == supervisor) return child.map([](pid_t /*unused*/) {});
    if (!child) ::_exit(1);
    inside::serve(errand, std::move(socket));
  }

  tl::expected<std::array<os::Fd, 2>, inside::StartFailure> start() override {
    return inside::start_job(job_.argv, [this] { return fork_as_job(); }).map([this](inside::Started started) {
      first_ = started.pid;
      return std::move(started.output);
    });
  }

  const cgroups::Group& group() const override { return group_; }
  int news_fd() const override { return -1; }

  attempt::Liveness check() override {
    int status = 0;
    pid_t pid = 0;
    while ((pid = ::waitpid(-1, &status, WNOHANG)) > 0) {
      if (pid == first_) status_ = status;
    }
    return {.status = status_, .any_left = pid == 0 || !cgroups::members(group_).empty()};
  }

  std::vector<pid_t> processes() const override {
    return attempt::with_members(attempt::descendants(::getpid()), group_);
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
    // The errand that read the outputs, so that its group can be removed.
    for (int tries = 0; check().any_left && tries < 300; ++tries) {
      kill();
      ::usleep(10'000);
    }
    for (const std::string* path : {&places_.host_file, &places_.rsh}) ::unlink(path->c_str());
  }

 private:
  bool changes_account() const { return account_.uid != ::geteuid(); }

  Result<> become_account() const {
    if (changes_account() && (::setgroups(account_.groups.size(), account_.groups.data()) != 0 ||
                              ::setgid(account_.gid) != 0 || ::setuid(account_.uid) != 0)) {
      return os::system_failure("become", account_.name);
    }
    return {};
  }

  // Asked as the account itself, since root is refused on NFS what its owner is allowed. Sets errno.
  bool can_enter(const std::string& folder) const {
    const auto tried = [&] { return ::access((folder + "/.").c_str(), X_OK) == 0; };
    if (!changes_account()) return tried();
    const pid_t child = ::fork();
    if (child == 0) ::_exit(become_account() && tried() ? 0 : errno);
    return child > 0 && (errno = os::wait_for(child)) == 0;
  }

  Result<std::string> choose_folder(std::vector<std::string>& notices) const {
    if (job_.required_folder) {
      if (job_.in_pod && !os::exists(*job_.required_folder)) INSPAN_CHECK(os::make_folder(*job_.required_folder));
      if (!can_enter(*job_.required_folder)) return os::system_failure("enter working_dir", *job_.required_folder);
      return *job_.required_folder;
    }
    // Uploads must not land among the caller's own files.
    const bool prefers_callers = job_.preferred_folder && job_.uploads.empty();
    if (prefers_callers && can_enter(*job_.preferred_folder)) return *job_.preferred_folder;
    const bool refused = errno == EACCES;

    // A gang's jobs have the same path where they can, as mpirun expects; not where two agents share a machine.
    std::string folder = job_.work_folder;
    if (job_.gang && ::mkdir(folder.c_str(), 0700) != 0) folder += fmt::format(".{}", job_.gang->rank);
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

  Result<pid_t> fork_as_job() {
    INSPAN_TRY(pid, cgroups::fork_into(group_));
    if (pid != 0) return pid;
    attempt::set_oom_rank(::getpid(), attempt::oom_rank(job_, false));
    // RDMA pins its buffers. An agent that may not raise the limit passes on its own.
    const rlimit unlimited{RLIM_INFINITY, RLIM_INFINITY};
    if (job_.gang) ::setrlimit(RLIMIT_MEMLOCK, &unlimited);
    INSPAN_CHECK(become_account());
    ::umask(job_.umask & 0777);
    if (::chdir(places_.working_dir.c_str()) != 0) return os::system_failure("enter", places_.working_dir);
    environ = pointers_.data();
    return 0;
  }

  const attempt::Record& record_;
  const cgroups::Group& group_ = record_.group;
  const attempt::Job& job_;
  attempt::UnixAccount account_;
  attempt::Places places_;
  std::vector<std::string> variables_;
  std::vector<char*> pointers_;
  pid_t first_ = 0;
  std::optional<int> status_;
};

}  // namespace

std::unique_ptr<attempt::Runtime> make_host_runtime(const attempt::Record& record, const attempt::Job& job) {
  return std::make_unique<HostRuntime>(record, job);
}

}  // namespace inspan::supervisor
