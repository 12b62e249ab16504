#include "config/catalog/gcp.h"

#include <algorithm>
#include <array>
#include <map>

namespace inspan::catalog {
namespace {

// The families of hosts that always come with one model of GPU. A host's name ends in the count, as in a2-highgpu-4g.
constexpr auto kFamilies = std::to_array<std::pair<std::string_view, std::string_view>>({{"a2-highgpu", "A100"},
                                                                                         {"a2-megagpu", "A100"},
                                                                                         {"a2-ultragpu", "A100-80GB"},
                                                                                         {"a3-highgpu", "H100"},
                                                                                         {"a3-edgegpu", "H100"},
                                                                                         {"a3-megagpu", "H100-MEGA"},
                                                                                         {"a3-ultragpu", "H200"},
                                                                                         {"a4-highgpu", "B200"},
                                                                                         {"g2-standard", "L4"}});

// A number of GPUs of one model that can be attached to an N1 host with up to `cores` cores, and up to 6.5GB for each
// of those.
struct Attachable {
  std::string_view model;
  int count;
  int cores;
};
constexpr auto kAttachable = std::to_array<Attachable>({{"T4", 1, 48},
                                                        {"T4", 2, 48},
                                                        {"T4", 4, 96},
                                                        {"P4", 1, 24},
                                                        {"P4", 2, 48},
                                                        {"P4", 4, 96},
                                                        {"V100", 1, 12},
                                                        {"V100", 2, 24},
                                                        {"V100", 4, 48},
                                                        {"V100", 8, 96},
                                                        {"P100", 1, 16},
                                                        {"P100", 2, 32},
                                                        {"P100", 4, 96}});

auto family_of(std::string_view type) {
  return std::ranges::find_if(kFamilies, [type](const auto& family) { return type.starts_with(family.first); });
}

bool are_compatible(const MachineType& host, const PricedPart& part) {
  const int count = part.machine.gpus;
  const auto* const family = family_of(host.name);
  if (family == kFamilies.end()) {
    return std::ranges::any_of(kAttachable, [&](const Attachable& each) {
      return each.count == count && each.model == part.model && host.cpus <= kCore * each.cores &&
             host.memory * 2 <= kGigabyte * each.cores * 13;
    });
  }
  if (family->second != part.model) return false;
  // A G2 host's count of GPUs follows from its cores. Those with 24, 48 and 96 have an L4 for every 12 cores, and the
  // others have one.
  const std::int64_t cores = host.cpus.value / kCore.value;
  if (part.model == "L4") return count == (cores % 24 == 0 ? cores / 12 : 1);
  return std::string_view(host.name).substr(family->first.size()).starts_with(fmt::format("-{}g", count));
}

}  // namespace

HostUse use_of_host(std::string_view type) {
  if (family_of(type) != kFamilies.end()) return HostUse::with_gpus;
  const bool is_n1 =
      type.starts_with("n1-standard-") || type.starts_with("n1-highmem-") || type.starts_with("n1-highcpu-");
  return is_n1 ? HostUse::either : HostUse::alone;
}

void add_gcp_pairings(const std::vector<PricedPart>& hosts, const std::vector<PricedPart>& accelerators,
                      Builder& builder) {
  std::multimap<Builder::RegionZone, const PricedPart*> hosts_by_zone;
  for (const PricedPart& host : hosts) hosts_by_zone.emplace(host.region_zone, &host);
  std::vector<bool> paired(hosts.size());
  for (const PricedPart& part : accelerators) {
    bool found = false;
    for (auto [entry, end] = hosts_by_zone.equal_range(part.region_zone); entry != end; ++entry) {
      const PricedPart& host = *entry->second;
      if (!are_compatible(host.machine, part)) continue;
      MachineType machine = part.machine;
      std::tie(machine.name, machine.cpus, machine.memory) =
          std::tie(host.machine.name, host.machine.cpus, host.machine.memory);
      // Where the accelerators' price covers the host too, the host's is 0.
      const std::optional<Microdollars> hosts_spot = host.price == Microdollars{} ? host.price : host.spot_price;
      const std::int32_t type = builder.type(machine);
      if (host.price && part.price > Microdollars{})
        builder.add(type, part.region_zone, false, *host.price + *part.price);
      if (hosts_spot && part.spot_price) builder.add(type, part.region_zone, true, *hosts_spot + *part.spot_price);
      found = true;
      paired[&host - hosts.data()] = true;
    }
    if (!found) builder.skip_row(part.line, "accelerators, such as TPUs, with no host in their zone");
  }
  for (std::size_t host = 0; host < hosts.size(); ++host) {
    if (!paired[host] && use_of_host(hosts[host].machine.name) == HostUse::with_gpus)
      builder.skip_row(hosts[host].line, "hosts that come with GPUs, which have no price in their zone");
  }
}

}  // namespace inspan::catalog
