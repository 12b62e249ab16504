// The runtime (attempt/runtime.h) for a job in a container, from the pull of its image to the container's removal. The
// container's first process is inspan-init (init/main.cpp), which starts the job when `start` orders it to.
#include <sys/wait.h>

#include <csignal>

#include "agent/container/carried_files.h"
#include "agent/container/confine.h"
#include "agent/container/container.h"
#include "agent/container/init_link.h"
#include "agent/container/layout.h"
#include "agent/container/set_up.h"
#include "base/os/system.h"

namespace inspan::container {
namespace {

using namespace std::chrono_literals;

bool mentions(const Error& error, std::string_view words) {
  return error.message.find(words) != std::string::npos;
}

Error explain(const Error& error) {
  if (error.kind == ErrorKind::unavailable || error.kind == ErrorKind::no_space) return error;
  std::string_view hint;
  if (mentions(error, "could not select device driver")) hint = "; install the NVIDIA Container Toolkit on the node";
  // Podman always finds GPUs through CDI, and Docker tries that first since version 29.
  if (mentions(error, "CDI") || mentions(error, "nvidia.com/gpu")) {
    hint =
        "; the node's CDI spec is missing or out of date: install the NVIDIA Container Toolkit there, and run "
        "nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml";
  }
  return {ErrorKind::unfit, fmt::format("the container did not start: {}{}", error.message, hint)};
}

class ContainerRuntime final : public attempt::Runtime {
 public:
  ContainerRuntime(const attempt::Folder& folder, const attempt::Record& record, const attempt::Job& job)
      : folder_(folder), record_(record), job_(job), socket_(record.engine.value_or("")) {}

  Result<> prepare(const attempt::PrepareContext& context) override {
    if (socket_.empty())
      return fail(ErrorKind::unavailable, "the node has no container engine; install Docker or Podman there");
    std::vector<std::string>& notices = context.progress.notices;
    const std::string attempts = os::parent_of(os::absolute(folder_.path));
    const std::string state_folder = os::parent_of(attempts) + "/engine";
    INSPAN_TRY(engine, engine_facts(socket_, state_folder, attempts));
    engine_ = engine;
    // The disk is checked before the pull, which could only make a shortage worse, and again after it.
    INSPAN_CHECK(require_disk());
    INSPAN_TRY(image, get_image(socket_, *job_.container, state_folder, context));
    INSPAN_CHECK(require_disk());
    INSPAN_TRY(layout, make_layout(folder_, record_, job_, engine, image, notices));
    layout_ = std::move(layout);
    carried_ = CarriedFiles(record_, job_, layout_);
    if (job_.is_environment) context.progress.folder = layout_.probe.working_dir;
    if (context.stop_requested()) return fail(ErrorKind::failed, "stopped before its container started");

    INSPAN_TRY(findings, create_with_fallbacks(notices));
    INSPAN_CHECK(require_own_gpus(findings.gpu_minors, job_, engine.is_podman));
    carried_.move_in(link_, layout_);
    environment_ = environment_of(layout_, job_, image, findings);
    INSPAN_CHECK(link_.send({.environment = environment_}));
    return set_up(link_, *job_.container, context);
  }

  Result<> start_helper(job_process::JobHelper helper, os::Fd socket) override {
    const bool for_files = helper == job_process::JobHelper::files;
    // Once told to end, inspan-init exits with the job's last process, whether or not the supervisor has seen that yet.
    if (for_files && (link_.has_ended() || link_.told_to_end())) INSPAN_CHECK(restart_container());
    return link_.send({.action = for_files ? init::Action::serve_files : init::Action::serve_session}, socket);
  }

  tl::expected<std::array<os::Fd, 2>, job_process::StartFailure> start() override {
    carried_.drop_unused(link_);
    may_succeed_ = true;
    // If the container has gone, the start that follows reports it.
    if (attempt::add_deadline(environment_, job_)) std::ignore = link_.send({.environment = environment_});
    return link_.start({layout_.argv});
  }

  const cgroups::Group& group() const override { return group_; }
  int poll_fd() const override { return final_status_ ? -1 : link_.poll_fd(); }

  attempt::RuntimeStatus check() override {
    while (::waitpid(-1, nullptr, WNOHANG) > 0) {
    }
    if (final_status_) return *final_status_;
    const bool gone = link_.has_ended();
    link_.read_reports();
    attempt::RuntimeStatus state{.status = link_.status()};
    state.any_left = !gone && (!state.status || !link_.processes().empty());
    if (link_.told_to_end()) state.interruption = "its container was stopped from outside, as when the engine restarts";
    if (!gone) return state;

    if (!killed_at_ && state.status != 0) state.out_of_memory = ran_out_of_memory();
    if (!state.status && !killed_at_ && !state.out_of_memory && !state.interruption) {
      state.interruption = "its container was killed from outside";
    }
    state.status = state.status.value_or(SIGKILL);
    return *(final_status_ = state);
  }

  std::vector<pid_t> processes() const override { return link_.processes(); }

  void signal(pid_t pid, int number) override {
    may_succeed_ = false;
    link_.signal(pid, number);
  }

  // inspan-init is spared, so that the outputs can be read, unless it fails to kill the job within five seconds.
  void kill() override {
    if (!killed_at_) killed_at_ = os::Steady::now();
    if (!link_.send({.action = init::Action::kill_all}) || os::Steady::now() - *killed_at_ > 5s) link_.hang_up();
  }

