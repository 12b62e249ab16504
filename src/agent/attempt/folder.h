// The layout and the file formats of an attempt's folder on its node. The folder is all that an agent and a supervisor
// share, so a new agent recovers its attempts by reading their folders.
//
//   record.json     The Record, which the agent writes before the supervisor starts.
//   news            A FIFO to which the supervisor writes a byte after each change. Its end of file tells the agent
//                   that the supervisor has exited.
//   orders          A FIFO from which the supervisor reads the agent's orders to stop, kill or inspect the job.
//   lease           A FIFO from which the supervisor of a leased attempt reads each renewal.
//   ending.json     The final Progress, with the exit status. The supervisor creates the file, at full size, before
//                   it starts the job, and fills it in last.
//   progress.json   The SupervisorStatus, which the supervisor rewrites as the attempt goes on.
//   usage.json      The sum of the agent's samples so far.
//   blame.json      The FailureCause that the agent has seen on the job's GPUs.
//   cut-short.json  The reason why the agent has signalled or killed the job itself.
//   log/            The job's stdout and stderr.
//   door            The session socket, on which the supervisor accepts sessions.
//   outputs/        The job's outputs, until the server has them.
//   incoming/       Saved files on their way to the job. See snapshot_exchange.h.
//   snapshots/      The job's snapshots, until the server has them.
//
// No process id is needed to find a supervisor or to give it an order, so none can be stale.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "agent/cgroups/cgroups.h"
#include "core/model/attempt.h"
#include "protocol/api/link.h"

namespace inspan::attempt {

// The paths in one attempt's folder.
struct Folder {
  std::string path;

  std::string record() const { return path + "/record.json"; }
  std::string news() const { return path + "/news"; }
  std::string orders() const { return path + "/orders"; }
  std::string ending() const { return path + "/ending.json"; }
  std::string progress() const { return path + "/progress.json"; }
  std::string usage() const { return path + "/usage.json"; }
  std::string failure_cause() const { return path + "/blame.json"; }
  std::string log() const { return path + "/log"; }
  std::string lease() const { return path + "/lease"; }
  std::string session_socket() const { return path + "/door"; }
  std::string outputs() const { return path + "/outputs"; }
};

// The descriptors that a supervisor inherits. The supervisor reads its Launch from standard input.
inline constexpr int kNewsFd = 3;
inline constexpr int kOrdersFd = 4;

// The bytes that the agent writes to the `orders` FIFO.
inline constexpr char kStopOrder = 's';
inline constexpr char kKillOrder = 'k';
inline constexpr char kPeerFailedOrder = 'f';  // These two are stop orders too. See StopCause.
inline constexpr char kPeerPausedOrder = 'p';
inline constexpr char kInspectOrder = 'i';  // Asks for the stacks of the job's ranks.

// The time limits that an agent enforces in place of a stuck supervisor, and the user who owns the working folder.
struct OwnerAndTimeLimits {
  std::string user;
  std::optional<Duration> max_duration;
  std::optional<Duration> stop_duration;
  std::optional<std::string> stop_signal;
};
INSPAN_FIELDS(OwnerAndTimeLimits, user, max_duration, stop_duration, stop_signal)

// What a later agent needs to recover the attempt. The record is written to disk, so it holds nothing secret.
struct Record {
  cgroups::Group group;
  std::vector<DeviceGrant> devices;
  // A NAME=value in the environment of the job's processes, by which they can be found when nothing else identifies
  // them.
  std::string mark;
  std::optional<std::string> engine;  // The container engine's socket, for a job in a container.
  std::string container;              // The name of the job's container.
  std::string work_folder;
  // How long the working folder is kept after the attempt.
  Duration work_retention{};
  std::string project;
  std::string run;
  std::string share_folder;  // The folder of the job's GPU share, or empty if it has no share.
  bool keeps_folder = false;
  // Set for an ordinary Kubernetes pod. A pod has no supervisor, so the agent writes its progress.json.
  std::optional<Pod> pod;
  bool spans_nodes = false;  // The job is one of a gang.
  OwnerAndTimeLimits oversight;
  bool leased = false;  // The supervisor reads lease renewals from the folder's `lease` FIFO.
  std::optional<Provenance> provenance;
  // The path that a host job's own TMPDIR gets if it is free. `actual_temp_folder` finds the real one.
  std::string temp_folder;
  bool may_restart = false;  // As in api::Assignment.

