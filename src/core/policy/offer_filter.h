// Filters for offers, in order. Each knows where it came from and counts what it removes, so that an empty result can
// be explained.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/model/catalog.h"
#include "core/model/spec.h"

namespace inspan {

struct Removal {
  std::string filter;
  std::string from;
  std::int64_t removed = 0;  // of those that the filters before it left
};
INSPAN_FIELDS(Removal, filter, from, removed)

// "gpu=H100:8 (the run) removed 410; ...", leaving out those that removed none.
std::string to_text(const std::vector<Removal>& removals);

class Sieve {
 public:
  // What a filter says that it came from. Empty stands for the flag of its name.
  using From = std::string;

  void add(const Sourcing& sourcing, const From& from);

  // The machine must be within every range.
  void add_ranges(const Resources& resources, const From& from);

  // The machine must be able to hold a job that asks for this, and may be larger.
  void add_room_for(const Resources& resources, const From& from);

  void add(std::string filter, std::string from, std::function<bool(const MachineType&)> keeps);

  // Visits each type's listings, the cheapest first, with only the zones that are left, until `visit` gives false.
  void sift(const std::string& backend, const Catalog& catalog,
            const std::function<bool(const Catalog::Listing&)>& visit);

  std::vector<Removal> removals() const;

 private:
  struct Filter {
    Removal removal;
    std::function<bool(const std::string&)> backend;
    std::function<bool(const MachineType&)> type;
    std::function<bool(Catalog::Listing&, const Catalog::Region&)> listing;
  };

  Filter& add(std::string filter, const From& from, std::string_view flag);

  std::vector<Filter> filters_;
};

}  // namespace inspan
