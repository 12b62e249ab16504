// Reads a price list in gpuhunt's layout, which has one row for each offer.
#include <algorithm>
#include <array>

#include <boost/describe/enum_from_string.hpp>

#include "base/text/ascii.h"
#include "base/text/text.h"
#include "config/catalog/layouts.h"

namespace inspan::catalog {
namespace {

using csv::Column;

// A row with any other flag is skipped, because renting such an offer takes more than the row says.
constexpr std::array<std::string_view, 7> kKnownFlags{
    "oci-spot", "lambda-arm", "gcp-a4", "gcp-g4", "gcp-dws-calendar-mode", "runpod-cpu", "runpod-cluster"};

struct GpuhuntParser {
  csv::Reader& reader;
  Builder& builder;
  Column name = reader.column({"instance_name"});
  Column location = reader.column({"location"});
  Column price = reader.column({"price"});
  Column cpus = reader.column({"cpu"});
  Column memory = reader.column({"memory"});
  Column gpu_count = reader.column({"gpu_count"});
  Column gpu_name = reader.column({"gpu_name"});
  Column gpu_memory = reader.column({"gpu_memory"});
  Column spot = reader.column({"spot"});
  Column disk = reader.column({"disk_size"});
  Column vendor = reader.column({"gpu_vendor"});
  Column flags = reader.column({"flags"});
  Column arch = reader.column({"cpu_arch"});

  template <class Enum>
  Result<> read_word(const Column& column, const char* what, Enum& value) const {
    const std::string word = lower_case(reader.text(column));
    if (word.empty() || boost::describe::enum_from_string(word.c_str(), value)) return {};
    return reader.error(column, fmt::format("{} is not {}", shown(word), what));
  }

  Result<MachineType> read_machine() const {
    MachineType machine{printable(reader.text(name))};
    if (machine.name.empty()) return reader.error(name, "it is empty, and needs a name");
    INSPAN_CHECK(read_host(reader, cpus, memory, machine));
    INSPAN_TRY(disk_size, gigabytes_in(reader, disk));
    machine.disk = disk_size;
    INSPAN_TRY(count, reader.number(gpu_count, 1e5));
    INSPAN_TRY(each, gigabytes_in(reader, gpu_memory));
    if ((count > 0) == reader.text(gpu_name).empty() && count != 0)
      return reader.error(count ? gpu_name : gpu_count, "a machine with GPUs needs both their count and their name");
    set_gpus(machine, count.value_or(0), reader.text(gpu_name), each);
    INSPAN_CHECK(read_word(vendor, "a vendor of GPUs", machine.vendor));
    INSPAN_CHECK(read_word(arch, "x86 or arm", machine.arch));
    return machine;
  }

  Result<> read_row() const {
    INSPAN_TRY(machine, read_machine());
    INSPAN_TRY(dollars, price_in(reader, price));
    INSPAN_TRY(is_spot, reader.boolean(spot));
    if (reader.text(location).empty()) return reader.error(location, "it is empty, and needs the name of a region");
    const auto region_zone = builder.region_zone(reader.text(location), "");
    const std::vector<std::string_view> row_flags = split(reader.text(flags), " ");
    const auto unknown = std::ranges::find_if(
        row_flags, [](std::string_view flag) { return !flag.empty() && std::ranges::count(kKnownFlags, flag) == 0; });
    if (unknown != row_flags.end()) {
      builder.skip_row(reader.line(), "the unknown flag " + shown(*unknown));
    } else if (!dollars) {
      builder.skip_row(reader.line(), "no price");
    } else if (machine.cpus.value == 0 || machine.memory.value == 0) {
      builder.skip_row(reader.line(), "no cores or no memory");
    } else {
      builder.add(builder.type(machine), *region_zone, is_spot.value_or(false), *dollars);
    }
    return {};
  }
};

}  // namespace

Result<> read_gpuhunt(csv::Reader& reader, Builder& builder) {
  for (const std::string_view name : {"location", "price", "cpu", "memory", "gpu_count"})
    INSPAN_CHECK(reader.required({name}));
  const GpuhuntParser parser{reader, builder};
  return reader.each_row([&] { return parser.read_row(); });
}

}  // namespace inspan::catalog
