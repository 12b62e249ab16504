#include "cli/commands/cluster/project_apply.h"

#include <algorithm>

#include "base/json/text.h"
#include "cli/imports.h"
#include "protocol/api/usage.h"

namespace inspan::cli {
namespace {

std::string changes_text(const std::vector<api::ProjectPolicyChange>& changes) {
  std::string text;
  for (const api::ProjectPolicyChange& change : changes) {
    Table facts({{""}, {"", Fit::wrap}});
    const auto add = [&](const char* label, const std::string& now, const std::string& before, const char* none) {
      facts.add({{label, Colour::bold}, {now.empty() ? none : now, now == before ? Colour::none : Colour::green}});
      if (now != before && !change.is_new) facts.add({"  was", {before.empty() ? none : before, Colour::dim}});
    };
    facts.add({{"Project", Colour::bold}, change.name + (change.is_new ? " (new)" : "")});
    add("Guaranteed", change.guarantees, change.guarantees_before, "nothing");
    add("Limits", change.limits, change.limits_before, "none");
    for (const std::string& user : change.unknown_users)
      facts.add({{"Warning", Colour::yellow}, fmt::format("its limits name {}, who is not a user yet", user)});
    text += facts.render() + "\n";
  }
  return text;
}

Result<> warn_of_shortfall(Client& client, const config::Projects& projects) {
  INSPAN_TRY(usage, client.call(api::kUsage));
  for (const api::ProjectUsage& project : usage.projects) {
    if (std::ranges::count(projects, project.name, &ProjectPolicy::name) == 0) continue;
    for (const std::string& cause : project.shortfall)
      note(fmt::format("for now the guarantee of {} is short by {}", project.name, cause));
  }
  return {};
}

}  // namespace

Result<int> apply_projects(Client& client, const config::Projects& projects, const ConfirmOptions& confirm_options,
                           bool create) {
  const api::ProjectFiles files{{json::compact(config::long_form(projects))}};
  INSPAN_TRY(planned, client.call(api::kSetProjectPolicies, {true, create}, files));
  if (!confirm_options.json) print(changes_text(planned));
  if (confirm_options.json && confirm_options.dry_run) print_json(planned);
  if (confirm_options.dry_run) return 0;
  INSPAN_CHECK(term::require_consent(confirm_options.yes, "Apply these changes? No run is stopped."));
  INSPAN_TRY(applied, client.call(api::kSetProjectPolicies, {false, create}, files));
  confirm_options.json ? print_json(applied) : print("Applied\n");
  return warn_of_shortfall(client, projects).map([] { return 0; });
}

}  // namespace inspan::cli
