#include "cli/commands/cluster/cloud_apply.h"

#include <algorithm>

#include "base/json/text.h"
#include "base/text/text.h"
#include "cli/views/formatting.h"
#include "cli/views/offer_view.h"
#include "config/task/task.h"
#include "protocol/api/renting.h"

namespace inspan::cli {
namespace {

std::string plan_text(const CloudFleet& fleet, const api::FleetPlan& plan) {
  Table facts({{""}, {"", Fit::wrap}});
  const auto add = [&](const char* label, Cell value) { facts.add({{label, Colour::bold}, std::move(value)}); };
  add("Fleet", fleet.name + (plan.is_new ? " (new)" : ", which has " + counted(plan.machines, "machine")));
  add("Nodes", to_text(fleet.nodes));
  if (fleet.resources != Resources()) add("Resources", printable(to_text(fleet.resources)));
  add("Spot policy", std::string(to_text(fleet.sourcing.spot.value_or(SpotPolicy::on_demand))));
  add("Max price", fleet.sourcing.max_price ? to_text(*fleet.sourcing.max_price) : "off");
  add("Idle duration", fleet.idle_duration ? to_text(*fleet.idle_duration) : "off");
  add("Rents now", plan.rents == 0
                       ? Cell("nothing")
                       : Cell(fmt::format("{} of offer 1, for {} an hour", plan.rents, price_text(plan.hourly_price)),
                              Colour::yellow));
  if (plan.suspended)
    add("Suspended", {fmt::format("it rents nothing until `inspan fleet resume {}`", fleet.name), Colour::red});
  if (fleet.nodes.max != fleet.nodes.min && !plan.offers.empty()) {
    const double least = plan.offers.front().price;
    add("Rents for runs",
        fmt::format("{}{} an hour for each machine, {}", least < plan.highest_price ? price_text(least) + " to " : "",
                    price_text(plan.highest_price),
                    fleet.nodes.max
                        ? fmt::format("and so up to {} in all", price_text(plan.highest_price * *fleet.nodes.max))
                        : "with no limit on their number"));
  }
  const auto more = plan.types - std::ssize(plan.offers);
  return facts.render() + (plan.offers.empty() ? "" : "\n" + offers_table(plan.offers)) +
         (more > 0 ? "and " + counted(more, "more type") + "\n" : "") + "\n";
}

// Polls until the volume is neither being made nor being deleted. Returns nothing once it is gone.
Result<std::optional<api::VolumeView>> await_volume(Client& client, const std::string& name) {
  for (std::optional<std::string> said;; client.sleep(std::chrono::milliseconds(200))) {
    INSPAN_TRY(volumes, client.call(api::kVolumes));
    const auto volume = std::ranges::find(volumes, name, &api::VolumeView::name);
    if (volume == volumes.end()) return std::nullopt;
    if (volume->status == VolumeStatus::ready || volume->status == VolumeStatus::failed) return *volume;
    const std::optional<std::string> news =
        volume->node ? "waiting for " + *volume->node + " to be given back" : volume->error;
    if (news && std::exchange(said, news) != news)
      note(*news + "; the server keeps trying even if you interrupt this command");
  }
}

}  // namespace

Result<int> apply_cloud_fleet(Client& client, const CloudFleet& fleet, const ConfirmOptions& confirm_options) {
  const api::FleetFile file{{json::compact(config::long_form(fleet))}};
  INSPAN_TRY(plan, client.call(api::kSetFleet, {true}, file, {.retry_timeout = std::chrono::minutes(2)}));
  confirm_options.json ? print_json(plan) : print(plan_text(fleet, plan));
  if (confirm_options.dry_run) return 0;
  INSPAN_CHECK(term::require_consent(confirm_options.yes, fmt::format("Apply fleet {}?", fleet.name)));
  INSPAN_CHECK(client.call(api::kSetFleet, {}, file));
  if (!confirm_options.json) print("Applied. `inspan status` shows its machines.\n");
  return 0;
}

Result<int> delete_cloud_fleet(Client& client, const std::string& name, const ConfirmOptions& confirm_options) {
  INSPAN_CHECK(
      term::require_consent(confirm_options.yes, fmt::format("Delete fleet {}? No job is stopped.", printable(name))));
  INSPAN_CHECK(client.call(api::kDeleteFleet, {name}));
  if (!confirm_options.json)
    print("Deleted. Each machine is given back once it is idle, which `inspan status` shows.\n");
  return 0;
}

Result<> resume_cloud_fleet(Client& client, const std::string& name) {
  INSPAN_CHECK(client.call(api::kResumeFleet, {name}));
  print(fmt::format("Fleet {} rents again.\n", printable(name)));
  return {};
}

Result<int> apply_volume(Client& client, const VolumeSpec& volume, const ConfirmOptions& confirm_options) {
  const api::VolumeFile file{{json::compact(config::long_form(volume))}};
  INSPAN_CHECK(client.call(api::kSetVolume, {.dry_run = true}, file));
  if (!confirm_options.json) {
    print(fmt::format("Volume {}: {} at {}{}\n", volume.name, volume.size ? to_text(*volume.size) : *volume.volume_id,
                      place_of({volume.backend, volume.region, volume.zone.value_or("")}),
                      volume.size ? ", billed by its size until it is deleted" : ""));
  }
  if (confirm_options.dry_run) return 0;
  INSPAN_CHECK(term::require_consent(confirm_options.yes, "Apply this volume?"));
  INSPAN_CHECK(client.call(api::kSetVolume, {}, file));
  INSPAN_TRY(made, await_volume(client, volume.name));
  if (!made || made->status != VolumeStatus::ready)
    return fail(ErrorKind::failed, "volume {} could not be made: {}", volume.name,
                made ? made->error.value_or("") : "it was deleted");
  confirm_options.json
      ? print_json(*made)
      : print(fmt::format("The volume is ready in {}\n", made->availability_zone.value_or(made->region)));
  return 0;
}

Result<int> delete_volume(Client& client, const std::string& name, const ConfirmOptions& confirm_options) {
  INSPAN_CHECK(term::require_consent(
      confirm_options.yes,
      fmt::format("Delete volume {}? If inspan made it, all its data goes too.", printable(name))));
  INSPAN_CHECK(client.call(api::kDeleteVolume, {name}));
  INSPAN_CHECK(await_volume(client, name));
  if (!confirm_options.json) print("Deleted\n");
  return 0;
}

}  // namespace inspan::cli
