#include "protocol/bundle/gatherer.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

namespace inspan::bundle {

Gatherer Gatherer::of_uploads(Store store, std::vector<std::string> bundles, Bytes limit) {
  return {std::move(store), std::move(bundles), Tally::of_uploads(limit), load_upload};
}

Gatherer Gatherer::of_outputs(Store store, std::string bundle, Bytes limit) {
  return {std::move(store), {std::move(bundle)}, Tally::of_outputs(limit), load};
}

// Finds the missing chunks, as far as the store's content reveals them: a root names its manifest's chunks, and a
// manifest names its files' chunks.
Result<> Gatherer::survey() {
  std::unordered_set<std::string> listed;
  Bytes size;
  const auto lacks = [&](const Need& need) {
    if (!listed.insert(need.hash).second) return;
    missing_.push_back(need);
    size += need.size;
  };
  Tally tally = tally_;
  for (const std::string& bundle : bundles_) {
    bool readable = true;
    const Fetch fetch = [&](const std::vector<Need>& needs) -> Result<Batch> {
      for (const Need& need : needs) {
        INSPAN_TRY(found, store_.find(need.hash));
        if (found) continue;
        readable = false;
        lacks(need);
      }
      return store_.read(hashes_of(needs));
    };
    const auto entries = load_(bundle, fetch, tally);
    if (!readable) continue;
    INSPAN_CHECK(entries);
    for (const Entry& entry : *entries) {
      for (std::size_t index = 0; index < entry.chunks.size(); ++index) {
        INSPAN_TRY(found, store_.find(entry.chunks[index]));
        if (found) {
          INSPAN_CHECK(check_chunk_size(entry, index, *found));
        } else {
          lacks({entry.chunks[index], entry.size_of_chunk(index)});
        }
      }
    }
  }
  return missing_.empty() ? Result<>() : store_.check_room(size);
}

Result<std::vector<std::string>> Gatherer::wanted() {
  missing_.insert(missing_.begin(), asked_.begin(), asked_.end());
  asked_.clear();
  while (asked_.empty()) {
    if (missing_.empty()) INSPAN_CHECK(survey());
    if (missing_.empty()) {
      for (const std::string& bundle : bundles_) INSPAN_CHECK(store_.keep(bundle));
      break;
    }
    for (Room room; !missing_.empty() && room.take(missing_.front().size); missing_.pop_front()) {
      // Another transfer may have brought this chunk in the meantime.
      INSPAN_TRY(found, store_.find(missing_.front().hash));
      if (!found) asked_.push_back(std::move(missing_.front()));
    }
  }
  return hashes_of(asked_);
}

Result<> Gatherer::take(std::string_view bytes) {
  INSPAN_TRY(batch, decode_batch(bytes));
  const auto came = [&](const Need& need) {
    const auto chunk = batch.find(need.hash);
    return chunk != batch.end() && std::ssize(chunk->second) <= need.size.value;
  };
  if (batch.size() != asked_.size() || !std::ranges::all_of(asked_, came)) {
    return fail(ErrorKind::invalid, "the content that came is not what was asked for, or not of its stated size");
  }
  INSPAN_CHECK(store_.put(std::move(batch)));
  asked_.clear();
  return {};
}

}  // namespace inspan::bundle
