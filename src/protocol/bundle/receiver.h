// The receiving end of a transfer of bundles. It works out which chunks a store lacks, and accepts only those.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "protocol/bundle/store.h"

namespace inspan::bundle {

// The state of one transfer. Its owner alternates `wanted` and `take` until nothing more is wanted.
class Receiver {
 public:
  static Receiver of_uploads(Store store, std::vector<std::string> bundles, Bytes limit);
  static Receiver of_outputs(Store store, std::string bundle, Bytes limit);

  // Returns the hashes of the next batch to ask for. The list is empty once the bundles are complete, well formed,
  // within the limit and committed. Fails as soon as it is known that the disk cannot take them.
  Result<std::vector<std::string>> wanted();

  // Stores an encoded batch, which must have exactly the chunks that `wanted` last returned.
  Result<> take(std::string_view bytes);

 private:
  using Load = decltype(&load);

  Receiver(Store store, std::vector<std::string> bundles, SizeTally tally, Load loader)
      : store_(std::move(store)), bundles_(std::move(bundles)), tally_(tally), load_(loader) {}

  Result<> find_missing();

  Store store_;
  std::vector<std::string> bundles_;
  SizeTally tally_;
  Load load_;
  std::deque<ChunkRef> missing_;
  std::vector<ChunkRef> asked_;
};

}  // namespace inspan::bundle
