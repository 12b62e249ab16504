// An attempt is one try at one job. This file has its key, what the server wants of it, and what its node reports.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/types/describe.h"
#include "core/model/grant.h"
#include "core/model/recovery.h"
#include "core/model/run_id.h"
#include "core/model/sample.h"

namespace inspan {

struct AttemptKey {
  RunId run;
  int job = 0;
  int number = 0;  // Counts the run's attempts, from 1.

  friend auto operator<=>(const AttemptKey&, const AttemptKey&) = default;
};
INSPAN_FIELDS(AttemptKey, run, job, number)

// Returns text such as 12-0-1, which names the attempt's folders and cgroups.
std::string to_text(const AttemptKey& key);
std::optional<AttemptKey> parse_attempt_key(std::string_view text);

// The state that the server wants an attempt to be in. An attempt's desired state only ever moves down this list.
enum class DesiredState : std::uint8_t { run, stop, kill, forget };
INSPAN_VALUES(DesiredState, run, stop, kill, forget)

enum class ExitKind : std::uint8_t {
  exited,  // The job exited by itself, with any code.
  stopped,
  max_duration,
  out_of_memory,
  start_failed,
  interrupted,   // The job's supervisor or its node went away.
  outputs_lost,  // The job succeeded, but its outputs could not be saved.
  over_share,    // The job held more of a GPU's memory than it was granted.
  gpu_error,     // The job failed after an error in a GPU that stays in service.
  over_disk,     // The job was filling a disk that the node's other jobs need.
  disk_full,     // The job failed while something else was filling such a disk.
};
INSPAN_VALUES(ExitKind, exited, stopped, max_duration, out_of_memory, start_failed, interrupted, outputs_lost,
              over_share, gpu_error, over_disk, disk_full)

// Whose fault it is that an attempt failed to start.
enum class Culprit : std::uint8_t {
  job,  // The job would fail anywhere, as with a command that does not exist.
  // The node is healthy, but lacks something that this job needs, such as its account or room for its `disk`.
  mismatch,
  node,  // The node would have failed other jobs too.
};
INSPAN_VALUES(Culprit, job, mismatch, node)

// How an attempt ended. Fields of this type are stored under the names `ending` and `exit`.
struct ExitStatus {
  ExitKind kind = ExitKind::exited;
  Time at;
  std::optional<int> exit_code;  // Signal N gives 128+N.
  std::string detail;
  Bytes output;                        // The size of all that the job wrote to stdout and stderr.
  std::optional<Sample> used;          // The job's resource usage over its whole life.
  std::optional<std::string> outputs;  // The hash of the bundle of outputs that was saved.
  std::optional<Culprit> culprit;      // Set if the attempt failed to start. Older agents leave it out.
  // The bytes that the processes of a failed host job passed to write(), for files or not.
  std::optional<Bytes> written;
  bool found_no_space = false;  // The last output of a failed job says that a disk was full.
  // How long before `at` the first of the job's ranks failed, where the launcher went on after that.
  std::optional<Duration> failed_before;
  bool lost_peer = false;  // The last output of a failed job says that a connection to a peer broke.
  // The bundle of a snapshot that the attempt was to start from, and that could not be read.
  std::optional<std::string> unreadable_snapshot;

