// Explains why a run waits, in the API's types.
#pragma once

#include "protocol/api/routes.h"
#include "server/engine/forecaster.h"
#include "server/http/views/cluster_view.h"

namespace inspan::server {

// Explains a run that the scheduler has not started. It simulates on copies of the scheduler, so do not call it on the
// engine's thread. `renting` is what the autoscaler has to say about the run.
api::Why why_of(const scheduler::Scheduler& scheduler, RunId run, const Visible& visible, Duration grace, Time now,
                const std::optional<std::string>& renting);

Result<> explain_run(Call& call, StoreReaders& store, const api::RunParams& params, Forecaster& forecaster);

}  // namespace inspan::server
