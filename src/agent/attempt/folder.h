// An attempt's folder on its node, which is all that an agent and a supervisor share.
//
//   record.json    by the agent, before the supervisor starts
//   news           a FIFO that the supervisor holds open and pokes after each change; it ends with the supervisor
//   orders         a FIFO that the supervisor reads
//   lease          a FIFO from which the supervisor of a leased attempt reads each renewal
//   ending.json    made by the supervisor before it starts the job, with room for the ending, which is written last
//   progress.json  by the supervisor
//   usage.json     by the agent: the sum of its samples so far
//   blame.json     by the agent: what it knows of the job's GPUs that would explain a bad end
//   log/           the job's output
//   door           a socket on which the supervisor takes sessions
//   outputs/       the job's outputs, until the server has them
//
// No process id is needed to find or signal a supervisor, so none can be stale.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "agent/cgroups/cgroups.h"
#include "core/model/attempt.h"
#include "protocol/api/link.h"

namespace inspan::attempt {

struct Folder {
  std::string path;

  std::string record() const { return path + "/record.json"; }
  std::string news() const { return path + "/news"; }
  std::string orders() const { return path + "/orders"; }
  std::string ending() const { return path + "/ending.json"; }
  std::string progress() const { return path + "/progress.json"; }
  std::string usage() const { return path + "/usage.json"; }
  std::string blame() const { return path + "/blame.json"; }
  std::string log() const { return path + "/log"; }
  std::string lease() const { return path + "/lease"; }
  std::string door() const { return path + "/door"; }
  std::string outputs() const { return path + "/outputs"; }
};

// The supervisor's descriptors. It reads its Launch from standard input.
inline constexpr int kNewsFd = 3;
inline constexpr int kOrdersFd = 4;

inline constexpr char kStopOrder = 's';
inline constexpr char kKillOrder = 'k';

// What an agent needs to stand in for a supervisor that no longer acts, and to say whose a working folder is.
struct Oversight {
  std::string user;
  std::optional<Duration> max_duration;
  std::optional<Duration> stop_duration;
};
INSPAN_FIELDS(Oversight, user, max_duration, stop_duration)

// What a later agent needs to take the attempt over. It holds nothing secret.
struct Record {
  cgroups::Group group;
  std::vector<DeviceGrant> devices;
  std::string mark;  // NAME=value in the environment of the job's processes, to find them by when nothing else can
  std::optional<std::string> engine;  // the container engine's socket, for a job in a container
  std::string container;              // that container's name
  std::string work_folder;
  Duration work_retention{};
  std::string project;
  std::string run;
  std::string share_folder;  // for a job that holds a share
  bool keeps_folder = false;
  std::optional<Pod> pod;    // which has no supervisor, and whose progress.json is the agent's
  bool spans_nodes = false;  // the job is one of a gang
  Oversight oversight;
  bool leased = false;  // Its supervisor reads leases from the folder's `lease`.
  std::optional<Provenance> provenance;
  std::string temp_folder;  // A host job's own TMPDIR, which is removed when the job ends.
};
INSPAN_FIELDS(Record, group, devices, mark, engine, container, work_folder, work_retention, project, run, share_folder,
              keeps_folder, pod, spans_nodes, oversight, leased, provenance, temp_folder)

struct Blame {
  EndKind kind = EndKind::exited;  // which leaves the ending as it is, with a notice
  Time at;
  std::string detail;
};
INSPAN_FIELDS(Blame, kind, at, detail)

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
  std::vector<Gpu> node_gpus;  // all of them; Record::devices has the granted ones
};
INSPAN_FIELDS(Container, image, is_default_image, python, docker, privileged, user, entrypoint, registry_auth, volumes,
              node_gpus)

// The jobs of a run on several nodes.
struct Gang {
  std::vector<api::Peer> peers;
  int rank = 0;
  std::string secret;
};
INSPAN_FIELDS(Gang, peers, rank, secret)

// In a work folder that is kept: the keys of the last attempt that started there, and of the last that was given it.
inline constexpr const char* kLastStarted = "/last";
inline constexpr const char* kLastGiven = "/given";

struct Job {
  // Empty for a container that runs its image's own command. With `Container::entrypoint`, that one's arguments.
  std::vector<std::string> argv;
  // Without what the account or the image gives, which these override. See `job_environment`.
  std::map<std::string, std::string> environment;
  std::string user;  // inspan's name for whose it is
  Account account;
  std::optional<Container> container;
  std::optional<Gang> gang;
  std::string host_file;                        // its contents
  std::optional<std::string> required_folder;   // working_dir
  std::optional<std::string> preferred_folder;  // the caller's
  bool is_environment = false;
  bool in_pod = false;                      // that was made for it, and in which it has the agent's account
  bool keeps_folder = false;                // it starts in `kept_folder`, which is saved as its outputs
  std::optional<std::string> saved_folder;  // the bundle to fill that from
  std::string key;                          // the attempt's
  std::string work_folder;  // not yet made; ours to make, in a folder that every account can pass through
  int umask = 022;
  std::vector<Upload> uploads;
  std::string blob_folder;  // has the uploads' content
  std::vector<std::string> outputs;
  std::optional<Bytes> needs_disk;
  std::optional<Bytes> needs_shm;
  Enforcement enforcement;
  cgroups::Limits limits;
  Bytes node_memory;
  std::optional<Duration> max_duration;
  std::optional<Duration> stop_duration;
  std::optional<Warning> warning;
  api::Terms terms;
  std::vector<std::string> notices;
  std::vector<std::string> optional_outputs;               // Those of `outputs` that it need not make.
  std::vector<std::string> inherited;                      // The names in `environment` whose values are the caller's.
  std::map<std::string, std::string> default_environment;  // The image and `environment` override these.
  std::vector<std::string> masked;                         // These values are kept out of the job's log and notices.
  bool terminal = false;            // `argv` only holds the grant, and the run's command comes as a session.
  std::optional<Time> own_since;    // An output from after then may be the work of another job or attempt of the run.
  std::optional<int> service_port;  // Only the job's own processes, such as the proxy's tunnel, may connect to it.

  std::string kept_folder() const { return work_folder + "/work"; }
};
INSPAN_FIELDS(Job, argv, environment, user, account, container, gang, host_file, required_folder, preferred_folder,
              work_folder, umask, uploads, blob_folder, outputs, needs_disk, needs_shm, enforcement, limits,
              node_memory, max_duration, stop_duration, warning, terms, notices, is_environment, keeps_folder,
              saved_folder, key, in_pod, optional_outputs, inherited, default_environment, masked, terminal, own_since,
              service_port)

struct Launch {
  Record record;
  std::optional<Job> job;  // absent: clear up after a supervisor that died
};
INSPAN_FIELDS(Launch, record, job)

// progress.json. The id is good only while `news` shows that the supervisor lives.
struct Supervised {
  int supervisor = 0;
  Progress progress;
  std::optional<cgroups::Group> group;  // where its processes are, once it has started
};
INSPAN_FIELDS(Supervised, supervisor, progress, group)

}  // namespace inspan::attempt
