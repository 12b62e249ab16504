// What a run keeps from one attempt to the next: the files that its jobs have saved, and the story of its attempts.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/types/describe.h"
#include "base/types/quantity.h"

namespace inspan {

// A job's own checkpoint and outputs as they were at one moment. The server has all of their content.
struct Snapshot {
  std::string bundle;  // The bundle's hash, or empty if the job had no files of its own.
  Bytes size;
  // The files were like this from `changed_at` until at least `checked_at`, by the node's clock.
  Time changed_at;
  Time checked_at;
  bool is_final = false;  // The job had ended, so its files changed no more.
  // The server fills in these two, which say who took the snapshot.
  int job = 0;
  int attempt = 0;
  // The job was killed straight after its last write, so it may have been between two files of one save.
  bool is_doubtful = false;

  friend bool operator==(const Snapshot&, const Snapshot&) = default;
};
INSPAN_FIELDS(Snapshot, bundle, size, changed_at, checked_at, is_final, job, attempt, is_doubtful)

// A state that an attempt can start from, with one snapshot for each job that had files.
struct SavedState {
  std::vector<Snapshot> jobs;

  friend bool operator==(const SavedState&, const SavedState&) = default;
};
INSPAN_FIELDS(SavedState, jobs)

// Why a run might be tried again. `error`, `interruption` and `timeout` are retried only if the spec's `retry` covers
// them. The other causes put the run back in the queue by themselves. `snapshot` means that the saved state which the
// attempt was to start from could not be read.
enum class RetryCause : std::uint8_t { error, interruption, eviction, hardware, node, timeout, snapshot };
INSPAN_VALUES(RetryCause, error, interruption, eviction, hardware, node, timeout, snapshot)

// One attempt of a whole run, once it is over.
struct AttemptSummary {
  int attempt = 0;
  int nodes = 1;
  std::optional<Time> started_at;  // Absent unless every job started.
  Time ended_at;
  Duration useful{};  // How much of the attempt's work the run has kept.
  std::optional<RetryCause> cause;
  std::optional<int> job;  // The job that was the first to fail.
  std::string reason;
  std::string handed_on;  // Which saved files the next attempt was given.

  Duration length() const { return started_at && *started_at < ended_at ? ended_at - *started_at : Duration(); }
  friend bool operator==(const AttemptSummary&, const AttemptSummary&) = default;
};
INSPAN_FIELDS(AttemptSummary, attempt, nodes, started_at, ended_at, useful, cause, job, reason, handed_on)

// A run has this record once it has saved a snapshot or has been tried again. See core/control/recovery.
struct Recovery {
  std::vector<SavedState> saved;  // The latest state comes first. The next is used if that one cannot be read.
  std::vector<Snapshot> recent;   // The running attempt's snapshots that may yet be part of a state, oldest first.
  std::string caveat;             // Why the next attempt does not start with the very latest files.
  std::vector<AttemptSummary> history;  // The latest attempts that are over, oldest first.
  Duration running{};                   // These two are sums over all the attempts that are over.
  Duration useful{};
  int counted_attempts = 0;  // The attempts that ended in an error or a timeout, which `max_attempts` bounds.
  // Set from a fault until the next attempt is placed. The run goes ahead of the queue meanwhile, and its nodes are
  // held for it until this time.
  std::optional<Time> heals_until;
  // An attempt was ended without its node's word, so the next must wait until its peers can no longer keep it running.
  bool awaits_fence = false;

  friend bool operator==(const Recovery&, const Recovery&) = default;
};
INSPAN_FIELDS(Recovery, saved, recent, caveat, history, running, useful, counted_attempts, heals_until, awaits_fence)

// Where one process of a hung job stands. The job's log has the whole stack.
struct RankStack {
  std::optional<int> rank;  // The rank that the launcher gave the process, if any.
  std::string signature;    // Two processes that stand in the same place have the same signature.
  std::string place;        // The innermost frame or, without py-spy, what the kernel says of the process.
  bool has_frames = false;
  bool is_in_collective = false;  // The process is in a call that waits for other ranks.

  friend bool operator==(const RankStack&, const RankStack&) = default;
};
INSPAN_FIELDS(RankStack, rank, signature, place, has_frames, is_in_collective)

// Why a gang's job is told to stop, where that changes how it is stopped.
enum class StopCause : std::uint8_t {
  ordinary,
  peer_failed,  // The job may be stuck waiting for that peer, so it keeps its grace period only while it is saving.
  peer_paused,  // A peer has saved its work and left. The job is probably doing the same, and is not disturbed in that.
};
INSPAN_VALUES(StopCause, ordinary, peer_failed, peer_paused)

// The exit code that means "saved, but not finished". It is EX_TEMPFAIL in sysexits.h.
inline constexpr int kUnfinishedExitCode = 75;

}  // namespace inspan
