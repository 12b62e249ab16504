// The messages on an agent's connection. The server opens the channels.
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

// Raised whenever a server and an agent of different versions could misunderstand each other.
inline constexpr int kProtocolVersion = 1;
inline constexpr const char* kLinkProtocol = "inspan-link";

inline constexpr const char* kControlChannel = "control";  // welcome, hello, assignments, orders, reports
inline constexpr const char* kLogChannel = "logs";
inline constexpr const char* kSampleChannel = "samples";
inline constexpr const char* kFileChannel = "files";  // see protocol/api/files.h
inline constexpr const char* kSessionChannel =
    "session/";  // and an attempt's key: one for each exec or forwarded connection

// How often an agent sends each job's samples, and its gauges. A server with very many jobs or nodes sets a slower
// pace, and then gets each batch as one sample with its means and peaks.
inline constexpr Duration kUsualPace = std::chrono::seconds(5);

struct Welcome {
  std::string cluster;
  std::string node;
  bool gives_leases = false;
};
INSPAN_FIELDS(Welcome, cluster, node, gives_leases)

// What the server keeps encrypted.
struct Private {
  std::map<std::string, std::string> env;
  std::optional<Caller> caller;
  std::optional<RegistryAuth> registry_auth;
  std::vector<std::string> masked;  // In an assignment, these are the values of the secrets that were filled in.
};
INSPAN_FIELDS(Private, env, caller, registry_auth, masked)

// One job of a run, as the others reach it.
struct Peer {
  std::string address;
  int port = 0;  // Grant::peer_port; 0 in a run of one job
  int gpus = 0;
};
INSPAN_FIELDS(Peer, address, port, gpus)

// What the server's settings mean for a job.
struct Terms {
  Bytes log_quota;
  Bytes max_upload;
  Bytes max_outputs;
  Duration work_retention{};
  std::vector<std::string> blocked_addresses;  // none for an administrator's job
  bool takes_folder = false;  // The server accepts a job's working folder as the outputs of a run that lists none.
};
INSPAN_FIELDS(Terms, log_quota, max_upload, max_outputs, work_retention, blocked_addresses, takes_folder)

// What a dev environment's working folder was when it last ran.
struct Resumption {
  std::optional<AttemptKey> last;    // that started. Its node may still have the folder
  std::optional<std::string> saved;  // the hash of the server's copy
  std::string caveat;                // for the user, if that is missing or older
};
INSPAN_FIELDS(Resumption, last, saved, caveat)

// Sent just before the order to run the attempt.
struct Assignment {
  AttemptKey key;
  std::string run;
  std::string project;
  std::string user;
  RunSpec spec;    // with its own group's commands, resources and ports; every template is plain text by now
  Private secret;  // likewise
  Origin origin;
  std::optional<std::string> image;  // the spec's, or else the default one; absent for a host job
  Grant grant;
  std::vector<Peer> peers;  // by rank, this job among them
  int master_port = 0;
  std::string peer_secret;  // shared by the jobs of one attempt
  Terms terms;
  std::optional<std::string> refusal;  // why it must fail instead of starting
  Resumption resumption;
  bool leased = false;  // See Attempt::leased.
  Time submitted_at;
};
INSPAN_FIELDS(Assignment, key, run, project, user, spec, secret, origin, image, grant, peers, master_port, peer_secret,
              terms, refusal, resumption, leased, submitted_at)

// Its bytes follow the message, after a line feed.
struct LogPiece {
  AttemptKey key;
  std::int64_t segment = 0;
  std::int64_t position = 0;
};
INSPAN_FIELDS(LogPiece, key, segment, position)

// Answers each piece, in order, once the log is on the server's disk up to `position`.
struct LogStored {
  AttemptKey key;
  std::int64_t position = 0;
  bool rewind = false;  // the server has been restored, and has only that much
};
INSPAN_FIELDS(LogStored, key, position, rewind)

struct SampleBatch {
  AttemptKey key;
  std::vector<Sample> samples;
};
INSPAN_FIELDS(SampleBatch, key, samples)

// In both directions a message has one of its optional parts.
struct FromServer {
  int protocol = kProtocolVersion;
  std::int64_t leader = 0;       // rises each time a server takes charge of the store
  std::optional<Duration> pace;  // from now on; may come with any part
  std::optional<Welcome> welcome;
  std::optional<Assignment> assignment;
  std::optional<Orders> orders;
  std::optional<LogStored> log_stored;
  std::optional<bool> samples_stored;
  std::optional<AttemptKey> watch;  // send its samples as they are taken, for a while
  std::optional<LeaseRenewal> lease;
};
INSPAN_FIELDS(FromServer, protocol, leader, pace, welcome, assignment, orders, log_stored, samples_stored, watch, lease)

struct FromAgent {
  int protocol = kProtocolVersion;
  std::int64_t leader = 0;  // the one it answers
  std::optional<Hello> hello;
  std::optional<Report> report;
  std::optional<LogPiece> log;
  std::optional<std::vector<SampleBatch>> samples;
  std::optional<std::vector<GpuGauges>> gauges;  // which have no answer
  std::optional<LeaseRequest> lease;
};
INSPAN_FIELDS(FromAgent, protocol, leader, hello, report, log, samples, gauges, lease)

}  // namespace inspan::api
