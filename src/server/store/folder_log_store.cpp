// The LogStore that goes with SQLite. It keeps a folder of segment files for each attempt.
#include <set>

#include "server/store/log_store.h"

namespace inspan::store {
namespace {

class FolderLogStore : public LogStore {
 public:
  explicit FolderLogStore(std::string folder) : folder_(std::move(folder)) {}

  std::unique_ptr<logs::ReadableLog> of(const AttemptKey& key) const override {
    return std::make_unique<logs::Segments>(segments(key));
  }

  Result<std::vector<AttemptKey>> begun_before(Time time) const override {
    std::vector<AttemptKey> keys;
    if (!os::exists(folder_)) return keys;
    INSPAN_TRY(names, os::list_folder(folder_));
    for (const std::string& name : names) {
      const auto key = parse_attempt_key(name);
      if (key && os::modified_at(segments(*key).folder()).value_or(Time::max()) < time) keys.push_back(*key);
    }
    return keys;
  }

  // Bytes that the file already has are written again, since a loss of power may have left them half written.
  Result<> append(std::span<const LogPiece> pieces, Bytes quota, const std::function<void()>& readable) override {
    std::set<std::string> unflushed;
    for (const LogPiece& piece : pieces) {
      const logs::Segments log = segments(piece.key);
      INSPAN_TRY(file, log.open_for_writing(piece.segment));
      if (piece.position == piece.segment) {
        unflushed.insert({folder_, log.folder()});
        if (piece.segment > quota.value) log.trim_to(quota);
      }
      INSPAN_CHECK(os::write_at(file, log.folder(), piece.position - piece.segment, piece.bytes));
      unflushed.insert(log.path(piece.segment));
    }
    readable();
    for (const std::string& path : unflushed) {
      // A segment may have been trimmed away since it was written.
      if (Result<> flushed = os::sync_path(path); !flushed && flushed.error().kind != ErrorKind::not_found)
        return flushed;
    }
    return {};
  }

  Result<> remove(const AttemptKey& key) override { return os::remove_tree(segments(key).folder()); }

  Result<std::vector<SegmentSize>> sizes_of(const AttemptKey& key) const override {
    const logs::Segments log = segments(key);
    std::vector<SegmentSize> sizes;
    for (const std::int64_t start : log.starts())
      sizes.push_back({start, {os::file_size(log.path(start)).value_or(0)}});
    return sizes;
  }

  Result<> drop_segment(const AttemptKey& key, std::int64_t start) override {
    return os::remove_tree(segments(key).path(start));
  }

 private:
  logs::Segments segments(const AttemptKey& key) const { return logs::Segments(folder_ + "/" + to_text(key)); }

  std::string folder_;
};

}  // namespace

std::shared_ptr<LogStore> make_folder_log_store(std::string folder) {
  return std::make_shared<FolderLogStore>(std::move(folder));
}

}  // namespace inspan::store
