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

struct Reader {
  csv::Sheet& sheet;
  Builder& builder;
  Column name = sheet.column({"instance_name"});
  Column location = sheet.column({"location"});
  Column price = sheet.column({"price"});
  Column cpus = sheet.column({"cpu"});
  Column memory = sheet.column({"memory"});
  Column gpu_count = sheet.column({"gpu_count"});
  Column gpu_name = sheet.column({"gpu_name"});
  Column gpu_memory = sheet.column({"gpu_memory"});
  Column spot = sheet.column({"spot"});
  Column disk = sheet.column({"disk_size"});
  Column vendor = sheet.column({"gpu_vendor"});
  Column flags = sheet.column({"flags"});
  Column arch = sheet.column({"cpu_arch"});

  template <class Enum>
  Result<> read_word(const Column& column, const char* what, Enum& value) const {
    const std::string word = lower_case(sheet.text(column));
    if (word.empty() || boost::describe::enum_from_string(word.c_str(), value)) return {};
    return sheet.error(column, fmt::format("{} is not {}", shown(word), what));
  }

  Result<MachineType> read_machine() const {
    MachineType machine{printable(sheet.text(name))};
    if (machine.name.empty()) return sheet.error(name, "it is empty, and needs a name");
    INSPAN_CHECK(read_host(sheet, cpus, memory, machine));
    INSPAN_TRY(disk_size, gigabytes_in(sheet, disk));
    machine.disk = disk_size;
    INSPAN_TRY(count, sheet.number(gpu_count, 1e5));
    INSPAN_TRY(each, gigabytes_in(sheet, gpu_memory));
    if ((count > 0) == sheet.text(gpu_name).empty() && count != 0)
      return sheet.error(count ? gpu_name : gpu_count, "a machine with GPUs needs both their count and their name");
    set_gpus(machine, count.value_or(0), sheet.text(gpu_name), each);
    INSPAN_CHECK(read_word(vendor, "a vendor of GPUs", machine.vendor));
    INSPAN_CHECK(read_word(arch, "x86 or arm", machine.arch));
    return machine;
  }

  Result<> read_row() const {
    INSPAN_TRY(machine, read_machine());
    INSPAN_TRY(dollars, price_in(sheet, price));
    INSPAN_TRY(is_spot, sheet.boolean(spot));
    if (sheet.text(location).empty()) return sheet.error(location, "it is empty, and needs the name of a region");
    const auto place = builder.place(sheet.text(location), "");
    const std::vector<std::string_view> marks = split(sheet.text(flags), " ");
    const auto unknown = std::ranges::find_if(
        marks, [](std::string_view flag) { return !flag.empty() && std::ranges::count(kKnownFlags, flag) == 0; });
    if (unknown != marks.end()) {
      builder.leave_out(sheet.line(), "the unknown flag " + shown(*unknown));
    } else if (!dollars) {
      builder.leave_out(sheet.line(), "no price");
    } else if (machine.cpus.value == 0 || machine.memory.value == 0) {
      builder.leave_out(sheet.line(), "no cores or no memory");
    } else {
      builder.add(builder.type(machine), *place, is_spot.value_or(false), *dollars);
    }
    return {};
  }
};

}  // namespace

Result<> read_gpuhunt(csv::Sheet& sheet, Builder& builder) {
  for (const std::string_view name : {"location", "price", "cpu", "memory", "gpu_count"})
    INSPAN_CHECK(sheet.required({name}));
  const Reader reader{sheet, builder};
  return sheet.each_row([&] { return reader.read_row(); });
}

}  // namespace inspan::catalog
