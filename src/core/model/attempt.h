// One try at one job.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/types/describe.h"
#include "core/model/grant.h"
#include "core/model/sample.h"

namespace inspan {

using RunId = std::int64_t;

struct AttemptKey {
  RunId run = 0;
  int job = 0;
  int number = 0;  // from 1

  friend auto operator<=>(const AttemptKey&, const AttemptKey&) = default;
};
INSPAN_FIELDS(AttemptKey, run, job, number)

std::string to_text(const AttemptKey& key);  // 12-0-1; names its folders and cgroups
std::optional<AttemptKey> parse_attempt_key(std::string_view text);

// What the server wants of an attempt. It only ever moves down this list.
enum class Want : std::uint8_t { run, stop, kill, forget };
INSPAN_VALUES(Want, run, stop, kill, forget)

enum class EndKind : std::uint8_t {
  exited,  // by itself, with any code
  stopped,
  max_duration,
  out_of_memory,
  start_failed,
  interrupted,   // its supervisor or its node went away
  outputs_lost,  // it succeeded, but what it made could not be saved
  over_share,    // it held more of a GPU's memory than it was granted
  gpu_error,     // it failed after an error in a GPU that stays in service
  over_disk,     // it was filling a disk that the node's other jobs need
  disk_full,     // it failed while something else was filling such a disk
};
INSPAN_VALUES(EndKind, exited, stopped, max_duration, out_of_memory, start_failed, interrupted, outputs_lost,
              over_share, gpu_error, over_disk, disk_full)

// Why an attempt failed to start.
enum class Culprit : std::uint8_t {
  job,       // It would fail anywhere, as with a command that does not exist.
  mismatch,  // The node is sound, but lacks something that this job needs, such as its account or room for its `disk`.
  node,      // The node would have failed other jobs too.
};
INSPAN_VALUES(Culprit, job, mismatch, node)

struct Ending {
  EndKind kind = EndKind::exited;
  Time at;
  std::optional<int> exit_code;  // 128+N for signal N
  std::string detail;
  Bytes output;                        // all it wrote to stdout and stderr
  std::optional<Sample> used;          // over its whole life
  std::optional<std::string> outputs;  // the hash of the bundle that was saved
  std::optional<Culprit> culprit;      // Set when it failed to start. Older agents do not say.
  std::optional<Bytes> written;        // What the processes of a failed host job passed to write(), for files or not.
  bool found_no_space = false;         // The last output of a job that failed says that a disk was full.

  friend bool operator==(const Ending&, const Ending&) = default;
};
INSPAN_FIELDS(Ending, kind, at, exit_code, detail, output, used, outputs, culprit, written, found_no_space)

// An exit has this in place of the hash of outputs that the server does not have yet.
inline constexpr std::string_view kUndeliveredOutputs = "undelivered";

// What the node knows of an attempt. It has an ending only once every process is gone and the server has the log.
struct Progress {
  std::optional<Time> started_at;
  std::vector<std::string> notices;  // for the user, such as that it starts in another folder than theirs
  std::string held_up;               // why it cannot end or go on just now
  std::optional<Ending> ending;
  std::string preparing;  // what it is doing before it starts, such as how far its image has come
  bool pulling = false;
  std::string folder;   // that a dev environment works in
  bool frozen = false;  // Its lease has ended, and its processes stand still.
  // How its processes ended, while its log, samples or outputs are still on their way. See
  // core/control/runs/delivery.h.
  std::optional<Ending> exit;
  bool log_is_stuck = false;  // The job has exited, and `held_up` says why the rest of its log cannot leave the node.

  friend bool operator==(const Progress&, const Progress&) = default;
};
INSPAN_FIELDS(Progress, started_at, notices, held_up, ending, preparing, pulling, folder, frozen, exit, log_is_stuck)

// What a node keeps about an attempt for a server whose store lacks it, as after a restore.
struct Provenance {
  std::string name;  // of the run
  std::string project;
  std::string user;
  int jobs = 1;  // in the run
  Grant grant;
  std::optional<RunId> parent;  // These two are as in Origin.
  int element = 0;
  std::optional<Duration> max_duration;
  bool master_decides = false;  // Its `stop_criteria` is master-done.

  friend bool operator==(const Provenance&, const Provenance&) = default;
};
INSPAN_FIELDS(Provenance, name, project, user, jobs, grant, parent, element, max_duration, master_decides)

struct Attempt {
  AttemptKey key;
  std::string node;
  std::string incarnation;  // the node's, when it was assigned
  Grant grant;
  Time assigned_at;
  Want want = Want::run;
  Progress progress;
  bool held = false;  // booked, but its node is not told until the jobs before it in the startup order have started
  std::optional<Seat> seat;
  std::string fleet;         // its node's
  bool leased = false;       // Its supervisor freezes it when its node's lease ends, so it may be replaced.
  std::string log_loss;      // Says what the server has cut or deleted of its log, and why. Empty if it has all of it.
  std::string outputs_loss;  // Says why the server has deleted its outputs. Empty while it keeps them.
  std::optional<Grant> released_grant;  // While it only delivers, `grant` is empty and this is what it had.

  bool live() const { return !progress.ending; }
  friend bool operator==(const Attempt&, const Attempt&) = default;
};
INSPAN_FIELDS(Attempt, key, node, incarnation, grant, assigned_at, want, progress, held, seat, fleet, leased, log_loss,
              outputs_loss, released_grant)

}  // namespace inspan