  bool is_fenced() const { return provenance && provenance->fenced; }
};
INSPAN_FIELDS(Record, group, devices, mark, engine, container, work_folder, work_retention, project, run, share_folder,
              keeps_folder, pod, spans_nodes, oversight, leased, provenance, temp_folder, may_restart)

// An event that the agent has seen and that would explain why a job ends badly, such as a GPU error.
struct FailureCause {
  ExitKind kind = ExitKind::exited;  // The value `exited` leaves the exit status as it is, and only adds a notice.
  Time at;
  std::string detail;
};
INSPAN_FIELDS(FailureCause, kind, at, detail)

// The settings of a job that runs in a container.
struct Container {
  std::string image;
  bool is_default_image = false;
  std::optional<std::string> python;
  bool docker = false;
  bool privileged = false;
  std::optional<std::string> user;
  std::optional<std::vector<std::string>> entrypoint;
  std::optional<RegistryAuth> registry_auth;
  std::vector<Volume> volumes;
  std::vector<Gpu> node_gpus;  // All of the node's GPUs. Record::devices has the granted ones.
};
INSPAN_FIELDS(Container, image, is_default_image, python, docker, privileged, user, entrypoint, registry_auth, volumes,
              node_gpus)

// The jobs of a run on several nodes, and this job's place among them.
struct Gang {
  std::vector<api::Peer> peers;
  int rank = 0;
  std::string secret;
};
INSPAN_FIELDS(Gang, peers, rank, secret)

// Two files in a working folder that is kept between starts. They hold the key of the last attempt that started there,
// and the key of the last attempt that was assigned the folder.
inline constexpr const char* kLastStartedFile = "/last";
inline constexpr const char* kLastAssignedFile = "/given";

// Everything that a supervisor needs to run a job. A Job holds secrets, so it reaches the supervisor on standard input
// and is never written to disk. A member that is missing from INSPAN_FIELDS is not sent.
struct Job {
  // The job's command. It is empty for a container that runs its image's own command. If `Container::entrypoint` is
  // set, these are the entrypoint's arguments.
  std::vector<std::string> argv;
  // The job's variables, which override those of the account or the image. See `job_environment`.
  std::map<std::string, std::string> environment;
  std::string user;  // The job's owner, by their name in inspan.
  Account account;
  std::optional<Container> container;
  std::optional<Gang> gang;
  std::string host_file;                        // The contents of the MPI host file.
  std::optional<std::string> required_folder;   // The task's `working_dir`.
  std::optional<std::string> preferred_folder;  // The folder from which the run was submitted.
  // The job is a dev environment.
  bool is_environment = false;
  bool in_pod = false;                      // The job runs in a pod that was made for it, under the agent's account.
  bool keeps_folder = false;                // The job starts in `kept_folder`, which is saved as its outputs.
  std::optional<std::string> saved_folder;  // The bundle from which `kept_folder` is restored.
  std::string key;                          // The attempt's key, as text.
  // The working folder that inspan provides. It may not exist yet, and its parent is a folder that every account can
  // pass through.
  std::string work_folder;
  int umask = 022;
  std::vector<Upload> uploads;
  std::string blob_folder;  // The blob store that has the uploads' content.
  std::vector<std::string> outputs;
  std::optional<Bytes> needs_disk;
  std::optional<Bytes> needs_shm;
  Enforcement enforcement;
  cgroups::Limits limits;
  Bytes node_memory;
  std::optional<Duration> max_duration;
  std::optional<Duration> stop_duration;
  std::optional<WarningSignal> warning;
  api::JobLimits terms;
  std::vector<std::string> notices;
  std::vector<std::string> optional_outputs;               // The entries of `outputs` that the job need not produce.
  std::vector<std::string> inherited;                      // The names in `environment` whose values are the caller's.
  std::map<std::string, std::string> default_environment;  // The image and `environment` override these.
  std::vector<std::string> masked;                         // These values are kept out of the job's log and notices.
  bool terminal = false;  // The run is on a terminal: `argv` only holds the grant, and the command comes as a session.
  // An output that changed after this time may be the work of another job or attempt of the run.
  std::optional<Time> own_since;
  std::optional<int> service_port;  // Only the job's own processes, such as the proxy's tunnel, may connect to it.
  std::optional<std::string> stop_signal;  // As in RunSpec.
  bool retries_errors = false;             // The run is tried again if this job fails.
  std::optional<Checkpoint> checkpoint;
  api::SavedFiles saved;
  // What `work_folder` was for the run's last few attempts, the latest first. They may have run on other nodes.
  std::vector<std::string> earlier_work_folders;
  // The path that a host job's working folder has while it runs, if that must be the same at each attempt. See
  // supervisor/steady_folder.h.
  std::optional<std::string> steady_folder;

  bool is_work_folder(const std::string& path) const {
    return path.starts_with(work_folder) || (steady_folder && (path + ".").starts_with(*steady_folder + "."));
  }
  std::string kept_folder() const { return work_folder + "/work"; }
};
INSPAN_FIELDS(Job, argv, environment, user, account, container, gang, host_file, required_folder, preferred_folder,
              work_folder, umask, uploads, blob_folder, outputs, needs_disk, needs_shm, enforcement, limits,
              node_memory, max_duration, stop_duration, warning, terms, notices, is_environment, keeps_folder,
              saved_folder, key, in_pod, optional_outputs, inherited, default_environment, masked, terminal, own_since,
              service_port, stop_signal, retries_errors, checkpoint, saved, earlier_work_folders, steady_folder)

// The message with which an agent starts a supervisor.
struct Launch {
  Record record;
  std::optional<Job> job;  // Without a job, the supervisor cleans up after an earlier one that died.
};
INSPAN_FIELDS(Launch, record, job)

// The contents of progress.json.
struct SupervisorStatus {
  // The supervisor's process id, which is valid only while the `news` FIFO shows that the supervisor lives.
  int supervisor = 0;
  Progress progress;
  std::optional<cgroups::Group> group;  // The job's cgroup, once the job has started.
};
INSPAN_FIELDS(SupervisorStatus, supervisor, progress, group)

}  // namespace inspan::attempt
