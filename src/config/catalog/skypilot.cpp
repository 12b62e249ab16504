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

struct Reader {
  csv::Sheet& sheet;
  Builder& builder;
  Column name = sheet.column({"instancetype"});
  Column model = sheet.column({"acceleratorname"});
  Column count = sheet.column({"acceleratorcount"});
  Column cpus = sheet.column({"vcpus"});
  Column memory = sheet.column({"memorygib"});
  Column info = sheet.column({"gpuinfo"});
  Column arch = sheet.column({"arch"});
  Column region = sheet.column({"region"});
  Column zone = sheet.column({"availabilityzone"});
  Column price = sheet.column({"price"});
  Column spot_price = sheet.column({"spotprice"});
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
      is_same &= *last == sheet.text(*column);
      if (!is_same) *last = sheet.text(*column);
      ++last;
    }
    if (is_same) return {};
    machine = {printable(sheet.text(name))};
    type.reset();
    INSPAN_CHECK(read_host(sheet, cpus, memory, machine));
    INSPAN_TRY(gpus, sheet.number(count, 1e5));
    if (!sheet.text(model).empty()) {
      if (!gpus) return sheet.error(count, "it is empty, though the row names an accelerator");
      set_gpus(machine, *gpus, sheet.text(model), gpu_memory_in(sheet.text(info), *gpus));
      correct_azure(machine);
    }
    is_nameless = gpus > 0 && sheet.text(model).empty();
    if (sheet.text(arch).starts_with("arm") || is_arm(machine)) machine.arch = CpuArch::arm;
    use = machine.gpus == 0 ? use_of_host(machine.name) : HostUse::alone;
    return {};
  }

  Result<> read_row() {
    INSPAN_CHECK(read_machine());
    INSPAN_TRY(on_demand, price_in(sheet, price));
    INSPAN_TRY(spot, price_in(sheet, spot_price));
    if (spot == Microdollars{}) spot.reset();
    const auto place = builder.place(sheet.text(region), sheet.text(zone));
    if (!place) return sheet.error(zone, place.error().message);
    if (machine.name.empty() && machine.gpus == 0)
      return sheet.error(name, "the row names neither a machine nor an accelerator");
    if (machine.name.empty() || use != HostUse::alone) {
      (machine.name.empty() ? accelerators : hosts)
          .push_back({machine, std::string(sheet.text(model)), *place, on_demand, spot, sheet.line()});
      if (use != HostUse::either) return {};
    }
    if (on_demand == Microdollars{}) on_demand.reset();
    if (machine.cpus.value == 0 || machine.memory.value == 0) {
      builder.leave_out(sheet.line(), "no cores or no memory");
    } else if (is_nameless) {
      builder.leave_out(sheet.line(), "accelerators with no name");
    } else if (!on_demand && !spot) {
      builder.leave_out(sheet.line(), "no price");
    } else {
      if (!type) type = builder.type(machine);
      if (on_demand) builder.add(*type, *place, false, *on_demand);
      if (spot) builder.add(*type, *place, true, *spot);
    }
    return {};
  }
};

}  // namespace

Result<> read_skypilot(csv::Sheet& sheet, Builder& builder) {
  for (const std::string_view name : {"region", "price", "vcpus", "memorygib", "acceleratorname", "acceleratorcount"})
    INSPAN_CHECK(sheet.required({name}));
  // Azure's list has the value V1,V2 in that column, without quotes.
  sheet.let_overflow(sheet.column({"generation"}));
  Reader reader{sheet, builder};
  INSPAN_CHECK(sheet.each_row([&] { return reader.read_row(); }));
  pair_up(reader.hosts, reader.accelerators, builder);
  return {};
}

}  // namespace inspan::catalog