  bool is_success() const { return kind == ExitKind::exited && exit_code == 0; }
  // Returns whether the job ended with its work in order, though perhaps not finished.
  bool is_clean() const { return exit_code == 0 || exit_code == kUnfinishedExitCode; }
  Time failed_at() const { return at - failed_before.value_or(Duration()); }
  friend bool operator==(const ExitStatus&, const ExitStatus&) = default;
};
INSPAN_FIELDS(ExitStatus, kind, at, exit_code, detail, output, used, outputs, culprit, written, found_no_space,
              failed_before, lost_peer, unreadable_snapshot)

// `Progress::exit` has this value in place of the hash of outputs that the server does not have yet.
inline constexpr std::string_view kUndeliveredOutputs = "undelivered";

// An attempt's status as its node reports it. `ending` is set only once every process is gone and the server has the
// log.
struct Progress {
  std::optional<Time> started_at;
  // Messages for the user, such as that the job starts in another folder than theirs.
  std::vector<std::string> notices;
  std::string held_up;  // Why the attempt cannot end or go on just now.
  std::optional<ExitStatus> ending;
  std::string preparing;  // What the attempt is doing before it starts, such as how far the pull of its image has come.
  bool pulling = false;
  std::string folder;   // The folder that a dev environment works in.
  bool frozen = false;  // The attempt's lease has ended, and its processes are frozen.
  // How the attempt's processes ended, while its log, samples or outputs are still on their way to the server. See
  // core/control/runs/delivery.h.
  std::optional<ExitStatus> exit;
  bool log_is_stuck = false;  // The job has exited, and `held_up` says why the rest of its log cannot leave the node.
  std::optional<Snapshot> snapshot;              // The latest snapshot that the server has.
  std::string save_problem;                      // Why the job's files have not been saved since that snapshot.
  std::vector<int> unreachable;                  // The jobs that a fenced job watches, and that do not answer it.
  bool left_gang = false;                        // The job is stopping, and answers its peers' heartbeats no more.
  std::optional<std::vector<RankStack>> stacks;  // The answer to `Orders::inspect`.

  friend bool operator==(const Progress&, const Progress&) = default;
};
INSPAN_FIELDS(Progress, started_at, notices, held_up, ending, preparing, pulling, folder, frozen, exit, log_is_stuck,
              snapshot, save_problem, unreachable, left_gang, stacks)

// What a node keeps about an attempt, so that a server whose store lacks the attempt, as after a restore, can adopt it.
struct Provenance {
  std::string name;  // The run's name.
  std::string project;
  std::string user;
  int jobs = 1;  // The number of jobs in the run.
  Grant grant;
  std::optional<RunId> parent;  // `parent` and `element` are as in Origin.
  int element = 0;
  std::optional<Duration> max_duration;
  bool master_decides = false;            // The run's `stop_criteria` is master-done.
  bool fenced = false;                    // As in Attempt.
  std::optional<std::string> checkpoint;  // The path of the run's checkpoint.

  friend bool operator==(const Provenance&, const Provenance&) = default;
};
INSPAN_FIELDS(Provenance, name, project, user, jobs, grant, parent, element, max_duration, master_decides, fenced,
              checkpoint)

// The server's record of one try at one job. An attempt is live from its assignment until it has an `ending`.
struct Attempt {
  AttemptKey key;
  std::string node;
  std::string incarnation;  // The node's incarnation when the attempt was assigned.
  Grant grant;
  Time assigned_at;
  // The desired state.
  DesiredState want = DesiredState::run;
  Progress progress;
  // The grant is reserved, but the node is not told until the jobs before this one in the startup order have started.
  bool held = false;
  // The cell binding of a guaranteed job.
  std::optional<CellBinding> seat;
  std::string fleet;    // The node's fleet when the attempt was assigned.
  bool leased = false;  // The supervisor freezes the job when its node's lease ends, so the attempt may be replaced.
  // What the server has cut or deleted of the log, and why. Empty if the server has the whole log.
  std::string log_loss;
  std::string outputs_loss;  // Why the server has deleted the outputs. Empty while it keeps them.
  // While the attempt only delivers its log and outputs, `grant` is empty and this field has the former grant.
  std::optional<Grant> released_grant;
  bool fenced = false;  // The job freezes within seconds of losing the server and a peer. See core/policy/gang_fence.h.
  StopCause stop_cause = StopCause::ordinary;

  bool live() const { return !progress.ending; }
  friend bool operator==(const Attempt&, const Attempt&) = default;
};
INSPAN_FIELDS(Attempt, key, node, incarnation, grant, assigned_at, want, progress, held, seat, fleet, leased, log_loss,
              outputs_loss, released_grant, fenced, stop_cause)

}  // namespace inspan
