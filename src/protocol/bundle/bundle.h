// Builds a bundle out of entries, and loads the entries of a bundle. A bundle is a content-addressed tree of files, in
// which uploads and outputs are stored and sent.
//
// A bundle's manifest is its encoded entries, kept in chunks like any file. A bundle is named by the hash of its root,
// which is one more chunk: the encoded entry of the manifest's file.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "protocol/bundle/batch.h"

namespace inspan::bundle {

inline constexpr Bytes kMaxManifestBytes = kMegabyte * 64;

// A sink that makes a bundle, and passes its chunks to `flush` in batches. It validates all its input. A file may turn
// out shorter than its entry says, but not longer.
class Builder : public Sink {
 public:
  using Flush = std::function<Result<>(Batch)>;

  // Where files are cut into chunks. See chunking.h.
  enum class Cuts : std::uint8_t { fixed, by_content };

  Builder(SizeTally& tally, Flush flush, Cuts cuts = Cuts::fixed)
      : tally_(tally), flush_(std::move(flush)), cuts_(cuts) {}

  Result<> add(const Entry& entry) override;
  Result<> add_content(std::string_view chunk) override;

  // Adds an entry whose chunks are already stored.
  Result<> add_stored(const Entry& entry);

  // Takes back the last entry, and puts a stored version of the same path in its place, if one is given.
  void replace_last(std::optional<Entry> stored);

  bool empty() const { return !open_ && manifest_.empty(); }

  // Writes the manifest and the root, and returns the bundle's hash.
  Result<std::string> finish();

 private:
  Result<std::string> add_chunk(std::string_view chunk);
  Result<> add_file_chunk(std::string_view chunk);
  Result<> close_entry();

  SizeTally& tally_;
  Flush flush_;
  Cuts cuts_;
  EntryValidator validator_;
  std::optional<Entry> open_;
  Bytes stated_size_;
  std::string uncut_;  // The content of the open file since its last cut.
  std::string manifest_;
  Batch batch_;
  BatchBudget budget_;
};

// Returns the requested chunks, whose hashes it must have verified. It is never asked for more than fit in one batch.
using Fetch = std::function<Result<Batch>(const std::vector<ChunkRef>&)>;

// Returns a bundle's entries, after checking that they are well formed and within the tally's limit.
Result<std::vector<Entry>> load(const std::string& bundle, const Fetch& fetch, SizeTally& tally);

// Loads an upload, which must be one file or one folder.
Result<std::vector<Entry>> load_upload(const std::string& bundle, const Fetch& fetch, SizeTally& tally);

// Passes loaded entries to the sink, with their content, which it fetches a batch at a time.
Result<> stream_to(const std::vector<Entry>& entries, const Fetch& fetch, Sink& sink);

Result<> check_chunk_size(const Entry& entry, std::size_t index, Bytes actual);

}  // namespace inspan::bundle
