// Chunks and bundles, by their content. Copies share one shelf, and any threads may use them.
#pragma once

#include "bundle/bundle.h"
#include "bundle/shelf.h"

namespace inspan::bundle {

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

  Result<> check_room(Bytes wanted) const { return shelf_->check_room(wanted); }
  Result<> put(Batch batch) const;

  // For a bundle that is whole. It is then on disk, and used now.
  Result<> keep(const std::string& bundle) const;

  // Marks a bundle as used now. Gives whether it is kept.
  Result<bool> use(const std::string& bundle) const;

  // Deletes the bundles last used before the cutoff, and then the chunks that are past their grace and in no bundle.
  Result<> sweep(Time cutoff, const std::function<bool()>& stop_asked) const;

  // All that is here, which may be in use meanwhile.
  Result<> copy_to(const Store& other) const;

 private:
  std::shared_ptr<const Shelf> shelf_;
};

}  // namespace inspan::bundle
