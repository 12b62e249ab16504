// The policy of submission: whether a request makes a new run, repeats an earlier request, updates a live run, or is
// refused. The server and the simulation both submit through it.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/types/result.h"
#include "core/control/runs/revisions.h"
#include "core/control/state.h"

namespace inspan::control {

// A run that a submission names under `after`, as it was found when the request was read.
struct NamedDependency {
  RunId run;
  std::string name;
  std::string user;
  Status status = Status::pending;  // The run may have ended since.
  bool needs_success = true;
};

// Returns whether the jobs of a live run and of a new submission would differ in what the core cannot see, such as the
// values of their variables.
using InputsDiffer = std::function<bool(const Submission& live, const Submission& wanted)>;

// What a request says besides the run itself.
struct SubmitOptions {
  std::vector<NamedDependency> after;
  bool must_not_rent = false;  // The request is refused as `would_rent` if a machine may be rented for it.
  InputsDiffer inputs_differ;  // If this is set, a live run of the same name is updated where that is possible.
};

// Looks up what only the store has: finished runs, and earlier updates. The default is an empty history.
class RunHistory {
 public:
  virtual ~RunHistory() = default;
  // Returns the run that was made or updated under the submission's project, user and idempotency key.
  virtual Result<std::optional<RunId>> run_with_key(const Submission& /*submission*/) const { return std::nullopt; }
  virtual Result<Status> final_status(RunId run) const { return fail(ErrorKind::not_found, "there is no run {}", run); }
};

// Returns the run that the request has made, repeated or updated. A new run gets its id, its time and, if its spec has
// none, a name. A request that is refused changes nothing.
Result<RunId> on_submit(State& state, Submission submission, Time now, const SubmitOptions& options = {},
                        const RunHistory& history = {});

// What a submission would do to a live run of the same name.
struct SubmitPreview {
  bool name_is_live = false;
  std::optional<Update> update;  // If this is absent, the live run would have to be stopped first.
};

// Checks and completes the submission as `on_submit` would, once any run of the same name has been stopped.
Result<SubmitPreview> preview_submission(const State& state, Submission& submission, const InputsDiffer& inputs_differ);

// Returns whether a machine may be rented for any of the submission's jobs or replicas.
bool may_rent(const State& state, Submission submission);

// Fills in what the spec leaves to its project. Fails if the run is past a limit, or its jobs could never start.
Result<> complete_spec(const State& state, Submission& submission);

// Returns why the run is infeasible, or nothing if a node could hold it or a fleet could rent one that does.
std::optional<std::string> why_never(const State& state, const Submission& submission);

}  // namespace inspan::control
