#include "bundle/store.h"

#include <limits>
#include <unordered_set>
#include <utility>

#include "os/digest.h"
#include "os/system.h"

namespace inspan::bundle {

Result<std::optional<Bytes>> Store::find(const std::string& hash) const {
  return is_hash(hash) ? shelf_->find(hash) : std::nullopt;
}

Result<Batch> Store::read(const std::vector<std::string>& hashes) const {
  Batch batch;
  Room room;
  for (const std::string& hash : hashes) {
    if (batch.contains(hash)) continue;
    if (!is_hash(hash)) return fail(ErrorKind::invalid, "{} is not a hash", in_quotes(hash));
    INSPAN_TRY(content, shelf_->content(hash));
    if (!room.take({std::ssize(content)})) {
      return fail(ErrorKind::too_large, "the limit is {} and {} chunks at a time", to_text(kBatchSize), kBatchChunks);
    }
    if (os::sha256_hex(content) != hash) {
      INSPAN_CHECK(shelf_->drop(hash));
      return fail(ErrorKind::damaged, "stored content was damaged on disk, and has been dropped: {} in {}", hash,
                  name());
    }
    batch.emplace(hash, std::move(content));
  }
  return batch;
}

Fetch Store::reader() const {
  return [store = *this](const std::vector<Need>& needs) { return store.read(hashes_of(needs)); };
}

Result<> Store::put(Batch batch) const {
  for (auto chunk = batch.begin(); chunk != batch.end();) {
    INSPAN_TRY(known, find(chunk->first));
    chunk = known ? batch.erase(chunk) : std::next(chunk);
  }
  return batch.empty() ? Result<>() : shelf_->put(batch);
}

Result<> Store::keep(const std::string& bundle) const {
  INSPAN_TRY(is_kept, use(bundle));
  return is_kept ? Result<>() : shelf_->keep(bundle);
}

Result<bool> Store::use(const std::string& bundle) const {
  return is_hash(bundle) ? shelf_->use(bundle) : false;
}

Result<> Store::sweep(Time cutoff, const std::function<bool()>& stop_asked) const {
  const Time grace_cutoff = os::now() - kGrace;
  // Short digests save memory; two that are alike only keep a chunk for longer.
  const std::hash<std::string> digest;
  std::unordered_set<std::size_t> needed;
  const Fetch marking = [&](const std::vector<Need>& needs) {
    for (const Need& need : needs) needed.insert(digest(need.hash));
    return read(hashes_of(needs));
  };
  INSPAN_CHECK(shelf_->expire_bundles(cutoff));
  INSPAN_TRY(bundles, shelf_->bundles());
  for (const std::string& bundle : bundles) {
    if (stop_asked()) return {};
    Tally tally = Tally::of_outputs({std::numeric_limits<std::int64_t>::max()});
    const auto entries = load(bundle, marking, tally);
    // One that may be readable another time must keep its chunks. One that is broken must not stop every sweep.
    if (!entries && (entries.error().kind == ErrorKind::failed || entries.error().kind == ErrorKind::unavailable))
      return fail(entries.error());
    if (!entries) continue;
    for (const Entry& entry : *entries) {
      for (const std::string& hash : entry.chunks) needed.insert(digest(hash));
    }
  }
  Result<> outcome;
  INSPAN_CHECK(shelf_->each_chunk([&](const std::string& hash) {
    if (!needed.contains(digest(hash))) outcome = shelf_->expire_chunk(hash, grace_cutoff);
    return outcome && !stop_asked();
  }));
  return outcome;
}

// The bundles are listed first, so that all their chunks are there to be copied.
Result<> Store::copy_to(const Store& other) const {
  INSPAN_TRY(bundles, shelf_->bundles());
  Batch batch;
  Room room;
  const auto copy = [&](const std::string& hash) -> Result<> {
    Result<std::string> content = shelf_->content(hash);
    if (!content) return content.error().kind == ErrorKind::not_found ? Result<>() : fail(content.error());
    while (!room.take({std::ssize(*content)})) {
      INSPAN_CHECK(other.put(std::exchange(batch, {})));
      room = {};
    }
    batch.emplace(hash, std::move(*content));
    return {};
  };
  Result<> outcome;
  INSPAN_CHECK(shelf_->each_chunk([&](const std::string& hash) { return (outcome = copy(hash)).has_value(); }));
  INSPAN_CHECK(outcome.and_then([&] { return other.put(std::move(batch)); }));
  for (const std::string& bundle : bundles) INSPAN_CHECK(other.keep(bundle));
  return {};
}

}  // namespace inspan::bundle
