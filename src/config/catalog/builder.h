// Collects the rows of a price list into a `Catalog`, and reads the columns that both layouts have.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/csv/reader.h"
#include "core/model/catalog.h"

namespace inspan::catalog {

// Builds one catalog. It stores each machine type and each region once, and counts the rows that are skipped.
class Builder {
 public:
  // A region, as its index in the catalog, and a zone, as one bit of a mask over the region's zones. The mask is 0 if
  // the row names no zone.
  struct RegionZone {
    std::int32_t region = 0;
    std::uint64_t zone = 0;

    friend auto operator<=>(const RegionZone&, const RegionZone&) = default;
  };

  // These two return the catalog's reference to a machine type or a zone, which they add if it is new. A region can
  // have up to 64 zones.
  std::int32_t type(const MachineType& machine);
  Result<RegionZone> region_zone(std::string_view region, std::string_view zone);
  void add(std::int32_t type, RegionZone region_zone, bool spot, Microdollars price);

  // Counts a row that is not used. `cause` completes a note such as "3 rows left out, from line 7: ".
  void skip_row(int line, const std::string& cause);

  // Returns the catalog, in which rows that differ only in their zone have become one offer.
  Catalog finish();

 private:
  Catalog catalog_;
  std::map<MachineType, std::int32_t> types_;
  std::map<std::string, std::int32_t, std::less<>> regions_;
  // The number of skipped rows and the first one's line, by cause.
  std::map<std::string, std::pair<int, int>> skipped_rows_;
};

// These read columns of the current CSV row. An empty field gives an absent value.
Result<std::optional<Microdollars>> price_in(const csv::Reader& reader, const csv::Column& column);
Result<std::optional<Bytes>> gigabytes_in(const csv::Reader& reader, const csv::Column& column);
Result<> read_host(const csv::Reader& reader, const csv::Column& cpus, const csv::Column& memory, MachineType& machine);

// Sets the machine's GPUs, and normalizes their name to the one that agents report. A count below 1 is a slice of a
// card.
void set_gpus(MachineType& machine, double count, std::string_view name, std::optional<Bytes> memory);

}  // namespace inspan::catalog
