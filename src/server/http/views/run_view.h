// Converts runs and attempts to the API's types.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "protocol/api/metrics.h"
#include "protocol/api/runs.h"
#include "server/http/call.h"

namespace inspan::server {

// A job takes about so much memory in a view and in its JSON.
inline constexpr Bytes kJobViewMemoryEstimate = kKilobyte;

std::optional<std::string> printable_or_null(const std::string& text);

api::Amounts amounts_of(Millicores cpus, Bytes memory, MilliGpus gpus);
api::Amounts amounts_of(const scheduler::Load& load);

// Returns what the attempt uses by its latest sample. Every amount is null if that sample is old.
Result<api::Amounts> used_now(StoreReaders& store, const AttemptKey& key, const Grant& grant);

// Returns the view of a job that has no attempt yet, or that is only planned.
api::JobView view_of(const RunSpec& spec, int job);
void show_grant(const Grant& grant, api::JobView& view);

api::JobView view_of(const Run& run, const Attempt& attempt);

// Returns how many jobs the attempt with that number had, or the latest. It varies for a run with a range of nodes.
Result<int> count_jobs(StoreReaders& store, const Run& run, std::optional<int> number);

// Finds a job's attempt with that number, or its latest. Returns nothing if the job has had no attempt.
Result<std::optional<Attempt>> find_attempt(StoreReaders& store, const Run& run, int job, std::optional<int> number);

// A view for a list has only the first of a run's variables and, if the run has had no nodes, of its jobs. Of its
// story, it has only the last attempt.
enum class Extent : std::uint8_t { whole, for_list };

// Returns the run's view without the current use of its live jobs.
api::RunView view_of(const Run& run, Extent extent = Extent::whole);

// Returns the run's view with that use, from the store alone.
Result<api::RunView> view_of(StoreReaders& store, const Run& run, Extent extent = Extent::whole);

}  // namespace inspan::server
