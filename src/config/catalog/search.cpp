#include "config/catalog/search.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/text/text.h"

namespace inspan::catalog {
namespace {

using api::Grouping;

struct Match {
  Microdollars rank;
  const BackendCatalog* backend_catalog = nullptr;
  Catalog::Listing listing;

  const MachineType& machine() const { return backend_catalog->loaded.catalog->types[listing.type]; }
  const std::string& region() const { return backend_catalog->loaded.catalog->regions[listing.region].name; }
  Microdollars per_gpu() const { return listing.price * kWholeGpu.value / (machine().gpu_part.value * machine().gpus); }

  // Ties are broken by name, so that the order of a file's rows makes no difference.
  friend bool operator<(const Match& a, const Match& b) {
    if (a.rank != b.rank) return a.rank < b.rank;
    return std::tie(a.listing.price, a.backend_catalog, a.machine(), a.region(), a.listing.spot) <
           std::tie(b.listing.price, b.backend_catalog, b.machine(), b.region(), b.listing.spot);
  }
};

api::OfferView view_of(const Match& match) {
  api::OfferView view = api::view_of(
      {match.backend_catalog->backend, match.region(), "", match.listing.spot, match.listing.price, match.machine()});
  view.availability_zones = match.backend_catalog->loaded.catalog->zones_of(match.listing);
  std::ranges::sort(view.availability_zones);
  view.availability = match.backend_catalog->availability;
  view.node = match.backend_catalog->node;
  return view;
}

void insert_sorted(std::vector<std::string>& sorted, const std::string& name) {
  if (const auto position = std::ranges::lower_bound(sorted, name); position == sorted.end() || *position != name)
    sorted.insert(position, name);
}

std::vector<api::GpuGroup> groups_of(const std::vector<Match>& matches, const std::vector<Grouping>& by) {
  const auto is_by = [&](Grouping key) { return std::ranges::count(by, key) > 0; };
  std::map<std::tuple<std::string_view, std::optional<Bytes>, std::string_view, std::string_view, double>,
           api::GpuGroup>
      groups;
  for (const Match& match : matches) {
    const MachineType& machine = match.machine();
    const double count = static_cast<double>(machine.gpu_part.value * machine.gpus) / kWholeGpu.value;
    const double price = in_dollars(match.per_gpu());
    const auto [entry, is_new] = groups.try_emplace(
        {machine.gpu, machine.gpu_memory,
         is_by(Grouping::backend) ? std::string_view(match.backend_catalog->backend) : "",
         is_by(Grouping::region) ? std::string_view(match.region()) : "", is_by(Grouping::count) ? count : 0});
    api::GpuGroup& group = entry->second;
    if (is_new)
      group = {.name = machine.gpu, .vendor = machine.vendor, .count = {count, count}, .price = {price, price}};
    if (machine.gpu_memory) group.memory_mib = machine.gpu_memory->value / kMegabyte.value;
    group.count = {std::min(group.count.min, count), std::max(group.count.max, count)};
    group.price = {std::min(group.price.min, price), std::max(group.price.max, price)};
    insert_sorted(group.availability, match.backend_catalog->availability);
    insert_sorted(group.spot, match.listing.spot ? "spot" : "on-demand");
    insert_sorted(group.backends, match.backend_catalog->backend);
    insert_sorted(group.regions, match.region());
  }
  std::vector<api::GpuGroup> all;
  all.reserve(groups.size());
  for (auto& [key, group] : groups) all.push_back(std::move(group));
  std::ranges::stable_sort(all, {}, [](const api::GpuGroup& group) { return group.price.min; });
  return all;
}

Result<> check(const api::OfferQuery& query) {
  const auto is_by = [&](Grouping key) { return std::ranges::count(query.group_by, key) > 0; };
  if (!query.group_by.empty() && !is_by(Grouping::gpu)) return fail(ErrorKind::invalid, "--group-by must include gpu");
  if (is_by(Grouping::region) && !is_by(Grouping::backend))
    return fail(ErrorKind::invalid, "--group-by region goes with backend");
  if (query.max_offers < 1 || query.max_offers > api::kMaxOffers)
    return fail(ErrorKind::invalid, "--max-offers must be from 1 to {}", api::kMaxOffers);
  return {};
}

}  // namespace

api::CatalogView view_of(const std::string& backend, const LoadResult& loaded) {
  const std::shared_ptr<const Catalog>& catalog = loaded.catalog;
  if (!catalog) return {.backend = backend, .error = loaded.trouble.value_or("it is still being fetched")};
  return {backend, catalog->source, catalog->as_of, std::ssize(catalog->listings), catalog->notes, loaded.trouble};
}

Result<api::Offers> search(const std::vector<BackendCatalog>& backend_catalogs, const api::OfferQuery& query,
                           OfferFilter filter) {
  INSPAN_CHECK(check(query));
  OfferConstraints sourcing = query.sourcing;
  sourcing.spot = sourcing.spot.value_or(SpotPolicy::either);
  filter.add(sourcing, {});
  filter.add_ranges(query.resources, {});
  const bool by_gpu = query.by_gpu_price || !query.group_by.empty();
  if (by_gpu)
    filter.add("GPUs", query.group_by.empty() ? "--per-gpu" : "--group-by",
               [](const MachineType& machine) { return machine.gpus > 0; });

  api::Offers found;
  std::vector<Match> matches;
  FilterCount outside_regions{"regions", "the backends' settings"};
  for (const BackendCatalog& backend_catalog : backend_catalogs) {
    if (!backend_catalog.node) found.catalogs.push_back(view_of(backend_catalog.backend, backend_catalog.loaded));
    if (!backend_catalog.loaded.catalog) continue;
    filter.filter_offers(backend_catalog.backend, *backend_catalog.loaded.catalog,
                         [&](const Catalog::Listing& listing) {
                           if (!backend_catalog.regions.empty() &&
                               !contains_ignore_case(backend_catalog.regions,
                                                     backend_catalog.loaded.catalog->regions[listing.region].name))
                             return ++outside_regions.removed > 0;
                           Match& match = matches.emplace_back(Match{listing.price, &backend_catalog, listing});
                           if (by_gpu) match.rank = match.per_gpu();
                           found.highest_price = std::max(found.highest_price.value_or(0), in_dollars(listing.price));
                           return true;
                         });
  }
  found.total_offers = std::ssize(matches);
  found.filters = filter.removals();
  if (outside_regions.removed > 0) found.filters.push_back(outside_regions);
  if (!query.group_by.empty()) {
    found.gpus = groups_of(matches, query.group_by);
    return found;
  }
  const auto end = matches.begin() + std::min<std::int64_t>(query.max_offers, found.total_offers);
  std::partial_sort(matches.begin(), end, matches.end());
  for (auto match = matches.begin(); match != end; ++match) found.offers.push_back(view_of(*match));
  return found;
}

}  // namespace inspan::catalog
