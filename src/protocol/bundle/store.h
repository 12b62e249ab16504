// Chunks and bundles, by their content. Copies share one shelf, and any threads may use them.
#pragma once

#include <unordered_set>

#include "protocol/bundle/blob_store.h"
#include "protocol/bundle/bundle.h"

namespace inspan::bundle {

class Pins;

// Short digests of chunks' hashes, which save memory. Two that are alike only keep a chunk for longer.
using Digests = std::unordered_set<std::size_t>;
std::size_t digest_of(const std::string& hash);

// What a store has after a sweep.
struct Census {
  std::vector<KeptBundle> bundles;  // The least recently used come first.
  Digests loose;                    // The chunks that are in no bundle, and still within their grace.
};

// Decides whether a store may take more, and is told of what it has taken.
struct Meter {
  std::function<Result<>(Bytes wanted)> admit;
  std::function<void(const Batch&)> charge;
};

Bytes size_of(const Batch& batch);

class Store {
 public:
  explicit Store(std::shared_ptr<const Shelf> shelf) : shelf_(std::move(shelf)) {}
  explicit Store(std::string folder) : Store(shelf_in_folder(std::move(folder))) {}

  const std::string& name() const { return shelf_->name(); }

  // The size of a chunk that is there, whose grace then starts again.
  Result<std::optional<Bytes>> find(const std::string& hash) const;

  // A damaged chunk is an error, and is dropped so that it is sent again.
  Result<Batch> read(const std::vector<std::string>& hashes) const;
  Fetch reader() const;

  // The same store, which from now on asks the meter before it takes anything.
  Store metered(Meter meter) const;

  Result<> check_room(Bytes wanted) const;
  Result<> put(Batch batch) const;

  // For a bundle that is whole. It is then on disk, and used now.
  Result<> keep(const std::string& bundle) const;

  // Marks a bundle as used now. Gives whether it is kept.
  Result<bool> use(const std::string& bundle) const;

  // Deletes the bundles last used before the cutoff, and then the chunks that are past their grace and in no bundle.
  // It fails as `unavailable` once it is asked to stop.
  Result<Census> sweep(Time cutoff, const std::function<bool()>& stop_asked) const;

  // Deletes those of these bundles that are not pinned, and with no grace all their chunks that no other bundle has.
  // Returns the size of those chunks.
  Result<Bytes> remove(const std::vector<std::string>& bundles, const Pins& pins) const;

  // All that is here, which may be in use meanwhile.
  Result<> copy_to(const Store& other) const;

 private:
  // Calls `visit` for each chunk of the bundle. Returns false for a bundle that is broken, or not yet all here.
  Result<bool> each_chunk_of(const std::string& bundle, const std::function<void(const Need&)>& visit) const;

  std::shared_ptr<const Shelf> shelf_;
  Meter meter_;
};

}  // namespace inspan::bundle
