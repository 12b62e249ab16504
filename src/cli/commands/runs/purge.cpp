#include "cli/commands/runs/purge.h"

#include <memory>
#include <string>
#include <vector>

#include "base/text/text.h"
#include "cli/commands.h"
#include "cli/imports.h"
#include "protocol/api/purge.h"
#include "term/prompt.h"

namespace inspan::cli {
namespace {

struct PurgeArgs : CommonArgs {
  std::vector<std::string> runs;
  bool yes = false;
};

// Purges a run with all of its child runs, which the server takes a page at a time.
Result<api::PurgeResult> purge_whole(Client& client, RunId id) {
  api::PurgeResult whole{.next = RunId()};
  while (whole.next) {
    INSPAN_TRY(page, client.call(api::kPurge, {.run = to_text(id)}, {*whole.next}));
    whole = {page.name, id, whole.elements + page.elements, whole.freed_bytes + page.freed_bytes, page.next};
  }
  return whole;
}

Result<int> purge(const PurgeArgs& args) {
  INSPAN_TRY(client, Client::open(args.project));
  std::vector<RunId> ids;
  std::vector<std::string> names;
  for (const std::string& name : args.runs) {
    INSPAN_TRY(run, client->call(api::kShowRun, {.run = name}));
    if (!is_final(run.status))
      return fail(ErrorKind::conflict, "{0} has not finished, so nothing was deleted; `inspan stop {0}` stops it",
                  run.name);
    ids.push_back(run.id);
    names.push_back(run.elements ? fmt::format("{} with its {}", run.name, counted(run.elements->made, "run"))
                                 : run.name);
  }
  INSPAN_CHECK(term::require_consent(
      args.yes, fmt::format("Delete the logs, uploads, outputs and working folders of {}?", listed(names)),
      "nothing was deleted"));
  std::vector<api::PurgeResult> all;
  for (const RunId id : ids) {
    INSPAN_TRY(purged, purge_whole(*client, id));
    if (!args.json)
      print(fmt::format("purged {}, which freed {} on the server\n", purged.name, to_text(purged.freed_bytes)));
    all.push_back(std::move(purged));
  }
  if (args.json) print_json(all);
  return 0;
}

}  // namespace

flags::Command purge_command() {
  const auto args = std::make_shared<PurgeArgs>();
  return with_common_flags(
      {.name = "purge",
       .summary = "Delete finished runs' logs, files and working folders",
       .examples = "The runs stay in `ps -a` and in `usage`. An array's elements are purged with it.\n\n"
                   "Example:\n  inspan purge train -y",
       .options = {{"RUN", &args->runs, "", "Runs' names or ids", true, flags::Completion::runs},
                   {"-y,--yes", &args->yes, "", "Do not ask for confirmation"}}},
      args, purge);
}

}  // namespace inspan::cli
