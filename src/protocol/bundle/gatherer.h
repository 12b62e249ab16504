// The receiving end of a transfer: it works out which chunks a store lacks, and takes only those.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "protocol/bundle/store.h"

namespace inspan::bundle {

class Gatherer {
 public:
  static Gatherer of_uploads(Store store, std::vector<std::string> bundles, Bytes limit);
  static Gatherer of_outputs(Store store, std::string bundle, Bytes limit);

  // The next batch to ask for. Empty once the bundles are whole, well formed, within the limit and kept. It fails as
  // soon as it knows that the disk cannot take them.
  Result<std::vector<std::string>> wanted();

  // The encoded batch that was last wanted.
  Result<> take(std::string_view bytes);

 private:
  using Load = decltype(&load);

  Gatherer(Store store, std::vector<std::string> bundles, Tally tally, Load loader)
      : store_(std::move(store)), bundles_(std::move(bundles)), tally_(tally), load_(loader) {}

  Result<> survey();

  Store store_;
  std::vector<std::string> bundles_;
  Tally tally_;
  Load load_;
  std::deque<Need> missing_;
  std::vector<Need> asked_;
};

}  // namespace inspan::bundle
