// The server's copy of every log. Any thread may read, and one writes.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "core/model/attempt.h"
#include "protocol/logs/segments.h"

namespace inspan::store {

class Pool;

struct LogPiece {
  AttemptKey key;
  std::int64_t segment = 0;
  std::int64_t position = 0;  // its segment's, or within what is there
  std::string_view bytes;
  std::int64_t known_end = 0;  // of the log, before this piece
};

struct SegmentSize {
  std::int64_t start = 0;
  Bytes size;
};

class LogShelf {
 public:
  virtual ~LogShelf() = default;

  virtual std::unique_ptr<logs::Copy> of(const AttemptKey& key) const = 0;
  virtual Result<std::vector<AttemptKey>> begun_before(Time time) const = 0;

  // On disk when it returns. `readable` is called as soon as they can be read, which may be earlier.
  virtual Result<> append(std::span<const LogPiece> pieces, Bytes quota, const std::function<void()>& readable) = 0;
  virtual Result<> remove(const AttemptKey& key) = 0;

  // A log's segments, in order.
  virtual Result<std::vector<SegmentSize>> sizes_of(const AttemptKey& key) const = 0;
  virtual Result<> drop_segment(const AttemptKey& key, std::int64_t start) = 0;

  Result<Bytes> size_of(const AttemptKey& key) const {
    INSPAN_TRY(segments, sizes_of(key));
    Bytes size;
    for (const SegmentSize& segment : segments) size += segment.size;
    return size;
  }
};

std::shared_ptr<LogShelf> logs_in_folder(std::string folder);
std::shared_ptr<LogShelf> logs_in_postgres(std::shared_ptr<Pool> pool);

}  // namespace inspan::store
