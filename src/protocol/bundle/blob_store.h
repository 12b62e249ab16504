// The storage interface under bundle::Store, with one implementation for a folder and one for PostgreSQL.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "protocol/bundle/batch.h"

namespace inspan::bundle {

// This much of a disk is left free, so that files never stop a server or a node from keeping its records.
inline constexpr Bytes kDiskReserve = kMegabyte * 32;

// How long a chunk is kept after it was written or found, so that its bundle has time to become complete.
inline constexpr Duration kChunkGracePeriod = std::chrono::hours(1);

struct StoredBundle {
  std::string hash;
  Time used_at;
  Bytes size;  // Set by a sweep: the size of the bundle's chunks that no more recently used bundle has.
};

// Holds chunks by hash, and the list of complete bundles. Any thread may use it. The caller must pass only well-formed
// hashes, and content is not verified here.
class BlobStore {
 public:
  virtual ~BlobStore() = default;

  virtual const std::string& name() const = 0;

  // Returns the size of a chunk if it is present, and restarts its grace period.
  virtual Result<std::optional<Bytes>> find(const std::string& hash) const = 0;
  virtual Result<std::string> content(const std::string& hash) const = 0;
  virtual Result<> check_room(Bytes wanted) const = 0;
  virtual Result<> put(const Batch& batch) const = 0;
  virtual Result<> drop(const std::string& hash) const = 0;

  // Calls `visit` with each chunk's hash, until `visit` returns false.
  virtual Result<> each_chunk(const std::function<bool(const std::string&)>& visit) const = 0;

  // Deletes a chunk that was last used before the cutoff, and returns whether it did.
  virtual Result<bool> expire_chunk(const std::string& hash, Time cutoff) const = 0;

  // These two functions do what Store's functions of the same names do.
  virtual Result<> commit_bundle(const std::string& bundle) const = 0;
  virtual Result<bool> use(const std::string& bundle) const = 0;

  virtual Result<std::vector<StoredBundle>> bundles() const = 0;
  virtual Result<> drop_bundle(const std::string& bundle) const = 0;

  // Deletes the bundles that were last used before the cutoff, and any files that were left half written.
  virtual Result<> expire_bundles(Time cutoff) const = 0;
};

// Returns a blob store in a folder. The folder is created by the first `put`.
std::shared_ptr<const BlobStore> open_folder_blob_store(std::string folder);

// Returns the folder for a project's stores. A project's name that is not safe as a file name is hashed.
std::string project_folder(const std::string& parent, const std::string& project);

}  // namespace inspan::bundle
