// The content-addressed store of chunks and bundles, and its garbage collection.
#pragma once

#include <unordered_set>

#include "protocol/bundle/blob_store.h"
#include "protocol/bundle/bundle.h"

namespace inspan::bundle {

class Pins;

// Short digests of chunks' hashes, which save memory. A collision only keeps a chunk for longer.
using Digests = std::unordered_set<std::size_t>;
std::size_t digest_of(const std::string& hash);

// What is left in a store after a sweep.
struct SweepResult {
  std::vector<StoredBundle> bundles;  // The least recently used come first.
  Digests loose;                      // The chunks that are in no bundle, and are still within their grace period.
};

// The hooks through which a quota is enforced. `admit` decides whether a store may take more bytes, and `charge` is
// told of each batch that it has taken.
struct QuotaHooks {
  std::function<Result<>(Bytes wanted)> admit;
  std::function<void(const Batch&)> charge;
};

Bytes size_of(const Batch& batch);

// A handle on a BlobStore that validates hashes, verifies content and applies a quota. Copies share one BlobStore, and
// any thread may use them.
class Store {
 public:
  explicit Store(std::shared_ptr<const BlobStore> blobs) : blobs_(std::move(blobs)) {}
  explicit Store(std::string folder) : Store(open_folder_blob_store(std::move(folder))) {}

  const std::string& name() const { return blobs_->name(); }

  // Returns the size of a chunk if it is present, and restarts its grace period.
  Result<std::optional<Bytes>> find(const std::string& hash) const;

  // Reads chunks and verifies them. A damaged chunk is an error, and is deleted so that it will be sent again.
  Result<Batch> read(const std::vector<std::string>& hashes) const;
  Fetch reader() const;

  // Returns a handle on the same store that consults the quota before it stores anything.
  Store with_quota(QuotaHooks quota) const;

  Result<> check_room(Bytes wanted) const;
  Result<> put(Batch batch) const;

  // Records durably that a bundle is complete, and marks it as used now. All its chunks must be present.
  Result<> commit_bundle(const std::string& bundle) const;

  // Marks a bundle as used now. Returns whether the store has that bundle committed.
  Result<bool> use(const std::string& bundle) const;

  // Collects garbage by mark and sweep. It deletes the bundles last used before the cutoff, and then the chunks that
  // are in no bundle and past their grace period. Fails as `unavailable` once it is asked to stop.
  Result<SweepResult> sweep(Time cutoff, const std::function<bool()>& stop_asked) const;

  // Deletes those of the given bundles that are not pinned. Their chunks that no other bundle has are deleted at once,
  // without a grace period. Returns the size of those chunks.
  Result<Bytes> remove(const std::vector<std::string>& bundles, const Pins& pins) const;

  // Copies all chunks and bundles to another store. This store may be in use meanwhile.
  Result<> copy_to(const Store& other) const;

 private:
  // Calls `visit` for each chunk of the bundle. Returns false for a bundle that is corrupt or incomplete.
  Result<bool> each_chunk_of(const std::string& bundle, const std::function<void(const ChunkRef&)>& visit) const;

  std::shared_ptr<const BlobStore> blobs_;
  QuotaHooks quota_;
};

}  // namespace inspan::bundle
