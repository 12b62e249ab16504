// The messages of the agent protocol, which travel on the link between an agent and the server. The agent dials, and
// the server opens the channels.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/types/result.h"
#include "core/model/orders.h"
#include "protocol/api/runs.h"

namespace inspan::api {

// This version is raised whenever a server and an agent of different releases could misunderstand each other.
inline constexpr int kProtocolVersion = 1;
inline constexpr const char* kLinkProtocol = "inspan-link";

inline constexpr const char* kControlChannel = "control";  // The welcome, the hello, assignments, orders and reports.
inline constexpr const char* kLogChannel = "logs";
inline constexpr const char* kSampleChannel = "samples";
inline constexpr const char* kFileChannel = "files";  // The messages are in protocol/api/files.h.
// Each exec or forwarded connection has its own channel, whose name is this prefix and the attempt's key.
inline constexpr const char* kSessionChannel = "session/";

// How often an agent sends each job's samples, and its gauges. A server with very many jobs or nodes sets a longer
// interval (FromServer::pace), and then gets each batch as one sample with its means and peaks.
inline constexpr Duration kDefaultSampleInterval = std::chrono::seconds(5);

// The server's first message on a link.
struct Welcome {
  std::string cluster;
  std::string node;
  // The server renews attempts' leases, so the agent should ask for them.
  bool gives_leases = false;
};
INSPAN_FIELDS(Welcome, cluster, node, gives_leases)

// The confidential part of a submission, which the server stores encrypted.
struct RunSecrets {
  std::map<std::string, std::string> env;
  std::optional<CallerContext> caller;
  std::optional<RegistryAuth> registry_auth;
  std::vector<std::string> masked;  // In an assignment, the values of the secrets that were filled in.
};
INSPAN_FIELDS(RunSecrets, env, caller, registry_auth, masked)

// One job of a run, as the run's other jobs reach it.
struct Peer {
  std::string address;
  int port = 0;  // Grant::peer_port, or 0 in a run of one job.
  int gpus = 0;
};
INSPAN_FIELDS(Peer, address, port, gpus)

// The limits that the server's settings put on a job.
struct JobLimits {
  Bytes log_quota;
  Bytes max_upload;
  Bytes max_outputs;
  Duration work_retention{};
  std::vector<std::string> blocked_addresses;  // Empty for an administrator's job.
  bool takes_folder = false;  // The server accepts a job's working folder as the outputs of a run that lists none.
};
INSPAN_FIELDS(JobLimits, log_quota, max_upload, max_outputs, work_retention, blocked_addresses, takes_folder)

// Where a dev environment's working folder from its last start can be found.
struct PreviousWorkFolder {
  std::optional<AttemptKey> last;    // The last attempt that started. Its node may still have the folder.
  std::optional<std::string> saved;  // The hash of the server's copy of the folder.
  std::string caveat;                // A notice for the user, in case the server's copy is missing or out of date.
};
INSPAN_FIELDS(PreviousWorkFolder, last, saved, caveat)

// The files that an attempt starts with, which earlier attempts of its run have saved as snapshots.
struct SavedFiles {
  // The hashes of the bundles. The job's next snapshot replaces its own. One that it has adopted is in both lists.
  std::vector<std::string> own;
  std::vector<std::string> peers;
  std::string notice;        // Tells the user which files these are.
  bool is_behind = false;    // The last attempt had later files, which were not saved.
  bool is_doubtful = false;  // As in Snapshot.
};
INSPAN_FIELDS(SavedFiles, own, peers, notice, is_behind, is_doubtful)

// All that an agent needs to run an attempt. The server sends it just before the order to run.
struct Assignment {
  AttemptKey key;
  std::string run;
  std::string project;
  std::string user;
  // The spec of this job: it has its own group's commands, resources and ports, and every template is expanded.
  RunSpec spec;
  RunSecrets secret;  // Its templates are expanded too.
  Origin origin;
  std::optional<std::string> image;  // The spec's image, or else the default. It is absent for a host job.
  Grant grant;
  std::vector<Peer> peers;  // All of the run's jobs by rank, this one included.
  int master_port = 0;
  std::string peer_secret;  // The jobs of one attempt share this secret.
  JobLimits terms;
  std::optional<std::string> refusal;  // Why the attempt must fail instead of starting.
  PreviousWorkFolder resumption;
  bool leased = false;  // See Attempt::leased.
  Time submitted_at;
  bool fenced = false;  // See Attempt::fenced.
  SavedFiles saved;
  bool may_restart = false;  // The run may well get another attempt, so its files are saved for that.
};
INSPAN_FIELDS(Assignment, key, run, project, user, spec, secret, origin, image, grant, peers, master_port, peer_secret,
              terms, refusal, resumption, leased, submitted_at, fenced, saved, may_restart)

// The header of a piece of a job's output. The bytes follow the message, after a line feed.
struct LogPieceHeader {
  AttemptKey key;
  std::int64_t segment = 0;
  std::int64_t position = 0;
};
INSPAN_FIELDS(LogPieceHeader, key, segment, position)

// The server's answer to each log piece, sent in order once the log is on the server's disk up to `position`.
struct LogAck {
  AttemptKey key;
  std::int64_t position = 0;
  // The server has been restored and has only that much, so the agent must resend from `position`.
  bool rewind = false;
};
INSPAN_FIELDS(LogAck, key, position, rewind)

struct SampleBatch {
  AttemptKey key;
  std::vector<Sample> samples;
};
INSPAN_FIELDS(SampleBatch, key, samples)

// The envelope of a message from the server. In both directions, a message has exactly one of its optional parts.
struct FromServer {
  int protocol = kProtocolVersion;
  std::int64_t leader = 0;       // The leader number, which rises each time that a server takes the lead.
  std::optional<Duration> pace;  // The sample interval from now on. It may accompany any part.
  std::optional<Welcome> welcome;
  std::optional<Assignment> assignment;
  std::optional<Orders> orders;
  std::optional<LogAck> log_stored;
  std::optional<bool> samples_stored;
  std::optional<AttemptKey> watch;  // Asks for this attempt's samples as they are taken, for a while.
  std::optional<LeaseRenewal> lease;
};
INSPAN_FIELDS(FromServer, protocol, leader, pace, welcome, assignment, orders, log_stored, samples_stored, watch, lease)

// The envelope of a message from an agent.
struct FromAgent {
  int protocol = kProtocolVersion;
  std::int64_t leader = 0;  // The leader number of the server that the agent answers.
  std::optional<Hello> hello;
  std::optional<Report> report;
  std::optional<LogPieceHeader> log;
  std::optional<std::vector<SampleBatch>> samples;
  std::optional<std::vector<GpuGauges>> gauges;  // The server does not acknowledge gauges.
  std::optional<LeaseRequest> lease;
};
INSPAN_FIELDS(FromAgent, protocol, leader, hello, report, log, samples, gauges, lease)

}  // namespace inspan::api
