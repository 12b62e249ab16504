#include "cli/views/plan_view.h"

#include <algorithm>
#include <span>

#include "base/os/file.h"
#include "base/os/system.h"
#include "base/text/cron.h"
#include "base/text/text.h"
#include "cli/commands/runs/why.h"
#include "cli/views/formatting.h"
#include "cli/views/offer_view.h"
#include "cli/views/renting_view.h"
#include "core/model/recovery.h"

namespace inspan::cli {
namespace {

constexpr std::size_t kJobsShown = 8;

std::string retry_text(const std::optional<Retry>& retry) {
  if (!retry) return "off";
  std::vector<std::string> events;
  if (retry->on_no_capacity) events.emplace_back("no-capacity");
  if (retry->on_interruption) events.emplace_back("interruption");
  if (retry->on_error) events.emplace_back("error");
  std::vector<std::string> parts;
  // `duration` does not apply to timeouts.
  if (!events.empty()) parts.push_back(fmt::format("on {}, for {}", listed(events), to_text(retry->duration)));
  if (retry->on_timeout)
    parts.push_back(fmt::format("on timeout (max_duration, or exit code {})", kUnfinishedExitCode));
  if (retry->on_timeout || (retry->on_error && retry->max_attempts))
    parts.push_back("at most " + counted(retry->max_attempts.value_or(kDefaultMaxAttempts), "attempt"));
  return joined(parts, "; ");
}

std::string where_text(const RunSpec& spec, const api::Plan& plan) {
  if (plan.image)
    return fmt::format("in a {}container of {}", spec.privileged || spec.docker ? "privileged " : "",
                       printable(*plan.image));
  const bool uploads = spec.dev || !spec.files.empty() || !spec.repos.empty();
  const std::string folder =
      spec.working_dir.value_or(uploads ? "a working folder of its own" : os::parent_of(os::absolute(".")));
  return fmt::format("on the host, in {}, with your environment, as {}", printable(folder), plan.unix_user);
}

Cell start_cell(const RunSpec& spec, const api::Plan& plan) {
  std::vector<std::string> others;
  others.reserve(spec.after.size());
  for (const Dependency& dependency : spec.after) others.push_back(dependency.run);
  if (!others.empty()) return {"after " + listed(others), Colour::yellow};
  if (const auto first = next_firing(spec.schedule, os::now()))
    return {"on its schedule, first at " + local_time(*first), Colour::yellow};
  const auto begins_with_none = [](const ReplicaGroup& group) { return group.replicas.least == 0; };
  if (spec.service && !plan.update && std::ranges::all_of(spec.service->all_groups(), begins_with_none))
    return {"at its first request", Colour::yellow};
  if (plan.waits_for) return {"later: " + *plan.waits_for, Colour::yellow};
  return {plan.evicts.empty() ? "now" : "once the evicted runs have stopped", Colour::green};
}

std::string replicas_text(const Service& service) {
  std::vector<std::string> parts;
  for (const ReplicaGroup& group : service.all_groups()) {
    parts.push_back((service.groups.empty() ? "" : group.name + ": ") + to_text(group.replicas));
    if (group.scaling)
      parts.back() += fmt::format(", by {} of {} each", name_of(group.scaling->metric), group.scaling->target);
  }
  return joined(parts, "; ");
}

std::string update_text(const RunSpec& spec, const std::string& update) {
  if (update == "none")
    return spec.service ? "nothing; --restart gives it new replicas anyway" : "nothing; --force starts it anew";
  return update == "rolling" ? "its replicas, one at a time, each once its replacement is ready"
                             : "the active run, without a restart";
}

std::string victims_text(const std::vector<api::Victim>& victims) {
  std::vector<std::string> parts;
  parts.reserve(victims.size());
  for (const api::Victim& victim : victims) {
    parts.push_back(fmt::format("{} ({} in {}, {})", victim.name.value_or("a run"), victim.user, victim.project,
                                amounts_text(victim.granted)));
  }
  return listed(parts);
}

std::string priority_text(const api::Plan& plan) {
  if (plan.priority == plan.priority_against_others) return std::to_string(plan.priority);
  return fmt::format("{} among your own runs, and {} against other people's", plan.priority,
                     plan.priority_against_others);
}

}  // namespace

std::string plan_text(const RunSpec& spec, const api::Plan& plan) {
  Table facts({{""}, {"", Fit::wrap}});
  const auto add = [&](const char* label, Cell value) { facts.add({{label, Colour::bold}, std::move(value)}); };
  add("Run", spec.name.value_or("(a made-up name)"));
  add("Project", plan.project);
  add("User", plan.user);
  add("Runs", where_text(spec, plan));
  if (const std::string resources = resources_text(spec); !resources.empty()) add("Resources", printable(resources));
  if (spec.service) add("Replicas", replicas_text(*spec.service));
  if (spec.service && !spec.service->auth) add("Callers", {"anyone who can reach the server", Colour::yellow});
  if (plan.update) add("Changes", {update_text(spec, *plan.update), Colour::yellow});
  if (plan.update && plan.update != "rolling") return facts.render() + "\n";
  if (const auto& array = spec.array) {
    add("Array", fmt::format("{}..{}{}", array->first, array->last,
                             array->limit ? fmt::format(", {} at once", *array->limit) : ""));
  }
  std::vector<std::string> sent;
  sent.reserve(spec.files.size() + spec.repos.size());
  for (const FileMapping& file : spec.files) sent.push_back(file.local_path);
  for (const Repo& repo : spec.repos) sent.push_back(repo.local_path.value_or("a clone for " + repo.path));
  if (!sent.empty()) add("Sends", printable(listed(sent)));
  if (!spec.outputs.empty()) add("Saves", printable(listed(spec.outputs)));
  if (const auto& checkpoint = spec.checkpoint) {
    add("Checkpoint", fmt::format("{}, saved every {} and put back for each attempt", printable(checkpoint->path),
                                  to_text(checkpoint->every)));
  }
  if (plan.priority != 0) add("Priority", priority_text(plan));
  if (plan.preemptible) add("Preemptible", "yes: it may be evicted, and then goes back in the queue");
  add("Max duration", plan.max_duration_ms ? to_text(*plan.max_duration_ms) : "off");
  if (spec.stop_signal) add("Stop signal", "SIG" + *spec.stop_signal);
  if (!spec.service) add("Retry", retry_text(spec.retry));
  if (plan.active_run && !plan.update)
    add("Replaces", {"the active run " + *plan.active_run + ", which is stopped first", Colour::red});
  if (!plan.evicts.empty()) add("Evicts", {victims_text(plan.evicts), Colour::red});
  if (plan.may_rent) add("Rents", {rents_text(plan), Colour::red});
  add("Starts", start_cell(spec, plan));
  if (plan.why && spec.after.empty() && spec.schedule.empty()) {
    for (const api::Reason& reason : std::span(plan.why->reasons).subspan(1)) add("", {reason.message, Colour::yellow});
    add_forecast_rows(*plan.why, facts);
  }
  std::string text = facts.render();
  for (const api::JobView& job : std::span(plan.jobs).first(std::min(kJobsShown, plan.jobs.size()))) {
    if (job.node)
      text +=
          fmt::format("\n{} on {}{}\n{}", spec.service ? "Its next replica" : fmt::format("Job {}", job.job), *job.node,
                      job.guaranteed ? ", guaranteed"
                      : job.price    ? fmt::format(", at {} an hour for its share of the node", price_text(*job.price))
                                     : "",
                      grant_text(job, false));
  }
  if (plan.jobs.size() > kJobsShown) text += fmt::format("\nand {} more\n", plan.jobs.size() - kJobsShown);
  return text + "\n";
}

}  // namespace inspan::cli
