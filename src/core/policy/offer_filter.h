// Filters the offers in catalogs. Each filter knows where it came from and counts what it removes, so that an empty
// result can be explained.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/model/catalog.h"
#include "core/model/spec.h"

namespace inspan {

// How many offers one filter removed.
struct FilterCount {
  std::string filter;
  std::string from;
  std::int64_t removed = 0;  // Counts only offers that the earlier filters left.
};
INSPAN_FIELDS(FilterCount, filter, from, removed)

// Returns text such as "gpu=H100:8 (the run) removed 410; ...", without the filters that removed nothing.
std::string to_text(const std::vector<FilterCount>& removals);

// An ordered chain of filters over offers.
class OfferFilter {
 public:
  // Says where a filter came from, such as "the run". An empty string stands for the filter's command-line flag.
  using From = std::string;

  void add(const OfferConstraints& sourcing, const From& from);

  // Adds filters that keep the machines that are within every range.
  void add_ranges(const Resources& resources, const From& from);

  // Adds filters that keep the machines that can hold a job with this request. They may be larger.
  void add_room_for(const Resources& resources, const From& from);

  void add(std::string filter, std::string from, std::function<bool(const MachineType&)> keeps);

  // Visits each machine type's listings that pass, the cheapest first, with only the zones that are left. When `visit`
  // returns false, the rest of that type is skipped.
  void filter_offers(const std::string& backend, const Catalog& catalog,
                     const std::function<bool(const Catalog::Listing&)>& visit);

  // Returns each filter's count, in the order in which the filters are applied.
  std::vector<FilterCount> removals() const;

 private:
  struct Filter {
    FilterCount removal;
    std::function<bool(const std::string&)> backend;
    std::function<bool(const MachineType&)> type;
    std::function<bool(Catalog::Listing&, const Catalog::Region&)> listing;
  };

  Filter& add(std::string filter, const From& from, std::string_view flag);

  std::vector<Filter> filters_;
};

}  // namespace inspan
