// Applies command-line flags to a task: `with_flags` of task.h. A flag is read by the same row as the field that it
// replaces.
#include <algorithm>
#include <array>

#include "config/schema/codecs.h"
#include "config/task/names.h"
#include "config/task/ports.h"
#include "config/task/process.h"
#include "config/task/resources.h"
#include "config/task/rules.h"
#include "config/task/sourcing.h"
#include "config/task/task.h"
#include "config/task/task_table.h"
#include "config/task/timing.h"

namespace inspan::config {
namespace {

using FlagValue = std::optional<std::string>;

Field flag_for(std::string_view key, const std::string& typed) {
  std::string flag = fmt::format("--{}", key);
  std::replace(flag.begin(), flag.end(), '_', '-');
  return Field::from_flag(std::move(flag), typed);
}

Result<> apply_field(const std::string& key, const FlagValue& typed, RunSpec& spec, KeyLocations& locations) {
  if (!typed) return {};
  const Field flag = flag_for(key, *typed);
  locations.keys.insert_or_assign(key, flag);
  const Row<RunSpec>* row = table_for(spec).find(key);
  return row == nullptr ? flag.error("this is not for a {}", spec.type()) : row->read(flag, spec);
}

Result<> apply_resource(std::string_view key, const FlagValue& typed, RunSpec& spec) {
  constexpr std::string_view kOfShare = "gpu_";
  if (!typed) return {};
  const Field flag = flag_for(key, *typed);
  if (!spec.groups.empty())
    return flag.error("each of the task's groups has its own resources; change them in the file");
  if (key.starts_with(kOfShare)) return read_share_flag(key.substr(kOfShare.size()), flag, spec.resources);
  return resources_table().find(key)->read(flag, spec.resources);
}

Result<> apply_array_limit(const FlagValue& typed, RunSpec& spec) {
  if (!typed) return {};
  const Field flag = flag_for("array-limit", *typed);
  if (!spec.array) return flag.error("the task is not an array; add --array, as in --array 0..99");
  INSPAN_TRY(limit, read_integer(flag, 1, kMaxArraySize));
  spec.array->limit = limit;
  return {};
}

template <class V>
Result<> replace_list(std::string_view key, const std::vector<std::string>& typed, const Codec<std::vector<V>>& codec,
                      std::size_t max, std::vector<V>& values) {
  if (typed.size() > max) return flag_for(key, "").error("there are more than the limit of {}", max);
  if (!typed.empty()) values.clear();
  for (const std::string& each : typed) {
    INSPAN_TRY(one, codec.read(flag_for(key, each)));
    values.push_back(std::move(one.front()));
  }
  return {};
}

Result<> apply_sourcing(const TaskFlags& flags, OfferConstraints& sourcing) {
  INSPAN_CHECK(replace_list("backend", flags.backends, kCloudNames, kMaxCloudNames, sourcing.backends));
  INSPAN_CHECK(replace_list("region", flags.regions, kCloudNames, kMaxCloudNames, sourcing.regions));
  INSPAN_CHECK(replace_list("zone", flags.zones, kCloudNames, kMaxCloudNames, sourcing.zones));
  INSPAN_CHECK(
      replace_list("instance-type", flags.instance_types, kCloudNames, kMaxCloudNames, sourcing.instance_types));
  const std::array policies{flags.spot, flags.on_demand, flags.spot_auto, flags.spot_policy.has_value()};
  if (std::ranges::count(policies, true) > 1)
    return fail(ErrorKind::invalid, "give only one of --spot, --on-demand, --spot-auto and --spot-policy");
  if (flags.spot) sourcing.spot = SpotPolicy::spot;
  if (flags.on_demand) sourcing.spot = SpotPolicy::on_demand;
  if (flags.spot_auto) sourcing.spot = SpotPolicy::either;
  const auto apply = [&](std::string_view key, const FlagValue& typed) {
    return typed ? sourcing_table().find(key)->read(flag_for(key, *typed), sourcing) : Result<>();
  };
  INSPAN_CHECK(apply("spot_policy", flags.spot_policy));
  return apply("max_price", flags.max_price);
}

// Adds or replaces one port. With groups, a port that none of them declares goes to the first group.
Result<> apply_port(const Field& flag, RunSpec& spec) {
  INSPAN_TRY(port, kPort.read(flag));
  std::vector<std::vector<Port>*> lists;
  lists.reserve(spec.groups.size());
  for (Group& group : spec.groups) lists.push_back(&group.ports);
  if (lists.empty()) lists.push_back(&spec.ports);
  for (std::vector<Port>* const ports : lists) {
    const auto same = std::ranges::find(*ports, port.job, &Port::job);
    if (same == ports->end()) continue;
    *same = port;
    return {};
  }
  lists.front()->push_back(port);
  return {};
}

Result<> apply_ports(const std::vector<std::string>& typed, RunSpec& spec, KeyLocations& locations) {
  if (typed.empty()) return {};
  const Field location = flag_for("port", "");
  if (spec.service) return location.error("a service is reached at its address, and has no ports to forward");
  locations.keys.insert_or_assign("ports", location);
  for (const std::string& each : typed) INSPAN_CHECK(apply_port(flag_for("port", each), spec));
  for (const Group& group : spec.all_groups()) {
    for (const Port& port : group.ports) {
      if (!port.local || std::ranges::count(group.ports, port.local, &Port::local) == 1) continue;
      return location.error("local port {} would lead to two of the job's ports; choose another", *port.local);
    }
  }
  return {};
}

Result<> apply_env(const std::vector<std::string>& flags, const VariableLookup& lookup, Variables& variables) {
  for (const std::string& typed : flags) {
    INSPAN_TRY(variable, read_variable(flag_for("env", typed)));
    variables[variable.name] = std::move(variable.value);
  }
  const Field location = flag_for("env", "");
  for (auto& [name, value] : variables) {
    if (value || !lookup) continue;
    INSPAN_TRY(found, location.with_location(look_up_variable(name, lookup)));
    value = std::move(found);
  }
  return location.with_location(check_sizes(variables));
}

}  // namespace

Result<RunSpec> with_flags(RunSpec spec, const TaskFlags& flags, const VariableLookup& lookup) {
  KeyLocations locations{Field::from_flag("", "")};
  locations.keys.emplace("args", Field::from_flag("after --", ""));
  INSPAN_CHECK(apply_field("name", flags.name, spec, locations));
  INSPAN_CHECK(apply_resource("gpu", flags.gpu, spec));
  const bool is_fraction = flags.gpu && spec.resources.gpu && spec.resources.gpu->share;
  if (is_fraction && flags.gpu_compute)
    return fail(ErrorKind::invalid, "--gpu {} and --gpu-compute both give the share's time; keep one", *flags.gpu);
  if (flags.gpu_strict && !flags.gpu_compute && !flags.gpu_memory &&
      (!spec.resources.gpu || !spec.resources.gpu->share))
    return fail(ErrorKind::invalid, "--gpu-strict is for a share; add one, as in --gpu 0.5 or --gpu-compute 50");
  INSPAN_CHECK(apply_resource("gpu_memory", flags.gpu_memory, spec));
  INSPAN_CHECK(apply_resource("gpu_compute", flags.gpu_compute, spec));
  if (flags.gpu_strict) INSPAN_CHECK(apply_resource("gpu_strict", "true", spec));
  INSPAN_CHECK(apply_resource("cpu", flags.cpu, spec));
  INSPAN_CHECK(apply_resource("memory", flags.memory, spec));
  INSPAN_CHECK(apply_resource("disk", flags.disk, spec));
  INSPAN_CHECK(apply_field("nodes", flags.nodes, spec, locations));
  INSPAN_CHECK(apply_field("within", flags.within, spec, locations));
  spec.spread |= flags.spread;
  if (flags.preemptible && flags.not_preemptible)
    return fail(ErrorKind::invalid, "give --preemptible or --no-preemptible, not both");
  if (flags.preemptible || flags.not_preemptible) spec.preemptible = flags.preemptible;
  INSPAN_CHECK(apply_field("priority", flags.priority, spec, locations));
  INSPAN_CHECK(apply_field("max_duration", flags.max_duration, spec, locations));
  INSPAN_CHECK(apply_field("stop_duration", flags.stop_duration, spec, locations));
  INSPAN_CHECK(apply_field("image", flags.image, spec, locations));
  INSPAN_CHECK(apply_field("array", flags.array, spec, locations));
  INSPAN_CHECK(apply_array_limit(flags.array_limit, spec));
  INSPAN_CHECK(replace_list("after", flags.after, kAfter, kMaxDependencies, spec.after));
  INSPAN_CHECK(replace_list("fleet", flags.fleets, kFleets, kMaxFleets, spec.fleets));
  INSPAN_CHECK(apply_sourcing(flags, spec.sourcing));
  spec.may_rent &= !flags.reuse;
  INSPAN_CHECK(apply_field("idle_duration", flags.idle_duration, spec, locations));
  INSPAN_CHECK(apply_ports(flags.ports, spec, locations));
  INSPAN_CHECK(apply_env(flags.env, lookup, spec.env));
  INSPAN_CHECK(finalize_spec(spec, flags.args, locations));
  return spec;
}

}  // namespace inspan::config
