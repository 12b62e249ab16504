#include "protocol/bundle/store.h"

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <utility>

#include "base/os/clock.h"
#include "base/os/digest.h"
#include "protocol/bundle/pins.h"

namespace inspan::bundle {

std::size_t digest_of(const std::string& hash) {
  return std::hash<std::string>()(hash);
}

Bytes size_of(const Batch& batch) {
  Bytes size;
  for (const auto& [hash, content] : batch) size += {std::ssize(content)};
  return size;
}

Store Store::with_quota(QuotaHooks quota) const {
  Store store = *this;
  store.quota_ = std::move(quota);
  return store;
}

Result<> Store::check_room(Bytes wanted) const {
  if (quota_.admit) INSPAN_CHECK(quota_.admit(wanted));
  return blobs_->check_room(wanted);
}

Result<std::optional<Bytes>> Store::find(const std::string& hash) const {
  return is_hash(hash) ? blobs_->find(hash) : std::nullopt;
}

Result<Batch> Store::read(const std::vector<std::string>& hashes) const {
  Batch batch;
  BatchBudget budget;
  for (const std::string& hash : hashes) {
    if (batch.contains(hash)) continue;
    if (!is_hash(hash)) return fail(ErrorKind::invalid, "{} is not a hash", in_quotes(hash));
    INSPAN_TRY(content, blobs_->content(hash));
    if (!budget.take({std::ssize(content)})) {
      return fail(ErrorKind::too_large, "the limit is {} and {} chunks at a time", to_text(kMaxBatchBytes),
                  kMaxBatchChunks);
    }
    if (os::sha256_hex(content) != hash) {
      INSPAN_CHECK(blobs_->drop(hash));
      return fail(ErrorKind::damaged, "stored content was damaged on disk, and has been dropped: {} in {}", hash,
                  name());
    }
    batch.emplace(hash, std::move(content));
  }
  return batch;
}

Fetch Store::reader() const {
  return [store = *this](const std::vector<ChunkRef>& refs) { return store.read(hashes_of(refs)); };
}

Result<> Store::put(Batch batch) const {
  for (auto chunk = batch.begin(); chunk != batch.end();) {
    INSPAN_TRY(known, find(chunk->first));
    chunk = known ? batch.erase(chunk) : std::next(chunk);
  }
  if (batch.empty()) return {};
  if (quota_.admit) INSPAN_CHECK(quota_.admit(size_of(batch)));
  INSPAN_CHECK(blobs_->put(batch));
  if (quota_.charge) quota_.charge(batch);
  return {};
}

Result<> Store::commit_bundle(const std::string& bundle) const {
  INSPAN_TRY(is_kept, use(bundle));
  return is_kept ? Result<>() : blobs_->commit_bundle(bundle);
}

Result<bool> Store::use(const std::string& bundle) const {
  return is_hash(bundle) ? blobs_->use(bundle) : false;
}

Result<bool> Store::each_chunk_of(const std::string& bundle, const std::function<void(const ChunkRef&)>& visit) const {
  const Fetch visiting = [&](const std::vector<ChunkRef>& refs) {
    Result<Batch> batch = read(hashes_of(refs));
    for (const ChunkRef& ref : refs) visit({ref.hash, batch ? Bytes{std::ssize(batch->at(ref.hash))} : Bytes()});
    return batch;
  };
  SizeTally tally = SizeTally::of_outputs({std::numeric_limits<std::int64_t>::max()});
  const auto entries = load(bundle, visiting, tally);
  // A bundle that may be readable later must keep its chunks, so a passing error is returned. A corrupt bundle must not
  // stop every sweep.
  if (!entries && (entries.error().kind == ErrorKind::failed || entries.error().kind == ErrorKind::unavailable))
    return fail(entries.error());
  if (!entries) return false;
  for (const Entry& entry : *entries) {
    for (std::size_t index = 0; index < entry.chunks.size(); ++index)
      visit({entry.chunks[index], entry.size_of_chunk(index)});
  }
  return true;
}

Result<SweepResult> Store::sweep(Time cutoff, const std::function<bool()>& stop_asked) const {
  const Time grace_cutoff = os::trusted_now() - kChunkGracePeriod;
  const auto check_stop = [&] { return stop_asked() ? fail(ErrorKind::unavailable, "it was cut short") : Result<>(); };
  INSPAN_CHECK(blobs_->expire_bundles(cutoff));
  INSPAN_TRY(bundles, blobs_->bundles());
  SweepResult result{std::move(bundles)};
  std::ranges::stable_sort(result.bundles, {}, &StoredBundle::used_at);
  Digests needed;
  for (auto bundle = result.bundles.rbegin(); bundle != result.bundles.rend(); ++bundle) {
    INSPAN_CHECK(check_stop());
    INSPAN_CHECK(each_chunk_of(bundle->hash, [&](const ChunkRef& chunk) {
      if (needed.insert(digest_of(chunk.hash)).second) bundle->size += chunk.size;
    }));
  }
  Result<> outcome;
  INSPAN_CHECK(blobs_->each_chunk([&](const std::string& hash) {
    if (needed.contains(digest_of(hash))) return true;
    outcome = blobs_->expire_chunk(hash, grace_cutoff).and_then([&](bool is_gone) {
      if (!is_gone) result.loose.insert(digest_of(hash));
      return check_stop();
    });
    return outcome.has_value();
  }));
  INSPAN_CHECK(outcome);
  return result;
}

Result<Bytes> Store::remove(const std::vector<std::string>& bundles, const Pins& pins) const {
  // Chunks are deleted in small groups, so that a thread that pins a bundle waits for at most this many deletions.
  constexpr int kChunksAtOnce = 32;
  std::map<std::string, Bytes> chunks;
  for (const std::string& bundle : bundles) {
    if (!is_hash(bundle)) continue;
    INSPAN_CHECK(each_chunk_of(bundle, [&](const ChunkRef& chunk) { chunks.emplace(chunk.hash, chunk.size); }));
    INSPAN_CHECK(pins.while_locked(name(), [&](const std::vector<Pin>& pinned) {
      return std::ranges::count(pinned, bundle, &Pin::bundle) > 0 ? Result<>() : blobs_->drop_bundle(bundle);
    }));
  }
  Bytes freed;
  if (chunks.empty()) return freed;
  std::set<std::string> spared;
  const auto spare = [&](const std::string& bundle) -> Result<> {
    if (spared.contains(bundle)) return {};
    INSPAN_TRY(is_whole, each_chunk_of(bundle, [&](const ChunkRef& chunk) { chunks.erase(chunk.hash); }));
    if (is_whole) spared.insert(bundle);
    return {};
  };
  INSPAN_TRY(others, blobs_->bundles());
  for (const StoredBundle& other : others) INSPAN_CHECK(spare(other.hash));
  while (!chunks.empty()) {
    const Result<> dropped = pins.while_locked(name(), [&](const std::vector<Pin>& pinned) -> Result<> {
      for (const Pin& pin : pinned) INSPAN_CHECK(spare(pin.bundle));
      for (int count = 0; count < kChunksAtOnce && !chunks.empty(); ++count) {
        const auto chunk = chunks.extract(chunks.begin());
        INSPAN_CHECK(blobs_->drop(chunk.key()));
        freed += chunk.mapped();
      }
      return {};
    });
    INSPAN_CHECK(dropped);
  }
  return freed;
}

// The bundles are listed first, so that all their chunks are there to be copied.
Result<> Store::copy_to(const Store& other) const {
  INSPAN_TRY(bundles, blobs_->bundles());
  Batch batch;
  BatchBudget budget;
  const auto copy = [&](const std::string& hash) -> Result<> {
    Result<std::string> content = blobs_->content(hash);
    if (!content) {
      const ErrorKind kind = content.error().kind;
      return kind == ErrorKind::not_found || kind == ErrorKind::damaged ? Result<>() : fail(content.error());
    }
    while (!budget.take({std::ssize(*content)})) {
      INSPAN_CHECK(other.put(std::exchange(batch, {})));
      budget = {};
    }
    batch.emplace(hash, std::move(*content));
    return {};
  };
  Result<> outcome;
  INSPAN_CHECK(blobs_->each_chunk([&](const std::string& hash) { return (outcome = copy(hash)).has_value(); }));
  INSPAN_CHECK(outcome.and_then([&] { return other.put(std::move(batch)); }));
  for (const StoredBundle& bundle : bundles) INSPAN_CHECK(other.commit_bundle(bundle.hash));
  return {};
}

}  // namespace inspan::bundle
