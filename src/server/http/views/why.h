// Why a run waits, in the API's terms.
#pragma once

#include "protocol/api/routes.h"
#include "server/http/views/cluster_view.h"

namespace inspan::server {

// Of a run that the scheduler has not started. It tries things out on copies, so it is not for the engine's thread.
// `renting` is what the autoscaler has to say of it.
api::Why why_of(const scheduler::Scheduler& scheduler, RunId run, const Visible& visible, Duration grace, Time now,
                const std::optional<std::string>& renting);

Result<> explain_run(Call& call, Readers& store, const api::RunParams& params);

}  // namespace inspan::server
