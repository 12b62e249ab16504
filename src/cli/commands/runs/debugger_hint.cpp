#include "cli/commands/runs/debugger_hint.h"

#include "base/text/ascii.h"

namespace inspan::cli {

std::optional<std::string> debugger_hint(client::Client& client, const api::RunView& run) {
  if (run.status != Status::failed || run.elements || run.exit_code != 1) return std::nullopt;
  const Result<net::Response> end =
      client.call(api::kLogs, {.run = to_text(run.id), .job = run.failed_job.value_or(0), .tail = kKilobyte * 16}, {},
                  {.retry_timeout = Duration(), .quiet = true});
  // At the end of its input, pdb raises BdbQuit, or in newer versions exits just after its prompt.
  if (!end || (!contains(end->body, "bdb.BdbQuit") && !end->body.ends_with("(Pdb) \n"))) return std::nullopt;
  return "stopped in a debugger, which had no input; `inspan run --pty` gives breakpoint() a terminal";
}

}  // namespace inspan::cli
