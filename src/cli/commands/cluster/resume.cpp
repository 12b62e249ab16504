// `inspan server resume` shows how the nodes differ from a restored backup, and ends the pause.
#include <algorithm>

#include "base/os/system.h"
#include "base/text/text.h"
#include "cli/commands.h"
#include "cli/imports.h"
#include "protocol/api/restore.h"
#include "term/prompt.h"

namespace inspan::cli {
namespace {

struct ResumeArgs : ConfirmOptions {
  bool kill = false;
};

std::vector<std::string> jobs_of(const api::NodeRestoreDiff& node, api::Resolution wanted, bool kills) {
  std::vector<std::string> names;
  for (std::size_t i = 0; i < node.unknown.size(); ++i) {
    // An older server sends no `jobs`, and kills all unknown attempts.
    const bool is_listed = i < node.jobs.size();
    if ((is_listed && !kills ? node.jobs[i].resolution : api::Resolution::killed) == wanted)
      names.push_back(node.unknown[i] + (is_listed && node.jobs[i].ended ? ", which has ended" : ""));
  }
  return names;
}

std::string text_of(const api::RestoreDiff& found, bool kills) {
  std::string text;
  const auto add = [&](const std::string& heading, const std::vector<std::string>& names) {
    if (!names.empty()) text += paragraph(heading, Colour::bold) + "  " + joined(names, "\n  ") + "\n";
  };
  std::vector<std::string> silent;
  for (const api::NodeRestoreDiff& node : found.nodes) {
    if (!node.connected) silent.push_back(node.name);
    add(fmt::format("Jobs on {} that are not in the backup. They will be adopted, and keep running:", node.name),
        jobs_of(node, api::Resolution::adopted, kills));
    add(fmt::format(
            "Jobs on {0} that are not in the backup. They will be left to end, and {0} takes no work until then:",
            node.name),
        jobs_of(node, api::Resolution::left_to_end, kills));
    add(fmt::format("Jobs on {} that {}. Those that still run will be killed:", node.name,
                    kills ? "are not active in the backup" : "have since been stopped or replaced"),
        jobs_of(node, api::Resolution::killed, kills));
    add(fmt::format("Jobs that are in the backup but no longer on {}. They will fail, be retried or start:", node.name),
        node.missing);
  }
  add("Runs that were waiting at the time of the backup. They will start, though they may have run since:",
      found.pending);
  add(kills ? "Machines rented since the backup. They will be deleted, with any jobs that they have:"
            : "Machines rented since the backup. They may have jobs, so they stay, and are paid for, until `inspan "
              "node remove`:",
      found.machines);
  add("Nodes that are not connected, so their jobs are unknown:", silent);
  return paragraph(fmt::format("The backup's last change was {} ago.",
                               to_text(std::max(os::now() - *found.restored_from, Duration())))) +
         (text.empty() ? "The nodes do not differ from the backup.\n" : text);
}

Result<int> resume_server(const ResumeArgs& args) {
  INSPAN_TRY(client, Client::open({}));
  INSPAN_TRY(found, client->call(api::kRestoreDiff));
  if (args.json) print_json(found);
  if (!args.json) print(found.restored_from ? text_of(found, args.kill) : "The cluster is not paused.\n");
  if (!found.restored_from || args.dry_run) return 0;
  INSPAN_CHECK(term::require_consent(args.yes, "Resume?", "the cluster stays paused"));
  INSPAN_CHECK(client->call(api::kResumeCluster, {}, {args.kill}));
  if (!args.json) print("The cluster has resumed.\n");
  return 0;
}

}  // namespace

flags::Command resume_command() {
  const auto args = std::make_shared<ResumeArgs>();
  return {.name = "resume",
          .summary = "End the pause after a restore, showing first how the nodes differ from the backup",
          .examples = "First stop any run that must not start again.\n\nExample:\n  inspan server resume --dry-run",
          .options = {{"-y,--yes", &args->yes, "", "Do not ask for confirmation"},
                      {"--dry-run", &args->dry_run, "", "Only show the differences"},
                      {"--kill", &args->kill, "",
                       "Kill the jobs and delete the machines that the backup lacks, instead of keeping them"},
                      {"--json", &args->json, "", "Print JSON"}},
          .run = [args] { return resume_server(*args); }};
}

}  // namespace inspan::cli
