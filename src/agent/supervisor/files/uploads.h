// Puts a job's uploads and saved folder in place before the job starts, with the job's own rights.
#pragma once

#include "agent/attempt/runtime.h"

namespace inspan::supervisor {

Result<> unpack_uploads(attempt::Runtime& runtime, const attempt::Job& job, const attempt::PrepareContext& context);

}  // namespace inspan::supervisor
