// Makes a bundle out of entries, and entries out of a bundle.
//
// A manifest is its encoded entries, kept in chunks like any file. A bundle is named by the hash of its root: one more
// chunk, which is the encoded entry of that file.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "protocol/bundle/batch.h"

namespace inspan::bundle {

inline constexpr Bytes kLargestManifest = kMegabyte * 64;

// Trusts nothing that it is given. A file may turn out shorter than its entry says, but not longer.
class Builder : public Sink {
 public:
  using Flush = std::function<Result<>(Batch)>;

  Builder(Tally& tally, Flush flush) : tally_(tally), flush_(std::move(flush)) {}

  Result<> add(const Entry& entry) override;
  Result<> add_content(std::string_view chunk) override;

  bool empty() const { return !open_; }

  // Gives the bundle's hash.
  Result<std::string> finish();

 private:
  Result<std::string> keep(std::string_view chunk);
  Result<> close_entry();

  Tally& tally_;
  Flush flush_;
  Shape shape_;
  std::optional<Entry> open_;
  Bytes stated_size_;
  std::string manifest_;
  Batch batch_;
  Room room_;
};

// Gives chunks whose hashes it has checked. It is asked for no more than fit in a batch.
using Fetch = std::function<Result<Batch>(const std::vector<Need>&)>;

// The entries, which are known to be well formed and within the tally's limit.
Result<std::vector<Entry>> load(const std::string& bundle, const Fetch& fetch, Tally& tally);

// Loads an upload, which is one file or one folder.
Result<std::vector<Entry>> load_upload(const std::string& bundle, const Fetch& fetch, Tally& tally);

// Gives entries that were loaded, with their content, to the sink.
Result<> pour(const std::vector<Entry>& entries, const Fetch& fetch, Sink& sink);

Result<> check_chunk_size(const Entry& entry, std::size_t index, Bytes actual);

}  // namespace inspan::bundle
