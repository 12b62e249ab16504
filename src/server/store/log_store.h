// The server's copy of every attempt's log, in plain files or in PostgreSQL.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "core/model/attempt.h"
#include "protocol/logs/segments.h"

namespace inspan::store {

class ConnectionPool;

// Bytes to append to a log. Positions count from the start of the log, and a segment is named by its first position.
struct LogPiece {
  AttemptKey key;
  std::int64_t segment = 0;
  std::int64_t position = 0;  // The start of the segment, or else a position that leaves no gap after what is stored.
  std::string_view bytes;
  std::int64_t known_end = 0;  // The end of the log before this piece.
};

struct SegmentSize {
  std::int64_t start = 0;
  Bytes size;
};

// The interface to the stored logs. Any thread may read, and only one thread writes.
class LogStore {
 public:
  virtual ~LogStore() = default;

  virtual std::unique_ptr<logs::ReadableLog> of(const AttemptKey& key) const = 0;
  virtual Result<std::vector<AttemptKey>> begun_before(Time time) const = 0;

  // Appends the pieces, which are durable when this returns. `readable` is called as soon as they can be read, which
  // may be earlier.
  virtual Result<> append(std::span<const LogPiece> pieces, Bytes quota, const std::function<void()>& readable) = 0;
  virtual Result<> remove(const AttemptKey& key) = 0;

  // Returns the sizes of a log's segments, in order.
  virtual Result<std::vector<SegmentSize>> sizes_of(const AttemptKey& key) const = 0;
  virtual Result<> drop_segment(const AttemptKey& key, std::int64_t start) = 0;

  Result<Bytes> size_of(const AttemptKey& key) const {
    INSPAN_TRY(segments, sizes_of(key));
    Bytes size;
    for (const SegmentSize& segment : segments) size += segment.size;
    return size;
  }
};

std::shared_ptr<LogStore> make_folder_log_store(std::string folder);
std::shared_ptr<LogStore> make_postgres_log_store(std::shared_ptr<ConnectionPool> pool);

}  // namespace inspan::store