  std::optional<Bytes> largest_process() const override { return link_.largest_process(); }

  // If the engine is down, the dead container stays, and `engine_facts` removes it later.
  void clean_up() override {
    if (created_ && !has_succeeded()) carried_.take_out(link_);
    std::ignore = remove();
    carried_.tidy();
  }

 private:
  Result<boost::json::value> call_container(std::string method, std::string_view action,
                                            Duration timeout = 2min) const {
    return call(socket_, {.method = std::move(method),
                          .path = fmt::format("containers/{}/{}", record_.container, action),
                          .timeout = timeout});
  }

  // Returns whether the job has ended well of its own accord. In a gang, a peer's failure can still restart it.
  bool has_succeeded() const { return link_.status() == 0 && may_succeed_ && !link_.told_to_end() && !job_.gang; }

  Result<> require_disk() const {
    if (engine_.containerd_root)
      INSPAN_CHECK(attempt::require_free_space(*engine_.containerd_root, job_.needs_disk, "disk"));
    return attempt::require_free_space(engine_.root, job_.needs_disk, "disk");
  }

  Result<> remove() {
    link_.hang_up();
    if (!std::exchange(created_, false)) return {};
    return remove_container(socket_, record_.container);
  }

  // Creates the container, and tries again if the engine may not raise the limit on locked memory or the job may not
  // create its working folder. Neither can be known without trying.
  Result<init::Findings> create_with_fallbacks(std::vector<std::string>& notices) {
    Result<init::Findings> findings = create(notices);
    if (!findings && layout_.spec.unlimited_locked_memory &&
        (mentions(findings.error(), "rlimit") || mentions(findings.error(), "RLIMIT"))) {
      layout_.spec.unlimited_locked_memory = false;
      notices.emplace_back(
          "locked memory is limited, since the container engine may not raise the limit; RDMA may fail");
      findings = create(notices);
    }
    if (findings && findings->lacks_working_dir && mount_working_dir(layout_, job_)) findings = create(notices);
    if (findings && findings->lacks_working_dir) {
      return fail(ErrorKind::forbidden, "the job's account may not create working_dir {}", layout_.probe.working_dir);
    }
    return findings;
  }

  Result<init::Findings> create(std::vector<std::string>& notices) {
    INSPAN_CHECK(remove());
    created_ = true;
    INSPAN_CHECK(
        call(socket_, (engine_.is_podman ? podman_create_call : docker_create_call)(layout_.spec)).map_error(explain));
    return start_container(notices);
  }

  Result<init::Findings> start_container(std::vector<std::string>& notices) {
    const auto start = [&] {
      return call_container("POST", "start").map([](const auto& /*unused*/) {}).map_error(explain);
    };
    const auto is_running = [&] { return flag_at(call_container("GET", "json").value_or(nullptr), "/State/Running"); };
    INSPAN_TRY(link, InitLink::open(layout_.shared_folder, start, is_running));
    link_ = std::move(link);
    INSPAN_TRY(details, call_container("GET", "json"));
    INSPAN_TRY(group, confine(link_.pid(), details, job_, notices));
    group_ = std::move(group);

    INSPAN_TRY(findings, link_.probe(layout_.probe));
    findings.volumes.resize(layout_.volumes.size());
    for (std::size_t i = 0; i < layout_.volumes.size(); ++i) {
      const CheckedVolume& checked = layout_.volumes[i];
      if (checked.identity.empty() || checked.identity == findings.volumes[i]) continue;
      link_.hang_up();
      return fail(ErrorKind::forbidden, "the volume {} was replaced while it was being mounted",
                  checked.volume.instance_path);
    }
    return findings;
  }

  // Starts the ended container again, so that a file helper can read the job's outputs.
  Result<> restart_container() {
    check();  // The final status is settled before the engine forgets it.
    INSPAN_CHECK(call_container("POST", "wait", 30s));
    std::vector<std::string> said_before;
    INSPAN_CHECK(start_container(said_before));
    return link_.send({.environment = environment_});
  }

  // Returns whether the OOM killer ended the container. Its cgroup disappears with it, so often only the engine can
  // tell. This is the one wait in `check`, and a short one.
  bool ran_out_of_memory() const {
    if (cgroups::usage(group_).oom_kills > 0) return true;
    return call_container("POST", "wait", 5s) &&
           flag_at(call_container("GET", "json", 5s).value_or(nullptr), "/State/OOMKilled");
  }

  const attempt::Folder& folder_;
  const attempt::Record& record_;
  const attempt::Job& job_;
  std::string socket_;
  EngineFacts engine_;
  Layout layout_;
  std::map<std::string, std::string> environment_;
  CarriedFiles carried_;
  bool created_ = false;
  bool may_succeed_ = false;  // The job has started, and has been sent no signal.
  InitLink link_;
  cgroups::Group group_;
  std::optional<os::Steady::time_point> killed_at_;
  std::optional<attempt::RuntimeStatus> final_status_;  // Set once the container has ended.
};

}  // namespace

std::unique_ptr<attempt::Runtime> make_container_runtime(const attempt::Folder& folder, const attempt::Record& record,
                                                         const attempt::Job& job) {
  return std::make_unique<ContainerRuntime>(folder, record, job);
}

}  // namespace inspan::container
