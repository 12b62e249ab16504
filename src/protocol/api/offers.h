// Offers (machines for rent, and free capacity on nodes) as the API and `inspan offer` show them. The JSON has the same
// shape as dstack's, and prices are dollars an hour.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/policy/offer_filter.h"
#include "protocol/api/route.h"

namespace inspan::api {

struct OfferedGpu {
  std::string name;
  GpuVendor vendor = GpuVendor::nvidia;
  std::optional<std::int64_t> memory_mib;
  double part = 1;  // The fraction of one card.
};
INSPAN_FIELDS(OfferedGpu, name, vendor, memory_mib, part)

struct OfferedDisk {
  std::int64_t size_mib = 0;
};
INSPAN_FIELDS(OfferedDisk, size_mib)

struct OfferedResources {
  double cpus = 0;
  CpuArch cpu_arch = CpuArch::x86;
  std::int64_t memory_mib = 0;
  bool spot = false;
  std::vector<OfferedGpu> gpus;
  std::optional<OfferedDisk> disk;
  std::string description;
};
INSPAN_FIELDS(OfferedResources, cpus, cpu_arch, memory_mib, spot, gpus, disk, description)

struct OfferedInstance {
  std::string name;
  OfferedResources resources;
};
INSPAN_FIELDS(OfferedInstance, name, resources)

struct OfferView {
  std::string backend;
  std::string region;
  double price = 0;
  std::optional<double> price_per_gpu;
  OfferedInstance instance;
  std::string availability = "unknown";  // For the free part of a node, this is idle or busy.
  std::vector<std::string> availability_zones;
  std::optional<std::string> node;
};
INSPAN_FIELDS(OfferView, backend, region, price, price_per_gpu, instance, availability, availability_zones, node)

OfferView view_of(const Offer& offer);

struct MinMax {
  double min = 0;
  double max = 0;
};
INSPAN_FIELDS(MinMax, min, max)

// A summary of the offers that have the same GPU, for `group_by`.
struct GpuGroup {
  std::string name;
  std::optional<std::int64_t> memory_mib;
  GpuVendor vendor = GpuVendor::nvidia;
  std::vector<std::string> availability;
  std::vector<std::string> spot;  // The list has spot, on-demand or both.
  MinMax count;
  MinMax price;  // The price of one GPU.
  std::vector<std::string> backends;
  std::vector<std::string> regions;
};
INSPAN_FIELDS(GpuGroup, name, memory_mib, vendor, availability, spot, count, price, backends, regions)

// The state of one backend's price list.
struct CatalogView {
  std::string backend;
  std::optional<std::string> source;
  std::optional<Time> as_of;
  std::int64_t offers = 0;
  std::vector<std::string> notes;
  std::optional<std::string> error;  // Why the latest try to read the catalog failed.
};
INSPAN_FIELDS(CatalogView, backend, source, as_of, offers, notes, error)

enum class Grouping : std::uint8_t { gpu, backend, region, count };
INSPAN_VALUES(Grouping, gpu, backend, region, count)

struct OfferQuery {
  Resources resources;        // The ranges that a whole machine must be within.
  OfferConstraints sourcing;  // If `spot` is absent, both spot and on-demand offers match.
  std::optional<std::string> fleet;
  std::vector<Grouping> group_by;
  bool by_gpu_price = false;
  int max_offers = 50;
};
INSPAN_FIELDS(OfferQuery, resources, sourcing, fleet, group_by, by_gpu_price, max_offers)

inline constexpr int kMaxOffers = 1'000'000;
inline constexpr int kMaxOffersFromServer = 10'000;

struct Offers {
  std::vector<OfferView> offers;
  std::int64_t total_offers = 0;
  std::optional<double> highest_price;
  std::vector<GpuGroup> gpus;  // With `group_by`, these replace the offers.
  // How many offers each filter removed.
  std::vector<FilterCount> filters;
  std::vector<CatalogView> catalogs;
};
INSPAN_FIELDS(Offers, offers, total_offers, highest_price, gpus, filters, catalogs)

inline constexpr Route<None, OfferQuery, Offers> kOffers{
    {"POST", "/api/v1/offers", "findOffers", Access::user,
     "What is free on the nodes and what the backends sell, the cheapest first"}};

}  // namespace inspan::api
