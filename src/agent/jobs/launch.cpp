#include "agent/jobs/launch.h"

#include <sys/stat.h>

#include <algorithm>

#include "agent/jobs/caller_environment.h"
#include "agent/jobs/job_limits.h"
#include "agent/jobs/job_script.h"
#include "agent/jobs/pool_sizes.h"
#include "agent/jobs/visible_gpus.h"
#include "agent/node/imex.h"
#include "agent/shares/folder.h"
#include "base/os/digest.h"
#include "base/os/file.h"
#include "base/os/system.h"
#include "base/text/text.h"
#include "protocol/session/sockets.h"

namespace inspan::agent {
namespace {

using Environment = std::map<std::string, std::string>;

std::vector<std::string> argv_of(RunSpec spec) {
  if (spec.dev) {
    spec.commands.emplace_back(R"(echo "$INSPAN_RUN_NAME is ready")");
    spec.commands.emplace_back("while :; do sleep 86400; done");
  }
  if (!spec.argv.empty()) return spec.argv;
  if (spec.entrypoint || spec.commands.empty()) return spec.commands;
  // Every image has sh, but not every image has bash.
  const bool has_bash = spec.in_container() ? !spec.image && !spec.docker : os::exists("/bin/bash");
  std::string shell = spec.shell.value_or(has_bash ? "bash" : "sh");
  if (!shell.starts_with('/')) shell = "/bin/" + shell;
  return shell_argv(shell, spec.commands, spec.stop_signal);
}

std::string job_id(const api::Assignment& assignment, const HostInfo& host) {
  return fmt::format("{}-{}", host.cluster, to_text(assignment.key));
}

// Returns the path of a host job's TMPDIR. The path is short, since a Unix socket's path has at most 107 bytes and Ray
// adds 68. It is the same for all the jobs of a gang, since Ray's workers use their head's path. Nobody who lacks the
// attempt's secret can predict it.
std::string temp_folder_of(const api::Assignment& assignment) {
  static const std::string parent = [] {
    constexpr std::size_t kMaxLength = 16;
    const std::string given = os::variable("TMPDIR").value_or("");
    struct stat status{};
    const bool is_for_all = ::stat(given.c_str(), &status) == 0 && (status.st_mode & 01777) == 01777;
    return given.starts_with('/') && given.size() <= kMaxLength && is_for_all ? given : "/tmp";
  }();
  return fmt::format("{}/inspan-{}", parent, os::hmac_hex(assignment.peer_secret, "TMPDIR").substr(0, 10));
}

void set_outputs(const api::Assignment& assignment, attempt::Job& job) {
  const RunSpec& spec = assignment.spec;
  job.outputs = spec.outputs;
  // As a rule only the first job of a gang writes the results.
  job.optional_outputs = assignment.key.job == 0 ? spec.optional_outputs : spec.outputs;
  if (assignment.key.number > 1 || spec.nodes > 1) job.own_since = assignment.submitted_at;
  job.terms.takes_folder &= spec.outputs.empty() && job.uploads.empty() && !spec.service && !spec.dev;
}

// Fills in the job's variables. None of them comes from the agent's own environment.
void set_environment(const api::Assignment& assignment, const HostInfo& host, attempt::Job& job) {
  Environment& variables = job.environment;
  variables["PYTHONUNBUFFERED"] = "1";  // Otherwise a log would show nothing until the job ended.
  if (const auto& caller = assignment.secret.caller) {
    // In a pod these are the image's variables, which are all valid there.
    const Environment passed =
        host.pod_image ? caller->environment : inheritable_variables(caller->environment, job.notices);
    for (const auto& [name, value] : passed) {
      variables[name] = value;
      if (!host.pod_image && !assignment.secret.env.contains(name)) job.inherited.push_back(name);
    }
  }
  // These variables describe the caller's account, which need not be the job's.
  const std::optional<std::string>& mapped = assignment.origin.account.unix_user;
  const bool same_account =
      mapped && (variables.contains("USER") ? variables["USER"] == *mapped : assignment.origin.account.admin);
  for (const char* name : {"HOME", "USER", "LOGNAME", "XDG_RUNTIME_DIR"}) {
    if (!same_account && !host.pod_image) variables.erase(name);
  }
  const std::string& master = assignment.peers.front().address;
  variables["MASTER_ADDR"] = master;
  variables["MASTER_PORT"] = std::to_string(assignment.master_port);
  for (const auto& [name, value] : assignment.secret.env) variables[name] = value;

  std::vector<std::string> addresses;
  std::vector<std::string> peer_endpoints;
  int all_gpus = 0;
  for (const api::Peer& peer : assignment.peers) {
    addresses.push_back(peer.address);
    peer_endpoints.push_back(fmt::format("{}:{}", peer.address, peer.port));
    job.host_file += peer.gpus == 0 ? peer.address + "\n" : fmt::format("{} slots={}\n", peer.address, peer.gpus);
    all_gpus += peer.gpus;
  }
  if (assignment.peers.size() > 1) {
    job.gang = {assignment.peers, assignment.key.job, assignment.peer_secret};
    variables["INSPAN_PEERS"] = joined(peer_endpoints, "\n");
    variables["INSPAN_PEER_SECRET"] = assignment.peer_secret;
  }
  if (const auto& service = assignment.spec.service) {
    job.service_port = service->port.value_or(assignment.master_port);
    const std::string port = std::to_string(*job.service_port);
    variables["INSPAN_PORT"] = port;
    if (!service->port || !assignment.secret.env.contains("PORT")) variables["PORT"] = port;
    if (!service->port && !assignment.secret.env.contains("MASTER_PORT")) variables.erase("MASTER_PORT");
  } else if (assignment.origin.parent) {
    variables["INSPAN_ARRAY_INDEX"] = std::to_string(assignment.origin.element);
  }

  const Environment ours{{"MASTER_NODE_IP", master},
                         {"NODES_IPS", joined(addresses, "\n")},
                         {"RUN_NAME", assignment.run},
                         {"RUN_ID", fmt::format("{}-{}", host.cluster, assignment.key.run)},
                         {"JOB_ID", job_id(assignment, host)},
                         {"ATTEMPT", std::to_string(assignment.key.number)},
                         {"NODES_NUM", std::to_string(assignment.peers.size())},
                         {"NODE_RANK", std::to_string(assignment.key.job)},
                         {"GPUS_PER_NODE", std::to_string(assignment.grant.devices.size())},
                         {"GPUS_NUM", std::to_string(all_gpus)}};
  for (const auto& [name, value] : ours) variables["DSTACK_" + name] = variables["INSPAN_" + name] = value;
  variables["INSPAN_CPUS"] = std::to_string(whole_cpus(assignment.grant.cpus));
  variables["INSPAN_MEMORY_BYTES"] = std::to_string(assignment.grant.memory.value);
  job.default_environment = pool_size_variables(assignment);
}

// Keeps a dev environment's uploads from overwriting what its user has made of them since an earlier start.
void spare_earlier_work(const RunSpec& spec, std::vector<Upload>& uploads) {
  for (Upload& upload : uploads) {
    const auto is_in = [&](const std::string& folder) { return upload.path.starts_with(folder); };
    const bool lasts = !spec.in_container() || !(is_in("/") || is_in("~")) ||
                       is_in(spec.working_dir.value_or("/work")) ||
                       std::ranges::any_of(spec.volumes, is_in, &Volume::path);
    upload.skip_if_exists |= lasts;
  }
}

// Fails if a host replica's port is in use, since the proxy would take whatever listens there for the replica.
Result<> require_free_port(const api::Assignment& assignment) {
  if (!assignment.spec.service || assignment.image) return {};
  const int port = assignment.spec.service->port.value_or(assignment.master_port);
  for (const char* address : {"127.0.0.1", "::1"}) {
    if (session::connect_to(address, port, std::chrono::milliseconds(100)))
      return fail(ErrorKind::failed, "another program on the node listens on port {}; write 'port: auto'", port);
  }
  return {};
}

}  // namespace

Result<attempt::Launch> make_pod_launch(const api::Assignment& assignment, const HostInfo& host,
                                        const std::string& folder) {
  INSPAN_CHECK(limits_of(assignment.grant, host.hardware));
  attempt::Record record{.devices = assignment.grant.devices,
                         .project = assignment.project,
                         .run = assignment.run,
                         .pod = assignment.origin.pod};
  if (!shares::shares_in(record.devices).empty())
    record.share_folder = shares::folder_name(fmt::format("{}/shares/{}", folder, to_text(assignment.key)));
  return attempt::Launch{std::move(record)};
}

api::Assignment as_host_job_in_pod(api::Assignment assignment, const api::CallerContext& image) {
  assignment.image.reset();
  assignment.secret.caller = image;
  return assignment;
}

Result<attempt::Launch> make_launch(const api::Assignment& assignment, const HostInfo& host,
                                    const std::string& work_root, std::string blob_folder,
                                    const std::vector<GpuCondition>& conditions) {
  if (assignment.refusal) return fail(ErrorKind::failed, "{}", *assignment.refusal);
  if (assignment.image && !host.engine) return fail(ErrorKind::failed, "its container engine no longer answers");
  const RunSpec& spec = assignment.spec;
  const Grant& grant = assignment.grant;
  const Enforcement& enforced = host.hardware.enforcement;
  INSPAN_CHECK(require_free_port(assignment));
  INSPAN_TRY(limits, limits_of(grant, host.hardware));
  const auto work_folder_of = [&](int number) {
    return fmt::format("{}/{}-{}-{}", work_root, host.cluster, assignment.key.run, number);
  };
  attempt::Job job{.argv = argv_of(spec),
                   .user = assignment.user,
                   .account = assignment.origin.account,
                   .required_folder = spec.working_dir,
                   .work_folder = work_folder_of(assignment.key.number),
                   .uploads = assignment.origin.uploads,
                   .blob_folder = std::move(blob_folder),
                   .needs_disk = spec.resources.disk ? spec.resources.disk->min : std::nullopt,
                   .needs_shm = spec.resources.shm_size,
                   .enforcement = enforced,
                   .limits = std::move(limits),
                   .node_memory = host.hardware.memory,
                   .max_duration = spec.max_duration,
                   .stop_duration = spec.stop_duration,
                   .warning = spec.warning,
                   .terms = assignment.terms};
  job.is_environment = spec.dev.has_value();
  job.terminal = spec.terminal;
  job.stop_signal = spec.stop_signal;
  job.retries_errors = spec.retry && spec.retry->on_error;
  job.checkpoint = spec.checkpoint;
  job.saved = assignment.saved;
  constexpr int kAttemptsBack = 5;
  for (int back = 1; back <= kAttemptsBack && back < assignment.key.number && !spec.keeps_folder(); ++back)
    job.earlier_work_folders.push_back(work_folder_of(assignment.key.number - back));
  if (spec.checkpoint) job.steady_folder = fmt::format("{}/{}-{}", work_root, host.cluster, assignment.key.run);
  job.in_pod = host.pod_image.has_value();
  set_outputs(assignment, job);
  job.masked = assignment.secret.masked;
  if (assignment.resumption.last) spare_earlier_work(spec, job.uploads);
  if (spec.keeps_folder()) {
    job.keeps_folder = true;
    job.key = to_text(assignment.key);
    job.outputs = {"."};
    // The path is the same at each start, since paths get written into the files that are kept there.
    job.work_folder = fmt::format("{}/{}-{}-{}", work_root, host.cluster, assignment.run,
                                  os::sha256_hex(assignment.project + "/" + assignment.user).substr(0, 8));
  }
  if (assignment.image) {
    job.container = {*assignment.image,
                     !spec.image,
                     spec.python,
                     spec.docker,
                     spec.privileged || spec.docker,
                     spec.user,
                     spec.entrypoint,
                     assignment.secret.registry_auth,
                     spec.volumes,
                     host.hardware.gpus};
  }
  if (const auto& caller = assignment.secret.caller) {
    if (!spec.dev) job.preferred_folder = caller->directory;
    job.umask = caller->umask.value_or(job.umask);
  }
  set_environment(assignment, host, job);
  set_gpu_variables(assignment, host.hardware, conditions, job);
  INSPAN_CHECK(grant_imex_channel(grant, job));
  if (!job.in_pod && ((grant.cpu_limit && !enforced.cpu) || (grant.memory_limit && !enforced.memory) ||
                      (!grant.devices.empty() && !enforced.devices))) {
    job.notices.push_back(enforcement_warning(host.hardware).value_or(""));
  }
  attempt::Record record{.group = cgroups::child(host.group, to_text(assignment.key)),
                         .devices = grant.devices,
                         .mark = "INSPAN_JOB_ID=" + job_id(assignment, host),
                         .engine = assignment.image ? host.engine : std::nullopt,
                         .container = assignment.image ? "inspan-" + job_id(assignment, host) : "",
                         .work_folder = job.work_folder,
                         .work_retention = assignment.terms.work_retention,
                         .project = assignment.project,
                         .run = assignment.run,
                         .keeps_folder = job.keeps_folder,
                         .spans_nodes = job.gang.has_value()};
  if (!job.container && !job.in_pod) record.temp_folder = temp_folder_of(assignment);
  record.leased = assignment.leased;
  record.may_restart = assignment.may_restart;
  record.provenance = {assignment.run,
                       assignment.project,
                       assignment.user,
                       spec.nodes,
                       grant,
                       assignment.origin.parent,
                       assignment.origin.element,
                       spec.max_duration,
                       spec.stop_criteria == StopCriteria::master_done,
                       assignment.fenced,
                       spec.checkpoint ? std::optional(spec.checkpoint->path) : std::nullopt};
  if (!shares::shares_in(grant.devices).empty())
    record.share_folder = shares::folder_name(fmt::format("{}.{}", job.work_folder, assignment.key.job));
  return attempt::Launch{std::move(record), std::move(job)};
}

}  // namespace inspan::agent
