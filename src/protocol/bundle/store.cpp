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

Store Store::metered(Meter meter) const {
  Store store = *this;
  store.meter_ = std::move(meter);
  return store;
}

Result<> Store::check_room(Bytes wanted) const {
  if (meter_.admit) INSPAN_CHECK(meter_.admit(wanted));
  return shelf_->check_room(wanted);
}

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
  if (batch.empty()) return {};
  if (meter_.admit) INSPAN_CHECK(meter_.admit(size_of(batch)));
  INSPAN_CHECK(shelf_->put(batch));
  if (meter_.charge) meter_.charge(batch);
  return {};
}

Result<> Store::keep(const std::string& bundle) const {
  INSPAN_TRY(is_kept, use(bundle));
  return is_kept ? Result<>() : shelf_->keep(bundle);
}

Result<bool> Store::use(const std::string& bundle) const {
  return is_hash(bundle) ? shelf_->use(bundle) : false;
}

Result<bool> Store::each_chunk_of(const std::string& bundle, const std::function<void(const Need&)>& visit) const {
  const Fetch visiting = [&](const std::vector<Need>& needs) {
    Result<Batch> batch = read(hashes_of(needs));
    for (const Need& need : needs) visit({need.hash, batch ? Bytes{std::ssize(batch->at(need.hash))} : Bytes()});
    return batch;
  };
  Tally tally = Tally::of_outputs({std::numeric_limits<std::int64_t>::max()});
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

Result<Census> Store::sweep(Time cutoff, const std::function<bool()>& stop_asked) const {
  const Time grace_cutoff = os::trusted_now() - kGrace;
  const auto check_stop = [&] { return stop_asked() ? fail(ErrorKind::unavailable, "it was cut short") : Result<>(); };
  INSPAN_CHECK(shelf_->expire_bundles(cutoff));
  INSPAN_TRY(bundles, shelf_->bundles());
  Census census{std::move(bundles)};
  std::ranges::stable_sort(census.bundles, {}, &KeptBundle::used_at);
  Digests needed;
  for (auto bundle = census.bundles.rbegin(); bundle != census.bundles.rend(); ++bundle) {
    INSPAN_CHECK(check_stop());
    INSPAN_CHECK(each_chunk_of(bundle->hash, [&](const Need& chunk) {
      if (needed.insert(digest_of(chunk.hash)).second) bundle->size += chunk.size;
    }));
  }
  Result<> outcome;
  INSPAN_CHECK(shelf_->each_chunk([&](const std::string& hash) {
    if (needed.contains(digest_of(hash))) return true;
    outcome = shelf_->expire_chunk(hash, grace_cutoff).and_then([&](bool is_gone) {
      if (!is_gone) census.loose.insert(digest_of(hash));
      return check_stop();
    });
    return outcome.has_value();
  }));
  INSPAN_CHECK(outcome);
  return census;
}

Result<Bytes> Store::remove(const std::vector<std::string>& bundles, const Pins& pins) const {
  // Chunks are deleted in small groups, so that a thread that pins a bundle waits for at most this many deletions.
  constexpr int kChunksAtOnce = 32;
  std::map<std::string, Bytes> chunks;
  for (const std::string& bundle : bundles) {
    if (!is_hash(bundle)) continue;
    INSPAN_CHECK(each_chunk_of(bundle, [&](const Need& chunk) { chunks.emplace(chunk.hash, chunk.size); }));
    INSPAN_CHECK(pins.hold(name(), [&](const std::vector<Pin>& pinned) {
      return std::ranges::count(pinned, bundle, &Pin::bundle) > 0 ? Result<>() : shelf_->drop_bundle(bundle);
    }));
  }
  Bytes freed;
  if (chunks.empty()) return freed;
  std::set<std::string> spared;
  const auto spare = [&](const std::string& bundle) -> Result<> {
    if (spared.contains(bundle)) return {};
    INSPAN_TRY(is_whole, each_chunk_of(bundle, [&](const Need& chunk) { chunks.erase(chunk.hash); }));
    if (is_whole) spared.insert(bundle);
    return {};
  };
  INSPAN_TRY(others, shelf_->bundles());
  for (const KeptBundle& other : others) INSPAN_CHECK(spare(other.hash));
  while (!chunks.empty()) {
    const Result<> dropped = pins.hold(name(), [&](const std::vector<Pin>& pinned) -> Result<> {
      for (const Pin& pin : pinned) INSPAN_CHECK(spare(pin.bundle));
      for (int count = 0; count < kChunksAtOnce && !chunks.empty(); ++count) {
        const auto chunk = chunks.extract(chunks.begin());
        INSPAN_CHECK(shelf_->drop(chunk.key()));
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
  for (const KeptBundle& bundle : bundles) INSPAN_CHECK(other.keep(bundle.hash));
  return {};
}

}  // namespace inspan::bundle
