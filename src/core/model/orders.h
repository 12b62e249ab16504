// The messages of the agent protocol's control channel. Orders state what should be and reports state what is, so each
// message is safe to repeat.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/types/describe.h"
#include "core/model/attempt.h"
#include "core/model/condition.h"
#include "core/model/hardware.h"

namespace inspan {

// Identifies one connection from an agent. The id rises with each connection that a server accepts.
using LinkId = SerialId<struct LinkTag>;

struct AttemptReport {
  AttemptKey key;
  Progress progress;
};
INSPAN_FIELDS(AttemptReport, key, progress)

// An order to an agent to let go of the GPU driver, and then to find and test its GPUs again.
struct ResetOrder {
  std::int64_t id = 0;
  std::optional<std::string> gpu;  // The UUID of a card to reset meanwhile.
  Duration pause{};                // How long to leave the driver alone, for an administrator's own work on it.

  friend bool operator==(const ResetOrder&, const ResetOrder&) = default;
};
INSPAN_FIELDS(ResetOrder, id, gpu, pause)

enum class ResetStatus : std::uint8_t { running, done, failed };
INSPAN_VALUES(ResetStatus, running, done, failed)

struct ResetProgress {
  std::int64_t id = 0;
  ResetStatus status = ResetStatus::running;
  std::string message;
  bool pausing = false;           // The reset is in its pause. Another reset may take its place, which ends the pause.
  std::vector<std::string> gpus;  // The UUIDs of the card that is reset. Empty if the reset is for the whole node.
  std::optional<Time> mends;      // The reset clears those GPUs' faults from before this time, on the node's clock.

  friend bool operator==(const ResetProgress&, const ResetProgress&) = default;
};
INSPAN_FIELDS(ResetProgress, id, status, message, pausing, gpus, mends)

// The answer to `Orders::trial`.
struct TrialResult {
  std::int64_t id = 0;
  std::optional<std::string> failure;
};
INSPAN_FIELDS(TrialResult, id, failure)

// A finished job's working folder that its node deleted early, to free disk space.
struct FolderRemoval {
  RunId run_id;  // 0 if the node no longer knows whose folder it was.
  std::string project;
  std::string run;
  std::string path;
  Bytes size;
  std::string cause;
};
INSPAN_FIELDS(FolderRemoval, run_id, project, run, path, size, cause)

struct AttemptOrigin {
  AttemptKey key;
  Provenance provenance;
  bool leased = false;
};
INSPAN_FIELDS(AttemptOrigin, key, provenance, leased)

// The agent's first message on a connection. The hello lists every attempt that exists on the node.
struct Hello {
  std::string incarnation;
  Hardware hardware;
  std::vector<AttemptReport> attempts;
  std::vector<GpuCondition> gpus;
  // How long the node has been idle, by its own monotonic clock. Absent while it is busy.
  std::optional<Duration> idle;
  bool reclaimed = false;              // The node's cloud has given notice that it is taking the machine back.
  std::optional<ResetProgress> reset;  // The latest reset since the agent started.
  std::optional<NodeHealth> health;    // An agent that does not send its health knows neither trials nor purges.
  std::string version;                 // The agent's version.
  bool keeps_leases = false;
  std::vector<AttemptOrigin> origins;  // The origins of the attempts that have a record on the node.
  bool supports_recovery = false;      // As in Node.
};
INSPAN_FIELDS(Hello, incarnation, hardware, attempts, gpus, idle, reclaimed, reset, health, version, keeps_leases,
              origins, supports_recovery)

// What has changed on a node since its hello or its last report. Reports, like orders, are numbered from 1 on each
// connection.
struct Report {
  std::int64_t sequence = 0;
  std::vector<AttemptReport> attempts;
  std::optional<std::vector<GpuCondition>> gpus;  // The conditions of all GPUs, if any has changed.
  std::optional<Duration> idle;                   // `idle` and `reclaimed` are as in Hello.
  bool reclaimed = false;
  std::optional<bool> leaves;        // The answer to `Orders::leave`.
  std::optional<Hardware> hardware;  // `hardware`, `reset` and `health` are sent only if they have changed.
  std::optional<ResetProgress> reset;
  std::optional<NodeHealth> health;
  std::optional<TrialResult> trial;
  std::vector<RunId> purged;  // The answer to `Orders::purge`, sent once the folders are gone.
  std::vector<FolderRemoval> removals;
};
INSPAN_FIELDS(Report, sequence, attempts, gpus, idle, reclaimed, leaves, hardware, reset, health, trial, purged,
              removals)

// The desired state of one attempt.
struct Order {
  AttemptKey key;
  DesiredState want = DesiredState::run;
  StopCause cause = StopCause::ordinary;

  friend bool operator==(const Order&, const Order&) = default;
};
INSPAN_FIELDS(Order, key, want, cause)

// An agent's request to renew its node's lease.
struct LeaseRequest {
  Duration sent_at{};  // The time on the node's boot clock.
  // The node's supervisors have been given a lease of this connection, in place of any earlier one.
  bool has_renewed = false;
  bool is_frequent = false;  // The node has a fenced job and so asks again within a second, unless it is cut off.
};
INSPAN_FIELDS(LeaseRequest, sent_at, has_renewed, is_frequent)

// The answer to a LeaseRequest. The node's leased attempts may run until `sent_at` plus `length`, on its boot clock.
struct LeaseRenewal {
  Duration sent_at{};  // Copied from the request.
  Duration length{};
  // Every attempt that is no longer wanted has been ordered killed, so the other frozen attempts may go on.
  bool thaws = false;
};
INSPAN_FIELDS(LeaseRenewal, sent_at, length, thaws)

// One message from the server to an agent.
struct Orders {
  std::int64_t sequence = 0;
  std::vector<Order> attempts;
  std::optional<Duration> leave;  // Asks whether the node, which now gets no work, has been idle for this long.
  std::optional<ResetOrder> reset;
  std::optional<std::int64_t> trial;  // Asks the node to prove that it can start a job. The answer has this id.
  std::vector<RunId> purge;           // Finished runs whose working folders are to be deleted.
  std::vector<AttemptKey> inspect;    // Hung attempts whose stacks are wanted.
  bool is_thorough = false;           // The trial includes the GPUs' self-tests and the administrator's health check.
};
INSPAN_FIELDS(Orders, sequence, attempts, leave, reset, trial, purge, inspect, is_thorough)

}  // namespace inspan
