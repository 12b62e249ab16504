#include "cli/views/service_view.h"

#include <algorithm>

#include "base/text/text.h"
#include "cli/views/formatting.h"

namespace inspan::cli {
namespace {

std::string milliseconds(double count) {
  if (count >= 1000) return fmt::format("{:.1f}s", count / 1000);
  return fmt::format("{:.{}f}ms", count, count < 10 ? 1 : 0);
}

Colour colour_of(const std::string& state) {
  if (state == "ready") return Colour::green;
  return state == "failing" || state == "unreachable" ? Colour::red : Colour::yellow;
}

}  // namespace

std::string traffic_text(const api::TrafficView& traffic) {
  std::string text =
      traffic.requests == 0 ? "no requests" : fmt::format("{:.3g} requests/s", traffic.requests_per_second);
  if (traffic.requests_per_second >= 1000) text = fmt::format("{:.0f} requests/s", traffic.requests_per_second);
  if (traffic.median_latency_ms) text += ", median " + milliseconds(*traffic.median_latency_ms);
  return text;
}

void add_access_rows(const api::RunView& run, Table& facts) {
  const auto add = [&](const char* label, const std::optional<std::string>& value) {
    if (value) facts.add({{label, Colour::bold}, *value});
  };
  if (const auto& environment = run.environment) {
    add("Folder", environment->folder);
    if (!is_final(run.status)) add("Log in", fmt::format("{}, after `inspan attach {}`", environment->ssh, run.name));
    add("Link", environment->link);
    if (environment->inactivity_duration_ms)
      add("Stops", fmt::format("once nobody has been connected for {}", to_text(*environment->inactivity_duration_ms)));
    if (is_final(run.status) && environment->keeps_folder)
      add("Folder", "kept; apply the file again under this name to get the folder back");
  }
  if (!run.service || !run.service->url) return;
  const api::ServiceView& service = *run.service;
  add("Address", service.url);
  if (service.own_url != service.url) add("In a browser", service.own_url);
  if (service.model) add("Model", fmt::format("{} at {}", *service.model, service.model_url.value_or(kUnknown)));
  add("Callers", service.auth ? "members of " + run.project + ", with their token" : "anyone who can reach the server");
}

std::string replicas_text(const api::ServiceView& service) {
  if (!service.url) return "";
  const api::TrafficView& traffic = service.traffic;
  std::string line =
      fmt::format("In the last {}: {}", to_text(std::max<Duration>(traffic.span_ms, std::chrono::seconds(1))),
                  traffic_text(traffic));
  if (traffic.p99_latency_ms)
    line += fmt::format(" and p99 {} to the first byte, {} failed", milliseconds(*traffic.p99_latency_ms),
                        traffic.failures);
  line += fmt::format(". Now: {} in flight, {} waiting.", traffic.in_flight, traffic.waiting);
  const bool has_groups =
      std::ranges::any_of(service.replicas, [](const auto& replica) { return replica.group != "0"; });
  Table table({{"REPLICA"},
               {"GROUP"},
               {"VERSION"},
               {"STATE"},
               {"NODE", Fit::shrink},
               {"GPUS"},
               {"IN FLIGHT"},
               {"ATTEMPTS", Fit::hideable},
               {"REASON", Fit::wrap}});
  for (const api::ReplicaView& replica : service.replicas) {
    table.add({replica.name,
               has_groups ? replica.group : "",
               std::to_string(replica.version),
               {replica.state, colour_of(replica.state)},
               replica.node.value_or(kUnknown),
               replica.gpus > 0 ? number_text(replica.gpus) : "",
               std::to_string(replica.in_flight),
               std::to_string(replica.attempts),
               replica.reason.value_or("")});
  }
  return "\n" + paragraph(line) + (service.replicas.empty() ? "" : "\n" + table.render());
}

}  // namespace inspan::cli
