// The work of inspan-supervisor: running one attempt from its start until its last process is gone. The agent spawns
// the supervisor (jobs/supervisors.h), whose main.cpp calls `supervise`. That is step 3 of the path that agent.h lists.
// The next step is `Runtime::start` (attempt/runtime.h), which `run_attempt` in supervise.cpp calls.
//
// States (the code has no enum for them):
//   - Preparing: the runtime is prepared, the uploads are unpacked, and a leased job waits for its lease. An error or a
//     stop request here ends the attempt without starting the job.
//   - Running: a poll loop copies the job's output, accepts sessions, follows the job's ranks, and watches the
//     orders and the deadlines.
//   - Frozen: the lease has expired. The clocks of `max_duration` and `stop_duration` stand still, and a stop order
//     waits for the thaw. A kill does not wait.
//   - Stopping: the job gets its stop signal, because of a stop order, a shutdown, `max_duration` or a rank's crash. It
//     has `stop_duration` in which to exit, or less if it is stuck on a dead peer. See graceful_stop.h.
//   - Killing: SIGKILL is repeated until no process is left. This follows a kill order, the end of `stop_duration`, an
//     OOM kill, or the node's running out of processes. It also begins half a second after the job's first process has
//     exited by itself.
//   - Finishing: the rest of the log is written, the outputs are saved, and the runtime is cleaned up.
//
// Invariants:
//   - At most one start: ending.json exists durably before `supervise` is called, and an agent that finds the file does
//     not start the attempt again.
//   - Announced start: the supervisor writes `kJobStarts` to the `news` FIFO before it starts the job.
//   - No escape: the supervisor is a subreaper and the job has a cgroup where the node allows one, so a process that
//     detaches is still found and killed.
//   - Complete end: the exit status is written only after every process of the job is gone and all of its output is in
//     the log.
//   - Fencing: a leased job starts only under a valid lease, is frozen when the lease expires, and is killed by the
//     kernel if the supervisor dies.
//   - Independence: `max_duration` and `stop_duration` hold while the agent or the server is away.
//   - Masking: the job's secrets are masked in the log, the progress and the exit status.
#pragma once

#include "agent/attempt/folder.h"
#include "agent/supervisor/status_writer.h"

namespace inspan::supervisor {

// Runs the attempt, and returns its exit status for the caller to publish.
ExitStatus supervise(const attempt::Folder& folder, const attempt::Record& record, const attempt::Job& job,
                     StatusWriter& status_writer);

// Kills the processes and removes the container that an attempt's dead supervisor left. Returns the exit status
// `interrupted`.
ExitStatus clean_up_orphans(const attempt::Record& record, StatusWriter& status_writer);

}  // namespace inspan::supervisor
