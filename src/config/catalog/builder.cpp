#include "config/catalog/builder.h"

#include <algorithm>
#include <cmath>

#include "base/text/number.h"
#include "base/text/text.h"

namespace inspan::catalog {

std::int32_t Builder::type(const MachineType& machine) {
  const auto [entry, is_new] = types_.try_emplace(machine, static_cast<std::int32_t>(types_.size()));
  if (is_new) catalog_.types.push_back(machine);
  return entry->second;
}

Result<Builder::RegionZone> Builder::region_zone(std::string_view region, std::string_view zone) {
  auto entry = regions_.find(region);
  if (entry == regions_.end()) {
    entry = regions_.emplace(region, static_cast<std::int32_t>(regions_.size())).first;
    catalog_.regions.push_back({printable(region)});
  }
  if (zone.empty()) return RegionZone{entry->second};
  std::vector<std::string>& zones = catalog_.regions[entry->second].zones;
  const std::size_t index = std::ranges::find(zones, zone) - zones.begin();
  if (index == 64) return fail(ErrorKind::invalid, "region {} has more than the limit of 64 zones", printable(region));
  if (index == zones.size()) zones.emplace_back(zone);
  return RegionZone{entry->second, std::uint64_t{1} << index};
}

void Builder::add(std::int32_t type, RegionZone region_zone, bool spot, Microdollars price) {
  catalog_.listings.push_back({price, region_zone.zone, type, region_zone.region, spot});
}

void Builder::skip_row(int line, const std::string& cause) {
  auto& [count, first] = skipped_rows_.try_emplace(cause, 0, line).first->second;
  ++count;
  first = std::min(first, line);
}

Catalog Builder::finish() {
  std::vector<Catalog::Listing>& listings = catalog_.listings;
  const auto key = [](const Catalog::Listing& each) {
    return std::tuple(each.type, each.price.value, each.region, each.spot);
  };
  std::ranges::stable_sort(listings, {}, key);
  std::size_t kept = 0;
  int repeats = 0;
  for (const Catalog::Listing& each : listings) {
    if (kept == 0 || key(listings[kept - 1]) != key(each)) {
      listings[kept++] = each;
      continue;
    }
    repeats += (each.zones & ~listings[kept - 1].zones) == 0 ? 1 : 0;
    listings[kept - 1].zones |= each.zones;
  }
  listings.resize(kept);
  listings.shrink_to_fit();
  for (const auto& [cause, rows] : skipped_rows_) {
    catalog_.notes.push_back(
        fmt::format("{} left out, from line {}: {}", counted(rows.first, "row"), rows.second, cause));
  }
  if (repeats > 0) catalog_.notes.push_back(counted(repeats, "repeated offer") + " listed once");
  return std::move(catalog_);
}

Result<std::optional<Microdollars>> price_in(const csv::Reader& reader, const csv::Column& column) {
  INSPAN_TRY(dollars, reader.number(column, 1e6));
  return dollars ? std::optional(Microdollars{std::llround(*dollars * 1e6)}) : std::nullopt;
}

Result<std::optional<Bytes>> gigabytes_in(const csv::Reader& reader, const csv::Column& column) {
  INSPAN_TRY(gigabytes, reader.number(column, 1e6));
  return gigabytes > 0 ? std::optional(Bytes{std::llround(*gigabytes * kGigabyte.value)}) : std::nullopt;
}

Result<> read_host(const csv::Reader& reader, const csv::Column& cpus, const csv::Column& memory,
                   MachineType& machine) {
  INSPAN_TRY(cores, reader.number(cpus, 1e5));
  INSPAN_TRY(bytes, gigabytes_in(reader, memory));
  machine.cpus = {std::llround(cores.value_or(0) * kCore.value)};
  machine.memory = bytes.value_or(Bytes{});
  return {};
}

void set_gpus(MachineType& machine, double count, std::string_view name, std::optional<Bytes> memory) {
  if (count == 0) return;
  const bool is_tpu = name.starts_with("tpu-");
  if (is_tpu) name.remove_prefix(4);
  // Drop the suffix of names such as A100-80GB and H100-MEGA, which are an A100 and an H100.
  if (const std::size_t dash = name.rfind('-'); dash != std::string_view::npos && !is_tpu) {
    const std::string_view detail = name.substr(dash + 1);
    const auto gigabytes = detail.ends_with("GB") ? parse_digits(detail.substr(0, detail.size() - 2)) : std::nullopt;
    if (gigabytes && !memory) memory = kGigabyte * *gigabytes;
    if (gigabytes || detail == "MEGA") name = name.substr(0, dash);
  }
  machine.gpu = printable(name.starts_with("RTXA") ? name.substr(3) : name);
  if (!is_tpu) std::erase_if(machine.gpu, [](char c) { return c == '-' || c == ' '; });
  if (memory > kGigabyte * 3) memory = nominal_size(*memory);
  if (const GpuModel* model = find_gpu_model(machine.gpu)) {
    machine.gpu = model->name;
    machine.vendor = model->vendor;
    if (!memory)
      memory = count < 1 ? kMegabyte * 512 * std::llround(model->gigabytes * count * 2) : kGigabyte * model->gigabytes;
  }
  if (is_tpu) machine.vendor = GpuVendor::google;
  machine.gpus = static_cast<int>(std::ceil(count));
  machine.gpu_part = {std::max<std::int64_t>(std::llround(count / machine.gpus * kWholeGpu.value), 1)};
  machine.gpu_memory = memory;
}

}  // namespace inspan::catalog
