#include "protocol/bundle/receiver.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

namespace inspan::bundle {

Receiver Receiver::of_uploads(Store store, std::vector<std::string> bundles, Bytes limit) {
  return {std::move(store), std::move(bundles), SizeTally::of_uploads(limit), load_upload};
}

Receiver Receiver::of_outputs(Store store, std::string bundle, Bytes limit) {
  return {std::move(store), {std::move(bundle)}, SizeTally::of_outputs(limit), load};
}

// Finds the missing chunks, as far as the store's content reveals them: a root names its manifest's chunks, and a
// manifest names its files' chunks.
Result<> Receiver::find_missing() {
  std::unordered_set<std::string> listed;
  Bytes size;
  const auto lacks = [&](const ChunkRef& ref) {
    if (!listed.insert(ref.hash).second) return;
    missing_.push_back(ref);
    size += ref.size;
  };
  SizeTally tally = tally_;
  for (const std::string& bundle : bundles_) {
    bool readable = true;
    const Fetch fetch = [&](const std::vector<ChunkRef>& refs) -> Result<Batch> {
      for (const ChunkRef& ref : refs) {
        INSPAN_TRY(found, store_.find(ref.hash));
        if (found) continue;
        readable = false;
        lacks(ref);
      }
      return store_.read(hashes_of(refs));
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

Result<std::vector<std::string>> Receiver::wanted() {
  missing_.insert(missing_.begin(), asked_.begin(), asked_.end());
  asked_.clear();
  while (asked_.empty()) {
    if (missing_.empty()) INSPAN_CHECK(find_missing());
    if (missing_.empty()) {
      for (const std::string& bundle : bundles_) INSPAN_CHECK(store_.commit_bundle(bundle));
      break;
    }
    for (BatchBudget budget; !missing_.empty() && budget.take(missing_.front().size); missing_.pop_front()) {
      // Another transfer may have brought this chunk in the meantime.
      INSPAN_TRY(found, store_.find(missing_.front().hash));
      if (!found) asked_.push_back(std::move(missing_.front()));
    }
  }
  return hashes_of(asked_);
}

Result<> Receiver::take(std::string_view bytes) {
  INSPAN_TRY(batch, decode_batch(bytes));
  const auto came = [&](const ChunkRef& ref) {
    const auto chunk = batch.find(ref.hash);
    return chunk != batch.end() && std::ssize(chunk->second) <= ref.size.value;
  };
  if (batch.size() != asked_.size() || !std::ranges::all_of(asked_, came)) {
    return fail(ErrorKind::invalid, "the content that came is not what was asked for, or not of its stated size");
  }
  INSPAN_CHECK(store_.put(std::move(batch)));
  asked_.clear();
  return {};
}

}  // namespace inspan::bundle
