#include "api/restore.h"
#include "cli/asking.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "model/text.h"
#include "os/system.h"

namespace inspan::cli {
namespace {

std::string text_of(const api::Differences& found) {
  std::string text;
  const auto add = [&](const std::string& heading, const std::vector<std::string>& names) {
    if (!names.empty()) text += paragraph(heading, Colour::bold) + "  " + joined(names, "\n  ") + "\n";
  };
  std::vector<std::string> silent;
  for (const api::NodeDifference& node : found.nodes) {
    if (!node.connected) silent.push_back(node.name);
    add(fmt::format("On {}, and not in the backup. Those that still run will be killed:", node.name), node.unknown);
    add(fmt::format("In the backup, and no longer on {}. They will fail, be retried or start:", node.name),
        node.missing);
  }
  add("Waiting at the time of the backup. They will start, though they may have run since:", found.pending);
  add("Rented since the backup. They will be deleted:", found.machines);
  add("Not connected, so nothing is known of them:", silent);
  return paragraph(fmt::format("The backup's last change was {} ago.", to_text(os::now() - *found.restored_from))) +
         (text.empty() ? "The nodes do not differ from it.\n" : text);
}

Result<int> resume(const Asking& given) {
  INSPAN_TRY(client, Client::open({}));
  INSPAN_TRY(found, client->call(api::kRestore));
  if (given.json) print_json(found);
  if (!given.json) print(found.restored_from ? text_of(found) : "The cluster is not paused.\n");
  if (!found.restored_from || given.dry_run) return 0;
  INSPAN_CHECK(require_consent(given.yes, "Resume?", "the cluster stays paused"));
  INSPAN_CHECK(client->call(api::kResume));
  if (!given.json) print("The cluster has resumed.\n");
  return 0;
}

}  // namespace

flags::Command resume_command() {
  const auto given = std::make_shared<Asking>();
  return {.name = "resume",
          .summary = "After a restore: show how the nodes differ from the backup, and end the pause",
          .examples = "Stop any run that must not start again first.\n\nExample:\n  inspan server resume --dry-run",
          .options = {{"-y,--yes", &given->yes, "", "Do not ask"},
                      {"--dry-run", &given->dry_run, "", "Only show the differences"},
                      {"--json", &given->json, "", "Print JSON"}},
          .run = [given] { return resume(*given); }};
}

}  // namespace inspan::cli
