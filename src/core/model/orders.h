// What a server and an agent tell each other about attempts.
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

// Rises with each connection that a server accepts from an agent.
using LinkId = std::int64_t;

struct AttemptReport {
  AttemptKey key;
  Progress progress;
};
INSPAN_FIELDS(AttemptReport, key, progress)

// Asks an agent to let go of the GPU driver, and then to find and test its GPUs again.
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
  bool pausing = false;           // Another reset may take its place, which ends the pause.
  std::vector<std::string> gpus;  // The UUIDs of the card that it is for. Without any, it is for the whole node.
  std::optional<Time> mends;      // Those GPUs' faults from before this time, on the node's clock, are mended.

  friend bool operator==(const ResetProgress&, const ResetProgress&) = default;
};
INSPAN_FIELDS(ResetProgress, id, status, message, pausing, gpus, mends)

// The answer to `Orders::trial`.
struct TrialResult {
  std::int64_t id = 0;
  std::optional<std::string> failure;
};
INSPAN_FIELDS(TrialResult, id, failure)

// A finished job's working folder that its node deleted before its time, to win back room.
struct FolderRemoval {
  RunId run_id = 0;  // 0 if the node no longer knows whose it was.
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

// The agent's first message on a connection: every attempt that exists on its node.
struct Hello {
  std::string incarnation;
  Hardware hardware;
  std::vector<AttemptReport> attempts;
  std::vector<GpuCondition> gpus;
  std::optional<Duration> idle;        // for how long, by its own monotonic clock; absent while anything holds it
  bool reclaimed = false;              // its cloud has given notice
  std::optional<ResetProgress> reset;  // the latest since the agent started
  std::optional<NodeHealth> health;    // An agent that does not send it knows neither trials nor purges.
  std::string version;                 // of the agent
  bool keeps_leases = false;
  std::vector<AttemptOrigin> origins;  // of the attempts that have a record
};
INSPAN_FIELDS(Hello, incarnation, hardware, attempts, gpus, idle, reclaimed, reset, health, version, keeps_leases,
              origins)

// Those that changed since. Reports, like orders, are numbered from 1 on each connection.
struct Report {
  std::int64_t sequence = 0;
  std::vector<AttemptReport> attempts;
  std::optional<std::vector<GpuCondition>> gpus;  // all of them, if any has changed
  std::optional<Duration> idle;                   // these two as in Hello
  bool reclaimed = false;
  std::optional<bool> leaves;        // answers `Orders::leave`
  std::optional<Hardware> hardware;  // these two if they have changed
  std::optional<ResetProgress> reset;
  std::optional<NodeHealth> health;  // If it has changed.
  std::optional<TrialResult> trial;
  std::vector<RunId> purged;  // Answers `Orders::purge`, once the folders are gone.
  std::vector<FolderRemoval> removals;
};
INSPAN_FIELDS(Report, sequence, attempts, gpus, idle, reclaimed, leaves, hardware, reset, health, trial, purged,
              removals)

struct Order {
  AttemptKey key;
  Want want = Want::run;

  friend bool operator==(const Order&, const Order&) = default;
};
INSPAN_FIELDS(Order, key, want)

// An agent asks for its node's lease to be renewed.
struct LeaseRequest {
  Duration sent_at{};        // on the node's boot clock
  bool has_renewed = false;  // Its supervisors have been given a lease of this connection, in place of any earlier one.
};
INSPAN_FIELDS(LeaseRequest, sent_at, has_renewed)

// The node's leased attempts may run until `sent_at` plus `length`, on the node's boot clock.
struct LeaseRenewal {
  Duration sent_at{};  // of the request that it answers
  Duration length{};
  bool thaws = false;  // Every attempt that is no longer wanted has been ordered killed, so the others may go on.
};
INSPAN_FIELDS(LeaseRenewal, sent_at, length, thaws)

struct Orders {
  std::int64_t sequence = 0;
  std::vector<Order> attempts;
  std::optional<Duration> leave;  // asks whether the node, which now gets no work, has been idle for so long
  std::optional<ResetOrder> reset;
  std::optional<std::int64_t> trial;  // Asks the node to prove that it can start a job. The answer has this id.
  std::vector<RunId> purge;           // Finished runs whose working folders are to be deleted.
};
INSPAN_FIELDS(Orders, sequence, attempts, leave, reset, trial, purge)

}  // namespace inspan
