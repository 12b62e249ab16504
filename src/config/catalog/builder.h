// Gathers the rows of a price list into a catalog.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/csv/reader.h"
#include "core/model/catalog.h"

namespace inspan::catalog {

class Builder {
 public:
  struct Place {
    std::int32_t region = 0;
    std::uint64_t zone = 0;

    friend auto operator<=>(const Place&, const Place&) = default;
  };

  std::int32_t type(const MachineType& machine);
  Result<Place> place(std::string_view region, std::string_view zone);
  void add(std::int32_t type, Place place, bool spot, Microdollars price);

  // `cause` goes on from "3 rows are left out: ".
  void leave_out(int line, const std::string& cause);

  // Rows that differ only in their zone become one offer.
  Catalog finish();

 private:
  Catalog catalog_;
  std::map<MachineType, std::int32_t> types_;
  std::map<std::string, std::int32_t, std::less<>> regions_;
  std::map<std::string, std::pair<int, int>> left_out_;  // by cause: how many, and the first one's line
};

// These read the sheet's current row. An empty field is absent.
Result<std::optional<Microdollars>> price_in(const csv::Sheet& sheet, const csv::Column& column);
Result<std::optional<Bytes>> gigabytes_in(const csv::Sheet& sheet, const csv::Column& column);
Result<> read_host(const csv::Sheet& sheet, const csv::Column& cpus, const csv::Column& memory, MachineType& machine);

// Gives the machine so many of such a GPU, under the name that agents have for it. A count below 1 is a slice of a
// card.
void set_gpus(MachineType& machine, double count, std::string_view name, std::optional<Bytes> memory);

}  // namespace inspan::catalog
