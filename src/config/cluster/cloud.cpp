#include "config/cluster/cloud.h"

#include "base/text/ascii.h"
#include "base/text/number.h"
#include "config/cluster/fleet.h"
#include "config/schema/codecs.h"
#include "config/task/names.h"
#include "config/task/resources.h"
#include "config/task/sourcing.h"

namespace inspan::config {
namespace {

struct NodeCounts {
  std::optional<int> min;
  std::optional<int> target;
  std::optional<int> max;
};

const Table<NodeCounts>& counts_table() {
  static const Table<NodeCounts> table = {{
      row("min", &NodeCounts::min, kInteger<0, kMaxFleetSize>, "So many are always kept; 0 when left out"),
      row("target", &NodeCounts::target, kInteger<0, kMaxFleetSize>,
          "So many are rented when the file is applied; min when left out"),
      row("max", &NodeCounts::max, kInteger<0, kMaxFleetSize>, "Runs grow the fleet up to so many"),
  }};
  return table;
}

Result<NodeCounts> read_short_counts(const Field& field) {
  INSPAN_TRY(typed, field.text("a number or a range such as 0..8"));
  const std::vector<std::string_view> bounds = split(typed, "..");
  const auto is_bound = [](std::string_view text) {
    return text.empty() || parse_digits(text).value_or(INT32_MAX) <= kMaxFleetSize;
  };
  if (bounds.size() > 2 || !std::ranges::all_of(bounds, is_bound) || (bounds.front().empty() && bounds.back().empty()))
    return field.error("{} is not a number of nodes up to {}, or a range such as 0..8", shown(typed), kMaxFleetSize);
  return NodeCounts{parse_digits(bounds.front()), std::nullopt, parse_digits(bounds.back())};
}

Result<FleetSize> read_size(const Field& field) {
  INSPAN_TRY(counts, field.is_mapping() ? counts_table().read(field) : read_short_counts(field));
  const FleetSize size{counts.min.value_or(0), counts.target.value_or(counts.min.value_or(0)), counts.max};
  if (size.max && size.min > size.max)
    return field.error("the least ({}) is more than the most ({}); swap them", size.min, *size.max);
  if (size.target < size.min || size.target > size.max.value_or(kMaxFleetSize))
    return field.error("'target' ({}) is not within {}", size.target, to_text(size));
  return size;
}

constexpr Codec<FleetSize> kFleetSize = {
    read_size,
    [](const FleetSize& size) { return counts_table().write({size.min, size.target, size.max}); },
    [] { return counts_table().schema({"string", "integer", "object"}); },
};

const Table<CloudFleet>& cloud_fleet_table() {
  constexpr Codec<std::optional<Duration>> kIdle = {
      [](const Field& field) { return read_duration_or_off(field, CloudFleet().idle_duration); }, write_duration_or_off,
      duration_or_off_schema};
  static const Table<CloudFleet> table = [&] {
    Table<CloudFleet> keys = {
        .rows = {type_row<CloudFleet>("fleet", [] { return choice_schema({"fleet"}); }),
                 row("name", &CloudFleet::name, kFleetName, "The fleet's name"),
                 row("nodes", &CloudFleet::nodes, kFleetSize,
                     "How many machines it rents, as in 'nodes: 0..8'; or else list yours under 'ssh_config'"),
                 row("resources", &CloudFleet::resources, kMapping<Resources, resources_table>,
                     "Ranges that its machines are within"),
                 row("idle_duration", &CloudFleet::idle_duration, kIdle,
                     "How long an idle machine is kept, or off; 5m when left out"),
                 row("placement", &CloudFleet::cluster, kPlacement, "cluster puts its machines on one fast network"),
                 row("blocks", &CloudFleet::blocks, kBlocks, "How many equal parts a node is granted in, or auto"),
                 row("labels", &CloudFleet::labels, kLabels, "Labels for every node"),
                 row("tags", &CloudFleet::tags, kTags, "Tags for its machines at the cloud"),
                 row("reservation", &CloudFleet::reservation, kCloudName,
                     "An AWS capacity reservation to launch into")},
        .rejected = {RejectedKeys{{"retry"},
                                  "has no place here: a fleet goes on trying for as long as it lacks a node"},
                     RejectedKeys{{"env"}, "is not supported by this version; set variables in tasks"},
                     RejectedKeys{{"backend_options"}, "is for Vast.ai, which this version does not rent from"}},
        .required = {"type", "name", "nodes"},
    };
    std::ranges::move(rows_of_part(sourcing_table().rows, &CloudFleet::sourcing), std::back_inserter(keys.rows));
    return keys;
  }();
  return table;
}

Result<CloudFleet> read_cloud_fleet_fields(const Field& root) {
  INSPAN_TRY(fleet, cloud_fleet_table().read(root));
  if (fleet.resources.shm_size || (fleet.resources.gpu && fleet.resources.gpu->share))
    return root.find("resources")->error("shares and 'shm_size' are for tasks; a fleet rents whole machines");
  return std::move(fleet);
}

const Table<VolumeSpec>& volume_table() {
  static const Table<VolumeSpec> table = {
      .rows = {type_row<VolumeSpec>("volume", [] { return choice_schema({"volume"}); }),
               row("name", &VolumeSpec::name, kName, "The volume's name"),
               row("backend", &VolumeSpec::backend, kCloudName, "The backend that has it"),
               row("region", &VolumeSpec::region, kCloudName, "Its region"),
               row("availability_zone", &VolumeSpec::zone, kCloudName, "Its zone; the region's first when left out"),
               row("size", &VolumeSpec::size, kSize, "The size of a new volume"),
               row("volume_id", &VolumeSpec::volume_id, kCloudName, "In place of a size: a volume that exists"),
               row("tags", &VolumeSpec::tags, kTags, "Tags for it at the cloud")},
      .rejected = {RejectedKeys{{"auto_cleanup_duration"}, "is not supported: only `inspan delete` deletes a volume"}},
      .required = {"type", "name", "backend", "region"},
  };
  return table;
}

Result<VolumeSpec> read_volume(const Field& root) {
  INSPAN_TRY(volume, volume_table().read(root));
  if (volume.size.has_value() == volume.volume_id.has_value()) return root.error("give one of 'size' and 'volume_id'");
  if (volume.size && (volume.size < kGigabyte || volume.size > kTerabyte * 64))
    return root.find("size")->error("must be from 1GB to 64TB");
  return std::move(volume);
}

}  // namespace

const Codec<CloudFleet> kCloudFleet = {read_cloud_fleet_fields,
                                       [](const CloudFleet& fleet) { return cloud_fleet_table().write(fleet); },
                                       [] { return cloud_fleet_table().schema(); }};
const Codec<VolumeSpec> kVolumeFile = {read_volume,
                                       [](const VolumeSpec& volume) { return volume_table().write(volume); },
                                       [] { return volume_table().schema(); }};

}  // namespace inspan::config
