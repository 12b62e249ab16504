#include "core/policy/offer_filter.h"

#include <algorithm>

#include <fmt/core.h>

#include "base/text/text.h"

namespace inspan {
namespace {

using Names = std::vector<std::string>;

bool has_gpus(const GpuRequest& request, const MachineType& machine) {
  // A machine without GPUs matches a count from 0, so that `0..:H100` means "H100s, or none".
  if (machine.gpus == 0) return request.count.min == 0;
  const auto within = [&](const std::optional<Range<Bytes>>& range, int times) {
    return !range || (machine.gpu_memory && range->contains(*machine.gpu_memory * times));
  };
  const GpuModel* model = request.compute_capability ? find_gpu_model(machine.gpu) : nullptr;
  return request.count.contains(machine.gpus) && (!request.vendor || request.vendor == machine.vendor) &&
         (request.names.empty() || contains_ignore_case(request.names, machine.gpu)) && within(request.memory, 1) &&
         within(request.total_memory, machine.gpus) &&
         (!request.share || !request.share->memory || machine.gpu_memory >= request.share->memory) &&
         (!request.compute_capability || (model != nullptr && model->compute_capability >= request.compute_capability));
}

// Removes the unwanted zones from the listing, and returns whether any is left. If the catalog names no zones, a zone
// is taken to be in the region that its name begins with.
bool narrow_zones(const Names& wanted, Catalog::Listing& listing, const Catalog::Region& region) {
  if (listing.zones == 0) {
    return std::ranges::any_of(wanted, [&](const std::string& zone) {
      return equals_ignore_case(zone.substr(0, region.name.size()), region.name);
    });
  }
  for (std::size_t zone = 0; zone < region.zones.size(); ++zone) {
    if (!contains_ignore_case(wanted, region.zones[zone])) listing.zones &= ~(std::uint64_t{1} << zone);
  }
  return listing.zones != 0;
}

}  // namespace

std::string to_text(const std::vector<FilterCount>& removals) {
  Names parts;
  for (const FilterCount& each : removals) {
    if (each.removed > 0) parts.push_back(fmt::format("{} ({}) removed {}", each.filter, each.from, each.removed));
  }
  return joined(parts, "; ");
}

OfferFilter::Filter& OfferFilter::add(std::string filter, const From& from, std::string_view flag) {
  return filters_.emplace_back(Filter{{std::move(filter), from.empty() ? std::string(flag) : from}});
}

void OfferFilter::add(std::string filter, std::string from, std::function<bool(const MachineType&)> keeps) {
  filters_.push_back({.removal = {std::move(filter), std::move(from)}, .type = std::move(keeps)});
}

void OfferFilter::add(const OfferConstraints& sourcing, const From& from) {
  using Listing = Catalog::Listing;
  using Region = Catalog::Region;
  if (const Names& names = sourcing.backends; !names.empty()) {
    add("backends=" + joined(names, ","), from, "--backend").backend = [names](const std::string& backend) {
      return contains_ignore_case(names, backend) || (backend == kOwnBackend && contains_ignore_case(names, "ssh"));
    };
  }
  if (const Names& names = sourcing.instance_types; !names.empty()) {
    add("instance_types=" + joined(names, ","), from, "--instance-type").type = [names](const MachineType& machine) {
      return contains_ignore_case(names, machine.name);
    };
  }
  if (const Names& names = sourcing.regions; !names.empty()) {
    add("regions=" + joined(names, ","), from, "--region").listing =
        [names](Listing& /*unused*/, const Region& region) { return contains_ignore_case(names, region.name); };
  }
  if (const Names& names = sourcing.zones; !names.empty())
    add("availability_zones=" + joined(names, ","), from, "--zone").listing = std::bind_front(narrow_zones, names);
  if (const SpotPolicy policy = sourcing.spot.value_or(SpotPolicy::on_demand); policy != SpotPolicy::either) {
    add(fmt::format("spot_policy={}", to_text(policy)), sourcing.spot ? from : "the default for " + from,
        fmt::format("--{}", to_text(policy)))
        .listing = [policy](Listing& each, const Region& /*unused*/) {
      return each.spot == (policy == SpotPolicy::spot);
    };
  }
  if (const auto most = sourcing.max_price) {
    add("max_price=" + to_text(*most), from, "--max-price").listing = [most](Listing& each, const Region& /*unused*/) {
      return each.price <= most;
    };
  }
}

void OfferFilter::add_ranges(const Resources& resources, const From& from) {
  if (const auto& gpu = resources.gpu)
    add(to_text(Resources{.gpu = gpu}), from, "--gpu").type = std::bind_front(has_gpus, *gpu);
  if (const auto& cpu = resources.cpu) {
    add(to_text(Resources{.cpu = cpu}), from, "--cpu").type = [cpu](const MachineType& machine) {
      return (!cpu->arch || cpu->arch == machine.arch) && cpu->count.contains(machine.cpus);
    };
  }
  if (const auto& memory = resources.memory) {
    add(to_text(Resources{.memory = memory}), from, "--memory").type = [memory](const MachineType& machine) {
      return memory->contains(machine.memory);
    };
  }
  if (const auto& disk = resources.disk) {
    add(to_text(Resources{.disk = disk}), from, "--disk").type = [disk](const MachineType& machine) {
      return !machine.disk || disk->contains(*machine.disk);
    };
  }
}

void OfferFilter::add_room_for(const Resources& resources, const From& from) {
  Resources least = resources;
  if (least.cpu) least.cpu->count.max.reset();
  if (least.memory) least.memory->max.reset();
  if (least.disk) least.disk->max.reset();
  if (least.gpu) least.gpu->count = {least.gpu->count.min.value_or(0), std::nullopt};
  if (least.gpu && least.gpu->total_memory) least.gpu->total_memory->max.reset();
  add_ranges(least, from);
}

void OfferFilter::filter_offers(const std::string& backend, const Catalog& catalog,
                                const std::function<bool(const Catalog::Listing&)>& visit) {
  for (std::int32_t type = 0; type < std::ssize(catalog.types); ++type) {
    const auto against_all = std::ranges::find_if(filters_, [&](const Filter& filter) {
      return (filter.backend && !filter.backend(backend)) || (filter.type && !filter.type(catalog.types[type]));
    });
    const std::span<const Catalog::Listing> listings = catalog.of_type(type);
    if (against_all != filters_.end()) {
      against_all->removal.removed += std::ssize(listings);
      continue;
    }
    for (Catalog::Listing listing : listings) {
      const auto against = std::ranges::find_if(filters_, [&](const Filter& filter) {
        return filter.listing && !filter.listing(listing, catalog.regions[listing.region]);
      });
      if (against != filters_.end()) {
        ++against->removal.removed;
      } else if (!visit(listing)) {
        break;
      }
    }
  }
}

std::vector<FilterCount> OfferFilter::removals() const {
  std::vector<FilterCount> all;
  for (const bool of_listings : {false, true}) {
    for (const Filter& filter : filters_) {
      if (static_cast<bool>(filter.listing) == of_listings) all.push_back(filter.removal);
    }
  }
  return all;
}

}  // namespace inspan
