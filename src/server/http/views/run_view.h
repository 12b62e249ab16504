// Runs and attempts in the API's terms.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "protocol/api/metrics.h"
#include "protocol/api/runs.h"
#include "server/http/call.h"

namespace inspan::server {

// A job takes about so much memory in a view and in its JSON.
inline constexpr Bytes kWeightOfJobView = kKilobyte;

api::Amounts amounts_of(Millicores cpus, Bytes memory, MilliGpus gpus);
api::Amounts amounts_of(const scheduler::Load& load);

// By its latest sample; all null if that is old.
Result<api::Amounts> used_now(Readers& store, const AttemptKey& key, const Grant& grant);

// A job that has no attempt yet, or one that is only planned.
api::JobView view_of(const RunSpec& spec, int job);
void show_grant(const Grant& grant, api::JobView& view);

api::JobView view_of(const Run& run, const Attempt& attempt);

// The latest unless a number is given. Absent if the job has had none.
Result<std::optional<Attempt>> find_attempt(Readers& store, const Run& run, int job, std::optional<int> number);

// A view for a list has only the first of a run's variables and, if the run has had no nodes, of its jobs.
enum class Extent : std::uint8_t { whole, for_list };

// With no word of what its live jobs use.
api::RunView view_of(const Run& run, Extent extent = Extent::whole);

// From the store alone.
Result<api::RunView> view_of(Readers& store, const Run& run, Extent extent = Extent::whole);

// Adds what only the engine knows (why a run waits, whether its node is silent), and calls `then` on a worker's thread.
void with_live_facts(Call& call, std::vector<api::RunView> views,
                     std::function<Result<>(Readers&, std::vector<api::RunView>&)> then);

Result<> answer_with_run(Call& call, Readers& store, const Run& run);

// For the engine to call with the run that a change was about.
std::function<void(Result<RunId>)> answer_with_run_later(Call& call);

// Asks the nodes of a running run for their latest samples, and has the call wait briefly if those in the store are
// old. Gives whether it waits.
Result<bool> wait_for_fresh_samples(Call& call, Readers& store, const Run& run);

}  // namespace inspan::server
