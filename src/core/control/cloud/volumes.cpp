#include "core/control/cloud/volumes.h"

#include <algorithm>

#include "base/text/text.h"
#include "core/control/cloud/instances.h"
#include "core/control/cloud/renting.h"
#include "core/control/journal.h"

namespace inspan::control {
namespace {

void log_volume(State& state, const VolumeRecord& volume, const std::string& kind, const std::string& what, Time now,
                std::optional<std::string> actor = {}) {
  state.cloud.changed_volumes.insert(volume.key());
  state.cloud.review_by(now);
  journal_of(state).events.push_back({.time = now,
                                      .kind = "volume." + kind,
                                      .actor = std::move(actor),
                                      .project = volume.project,
                                      .message = fmt::format("volume {} {}", volume.spec.name, what)});
}

tl::unexpected<Error> no_such_volume(const std::string& key) {
  return fail(ErrorKind::not_found, "there is no volume '{}'; `inspan volume` lists them",
              printable(key.substr(key.find('/') + 1, 100)));
}

}  // namespace

BackendFailure error_of(const VolumeState& volume) {
  return volume.record.error.empty() ? volume.calls.error
                                     : BackendFailure{"the backend refused it", volume.record.error};
}

const InstanceState* holder_of(const State& state, const std::string& key) {
  for (const auto& [id, instance] : state.cloud.instances) {
    if (std::ranges::count(instance.record.lease.volumes, key) > 0) return &instance;
  }
  return nullptr;
}

Result<std::optional<autoscaler::Site>> site_of_volumes(const State& state, const scheduler::Demand& demand) {
  std::optional<autoscaler::Site> site;
  for (const std::string& key : demand.volumes) {
    const auto found = state.cloud.volumes.find(key);
    if (found == state.cloud.volumes.end() || found->second.record.status == VolumeStatus::deleting)
      return no_such_volume(key);
    const VolumeRecord& volume = found->second.record;
    if (volume.status == VolumeStatus::failed)
      return fail(ErrorKind::unfit, "volume {} could not be made: {}", volume.spec.name,
                  error_of(found->second).summary);
    if (demand.nodes() > 1)
      return fail(ErrorKind::unfit, "volume {} can be on only one node at a time", volume.spec.name);
    const autoscaler::Site own{volume.spec.backend, volume.spec.region, volume.zone};
    if (site && site != own) return fail(ErrorKind::unfit, "its volumes are in different zones");
    site = own;
  }
  return site;
}

Result<> check_volume(const State& state, const std::string& project, const VolumeSpec& spec) {
  const auto backend_info = state.cloud.market.backend_infos().find(spec.backend);
  if (backend_info == state.cloud.market.backend_infos().end() || !backend_info->second.traits.has_volumes)
    return fail(ErrorKind::invalid, "the server has no backend '{}' that has volumes", printable(spec.backend));
  if (const auto& regions = backend_info->second.traits.regions;
      !regions.empty() && !contains_ignore_case(regions, spec.region)) {
    return fail(ErrorKind::invalid, "backend {} rents only in {}, so no machine could have a volume in {}",
                spec.backend, listed(regions), printable(spec.region));
  }
  const auto known = state.cloud.volumes.find(project + "/" + spec.name);
  if (known == state.cloud.volumes.end()) return {};
  const VolumeRecord& volume = known->second.record;
  if (volume.status == VolumeStatus::failed || (volume.status != VolumeStatus::deleting && volume.spec == spec))
    return {};
  return fail(
      ErrorKind::conflict, "volume {} {}", spec.name,
      volume.status == VolumeStatus::deleting ? "is being deleted" : "exists with other settings, which cannot change");
}

Result<> on_volume(State& state, const std::string& project, const VolumeSpec& spec, const std::string& user,
                   Time now) {
  INSPAN_CHECK(check_volume(state, project, spec));
  const auto [entry, is_new] = state.cloud.volumes.try_emplace(project + "/" + spec.name);
  if (!is_new && entry->second.record.status != VolumeStatus::failed) return {};
  // Two volumes with one id would be one volume to the backend, and the count alone repeats after a deletion.
  std::string id;
  const auto has_it = [&](const auto& other) { return other.second.record.id == id; };
  for (std::size_t count = state.cloud.volumes.size(); id.empty() || std::ranges::any_of(state.cloud.volumes, has_it);
       ++count)
    id = fmt::format("{}-{:x}-v{}", cluster_tag(state.settings.cluster), now.time_since_epoch().count(), count);
  entry->second = {{.project = project, .spec = spec, .id = id, .created_at = now}};
  log_volume(state, entry->second.record, "requested", "was requested", now, user);
  return {};
}

Result<> on_delete_volume(State& state, const std::string& key, const std::string& user, Time now) {
  const auto found = state.cloud.volumes.find(key);
  if (found == state.cloud.volumes.end()) return no_such_volume(key);
  VolumeRecord& volume = found->second.record;
  if (volume.status == VolumeStatus::creating)
    return fail(ErrorKind::conflict, "volume {} is still being made", volume.spec.name);
  for (const auto& [id, run] : state.runs) {
    const auto is_it = [&](const Volume& each) { return each.name == volume.spec.name; };
    if (run.submission->project == volume.project && !is_final(run.state.status) &&
        std::ranges::any_of(run.spec().volumes, is_it))
      return fail(ErrorKind::conflict, "run {} uses volume {}; stop it first", run.submission->name, volume.spec.name);
  }
  volume.status = VolumeStatus::deleting;
  log_volume(state, volume, "deleting", "is to be deleted", now, user);
  return {};
}

void advance_volumes(State& state, Time now) {
  for (auto next = state.cloud.volumes.begin(); next != state.cloud.volumes.end();) {
    const auto entry = next++;
    auto& [volume, calls] = entry->second;
    const bool deleting = volume.status == VolumeStatus::deleting;
    if ((!deleting && volume.status != VolumeStatus::creating) || calls.in_flight) continue;
    if (const InstanceState* holder = deleting ? holder_of(state, entry->first) : nullptr) {
      state.cloud.in_the_way.insert(holder->record.node);
    } else if (deleting && (volume.spec.volume_id || volume.cloud_id.empty())) {
      log_volume(state, volume, "deleted", "is forgotten", now);
      state.cloud.volumes.erase(entry);
    } else if (!calls.is_due(now)) {
      state.cloud.review_by(calls.next);
    } else if (state.cloud.market.backend_infos().contains(volume.spec.backend)) {
      calls.in_flight = true;
      state.cloud.backend_calls.push_back(
          {.kind = deleting ? BackendCall::Kind::remove_volume : BackendCall::Kind::create_volume,
           .backend = volume.spec.backend,
           .at = now,
           .volume = volume});
    }
  }
}

void on_volume_answer(State& state, const BackendCall& call, const BackendAnswer& answer, Time now) {
  const auto entry = state.cloud.volumes.find(call.volume.key());
  if (entry == state.cloud.volumes.end() || entry->second.record.id != call.volume.id) return;
  auto& [volume, calls] = entry->second;
  calls.in_flight = false;
  if (volume.status != call.volume.status) return;
  const bool is_refused = answer.kind == BackendAnswer::Kind::denied || answer.kind == BackendAnswer::Kind::unavailable;
  // After a try with no answer the volume may exist, and only a success can settle that.
  const bool fails = is_refused && volume.status == VolumeStatus::creating && calls.failures == 0;
  if (answer.kind != BackendAnswer::Kind::done && !fails) {
    calls.error = BackendFailure::of(answer);
    return calls.wait(now);
  }
  calls = {};
  if (volume.status == VolumeStatus::deleting) {
    log_volume(state, volume, "deleted", "was deleted", now);
    state.cloud.volumes.erase(entry);
    return;
  }
  volume.status = fails ? VolumeStatus::failed : VolumeStatus::ready;
  volume.cloud_id = answer.cloud_id;
  volume.zone = answer.zone;
  volume.error = answer.message;
  log_volume(state, volume, std::string(name_of(volume.status)),
             fails ? "could not be made: " + BackendFailure::of(answer).summary : "is ready in " + answer.zone, now);
  if (fails) log_detail(state, "volume " + volume.key(), BackendFailure::of(answer), now);
}

}  // namespace inspan::control
