#include "core/model/project_policy.h"

#include <fmt/core.h>

#include "base/text/text.h"

namespace inspan {

int ProjectPolicy::guaranteed_gpus() const {
  int sum = 0;
  for (const Guarantee& guarantee : guarantees) sum += guarantee.gpus();
  return sum;
}

std::string to_text(const Guarantee& guarantee) {
  std::string text = (guarantee.count > 1 ? fmt::format("{} x ", guarantee.count) : "") + to_text(guarantee.gpu);
  if (text.find_first_not_of("0123456789 x") == std::string::npos)
    text += guarantee.gpu.count.min == 1 ? " GPU" : " GPUs";
  if (guarantee.nodes > 1) text += fmt::format(" on {} nodes", guarantee.nodes);
  if (guarantee.within) text += fmt::format(" within a {}", name_of(*guarantee.within));
  return text;
}

std::string to_text(const std::vector<Guarantee>& guarantees) {
  std::vector<std::string> parts;
  parts.reserve(guarantees.size());
  for (const Guarantee& guarantee : guarantees) parts.push_back(to_text(guarantee));
  return listed(parts);
}

std::string to_text(const Quota& caps) {
  std::vector<std::string> parts;
  if (caps.gpus) parts.push_back(to_text(*caps.gpus) + (caps.gpus == kWholeGpu ? " GPU" : " GPUs"));
  if (caps.cpus) parts.push_back(to_text(*caps.cpus) + (caps.cpus == kCore ? " core" : " cores"));
  if (caps.memory) parts.push_back(to_text(*caps.memory));
  if (caps.runs) parts.push_back(counted(*caps.runs, "run"));
  if (caps.waiting_runs) parts.push_back(counted(*caps.waiting_runs, "waiting run"));
  return joined(parts, ", ");
}

std::string limits_text(const ProjectPolicy& terms) {
  const Limits& limits = terms.limits;
  std::vector<std::string> parts;
  if (limits.project != Quota()) parts.push_back(to_text(limits.project));
  if (limits.per_user != Quota()) parts.push_back("each user " + to_text(limits.per_user));
  for (const auto& [user, caps] : limits.users) parts.push_back(user + " " + to_text(caps));
  if (limits.hourly_cost) parts.push_back(to_text(*limits.hourly_cost) + " an hour");
  if (limits.default_duration) parts.push_back(to_text(*limits.default_duration) + " by default");
  if (limits.max_duration) parts.push_back(to_text(*limits.max_duration) + " at most");
  if (limits.default_priority > 0) parts.push_back(fmt::format("priority {} by default", limits.default_priority));
  if (limits.max_priority > 0) parts.push_back(fmt::format("priority counts up to {}", limits.max_priority));
  if (terms.preemptible) parts.emplace_back("preemptible by default");
  if (const auto& rule = terms.idle_gpus) {
    parts.push_back(fmt::format("GPUs under {}% busy: a warning after {}, a stop after {}", rule->below_percent,
                                to_text(rule->warning_at()), to_text(rule->stop_after)));
  }
  return joined(parts, "; ");
}

}  // namespace inspan
