// Where a store's chunks and bundles lie. Any threads may use one. Hashes are well formed, and content is not checked.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "protocol/bundle/batch.h"

namespace inspan::bundle {

// Left free, so that files never stop a server or a node from keeping its records.
inline constexpr Bytes kReserve = kMegabyte * 32;

// How long a chunk is kept after it was written or found, for its bundle to become whole.
inline constexpr Duration kGrace = std::chrono::hours(1);

struct KeptBundle {
  std::string hash;
  Time used_at;
  Bytes size;  // A census gives the size of those of its chunks that no bundle with a later use has.
};

class Shelf {
 public:
  virtual ~Shelf() = default;

  virtual const std::string& name() const = 0;

  // The size of a chunk that is there, whose grace then starts again.
  virtual Result<std::optional<Bytes>> find(const std::string& hash) const = 0;
  virtual Result<std::string> content(const std::string& hash) const = 0;
  virtual Result<> check_room(Bytes wanted) const = 0;
  virtual Result<> put(const Batch& batch) const = 0;
  virtual Result<> drop(const std::string& hash) const = 0;

  // Until `visit` gives false.
  virtual Result<> each_chunk(const std::function<bool(const std::string&)>& visit) const = 0;

  // Deletes a chunk that was last used before the cutoff, and returns whether it did.
  virtual Result<bool> expire_chunk(const std::string& hash, Time cutoff) const = 0;

  // As in Store.
  virtual Result<> keep(const std::string& bundle) const = 0;
  virtual Result<bool> use(const std::string& bundle) const = 0;

  virtual Result<std::vector<KeptBundle>> bundles() const = 0;
  virtual Result<> drop_bundle(const std::string& bundle) const = 0;

  // Deletes those last used before the cutoff, and what was left half written.
  virtual Result<> expire_bundles(Time cutoff) const = 0;
};

// It is made by the first `put`.
std::shared_ptr<const Shelf> shelf_in_folder(std::string folder);

// The folder for a project's stores, whatever its name.
std::string project_folder(const std::string& parent, const std::string& project);

}  // namespace inspan::bundle
