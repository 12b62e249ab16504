// Reads a price list in SkyPilot's layout, which has one row for each machine type and zone, with both the on-demand
// price and the spot price.
#include <algorithm>
#include <array>

#include "base/text/ascii.h"
#include "base/text/number.h"
#include "base/text/text.h"
#include "config/catalog/gcp.h"
#include "config/catalog/layouts.h"

namespace inspan::catalog {
namespace {

using csv::Column;

// Returns the number that follows `key` in the text of a Python dictionary.
std::optional<double> number_under(std::string_view key, std::string_view info) {
  const std::size_t colon = info.find(':', info.find(key));
  if (colon == std::string_view::npos) return std::nullopt;
  info = trimmed(info.substr(colon + 1));
  const std::optional<double> number = take_number(info);
  return number > 0 && number < 1e9 ? number : std::nullopt;
}

std::optional<Bytes> gpu_memory_in(std::string_view info, double count) {
  const std::optional<double> size = number_under("SizeInMiB", info);
  if (!size) return std::nullopt;
  // Lambda's list and Vast's both give the same figure as one GPU's size and as the total. Only in Vast's, which names
  // no manufacturer, is that figure really the total.
  const bool is_sum = count > 1 && size == number_under("TotalGpuMemoryInMiB", info) &&
                      (!contains(info, "Manufacturer") || *size > 300 * 1024);
  return kMegabyte * static_cast<std::int64_t>(is_sum ? *size / count : *size);
}

// Guesses the CPU architecture from the names, since only AWS's list has a column for it.
bool is_arm(const MachineType& machine) {
  const std::string_view name = machine.name;
  if (machine.gpu.starts_with("GH") || machine.gpu.starts_with("GB") || name.starts_with("t2a-") ||
      name.starts_with("c4a-"))
    return true;
  // An Azure type is ARM if it has a p among the letters that follow the size, as in Standard_D4ps_v5.
  constexpr std::string_view kAzure = "Standard_";
  return name.starts_with(kAzure) &&
         contains(name.substr(kAzure.size(), name.find('_', kAzure.size()) - kAzure.size()), "p");
}

// Corrects two errors in Azure's list, which counts a part of an MI25 as a whole one, and does not tell its 94GB H100
// from the usual one.
void correct_azure(MachineType& machine) {
  constexpr double kCoresOfWholeCard = 32'000;
  if (machine.name.starts_with("Standard_NV") && machine.name.ends_with("as_v4"))
    set_gpus(machine, static_cast<double>(machine.cpus.value) / kCoresOfWholeCard, "MI25", std::nullopt);
  if (machine.name.starts_with("Standard_NC") && machine.name.ends_with("_H100_v5"))
    machine.gpu_memory = kGigabyte * 94;
}

struct SkypilotParser {
  csv::Reader& reader;
  Builder& builder;
  Column name = reader.column({"instancetype"});
  Column model = reader.column({"acceleratorname"});
  Column count = reader.column({"acceleratorcount"});
  Column cpus = reader.column({"vcpus"});
  Column memory = reader.column({"memorygib"});
  Column info = reader.column({"gpuinfo"});
  Column arch = reader.column({"arch"});
  Column region = reader.column({"region"});
  Column zone = reader.column({"availabilityzone"});
  Column price = reader.column({"price"});
  Column spot_price = reader.column({"spotprice"});
  std::vector<PricedPart> hosts;
  std::vector<PricedPart> accelerators;

  // The rows of one machine type follow each other, so the type is parsed again only when its fields change.
  std::array<std::string, 7> last_fields;
  MachineType machine;
  std::optional<std::int32_t> type;
  HostUse use = HostUse::alone;
  bool is_nameless = false;  // The row has accelerators but no name for them, as with Azure's FPGAs.

  Result<> read_machine() {
    bool is_same = true;
    auto* last = last_fields.begin();
    for (const Column* column : {&name, &model, &count, &cpus, &memory, &info, &arch}) {
      is_same &= *last == reader.text(*column);
      if (!is_same) *last = reader.text(*column);
      ++last;
    }
    if (is_same) return {};
    machine = {printable(reader.text(name))};
    type.reset();
    INSPAN_CHECK(read_host(reader, cpus, memory, machine));
    INSPAN_TRY(gpus, reader.number(count, 1e5));
    if (!reader.text(model).empty()) {
      if (!gpus) return reader.error(count, "it is empty, though the row names an accelerator");
      set_gpus(machine, *gpus, reader.text(model), gpu_memory_in(reader.text(info), *gpus));
      correct_azure(machine);
    }
    is_nameless = gpus > 0 && reader.text(model).empty();
    if (reader.text(arch).starts_with("arm") || is_arm(machine)) machine.arch = CpuArch::arm;
    use = machine.gpus == 0 ? use_of_host(machine.name) : HostUse::alone;
    return {};
  }

  Result<> read_row() {
    INSPAN_CHECK(read_machine());
    INSPAN_TRY(on_demand, price_in(reader, price));
    INSPAN_TRY(spot, price_in(reader, spot_price));
    if (spot == Microdollars{}) spot.reset();
    const auto region_zone = builder.region_zone(reader.text(region), reader.text(zone));
    if (!region_zone) return reader.error(zone, region_zone.error().message);
    if (machine.name.empty() && machine.gpus == 0)
      return reader.error(name, "the row names neither a machine nor an accelerator");
    if (machine.name.empty() || use != HostUse::alone) {
      (machine.name.empty() ? accelerators : hosts)
          .push_back({machine, std::string(reader.text(model)), *region_zone, on_demand, spot, reader.line()});
      if (use != HostUse::either) return {};
    }
    if (on_demand == Microdollars{}) on_demand.reset();
    if (machine.cpus.value == 0 || machine.memory.value == 0) {
      builder.skip_row(reader.line(), "no cores or no memory");
    } else if (is_nameless) {
      builder.skip_row(reader.line(), "accelerators with no name");
    } else if (!on_demand && !spot) {
      builder.skip_row(reader.line(), "no price");
    } else {
      if (!type) type = builder.type(machine);
      if (on_demand) builder.add(*type, *region_zone, false, *on_demand);
      if (spot) builder.add(*type, *region_zone, true, *spot);
    }
    return {};
  }
};

}  // namespace

Result<> read_skypilot(csv::Reader& reader, Builder& builder) {
  for (const std::string_view name : {"region", "price", "vcpus", "memorygib", "acceleratorname", "acceleratorcount"})
    INSPAN_CHECK(reader.required({name}));
  // Azure's list has the value V1,V2 in that column, without quotes.
  reader.allow_extra_fields(reader.column({"generation"}));
  SkypilotParser parser{reader, builder};
  INSPAN_CHECK(reader.each_row([&] { return parser.read_row(); }));
  add_gcp_pairings(parser.hosts, parser.accelerators, builder);
  return {};
}

}  // namespace inspan::catalog
