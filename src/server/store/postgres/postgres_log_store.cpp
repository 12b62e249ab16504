// The LogStore that goes with PostgreSQL. Each piece that arrives is one row, or several if it is large.
#include <algorithm>

#include "base/os/system.h"
#include "server/store/connection_pool.h"
#include "server/store/log_store.h"

#define OF_ATTEMPT " WHERE run = ?1 AND job = ?2 AND number = ?3"

namespace inspan::store {
namespace {

constexpr std::int64_t kMaxRowBytes = 256 << 10;

Result<std::vector<std::int64_t>> starts_of(Database& db, const AttemptKey& key) {
  return db.numbers("SELECT segment FROM log_segments" OF_ATTEMPT " ORDER BY segment", {key.run, key.job, key.number});
}

Result<> drop_segments(Database& db, const AttemptKey& key, std::int64_t first, std::int64_t last) {
  for (const char* sql : {"DELETE FROM log_pieces" OF_ATTEMPT " AND segment BETWEEN ?4 AND ?5",
                          "DELETE FROM log_segments" OF_ATTEMPT " AND segment BETWEEN ?4 AND ?5"}) {
    INSPAN_CHECK(db.run(sql, {key.run, key.job, key.number, first, last}));
  }
  return {};
}

Result<> add(Database& db, const LogPiece& piece, Bytes quota) {
  const AttemptKey& key = piece.key;
  const std::int64_t end = piece.position + std::ssize(piece.bytes);
  for (std::int64_t from = std::max(piece.position, piece.known_end); from < end; from += kMaxRowBytes) {
    const std::string_view bytes = piece.bytes.substr(from - piece.position, kMaxRowBytes);
    INSPAN_CHECK(db.run("INSERT INTO log_pieces VALUES (?, ?, ?, ?, ?, ?)",
                        {key.run, key.job, key.number, piece.segment, from + std::ssize(bytes), Blob{bytes}}));
  }
  if (piece.position != piece.segment || piece.known_end > piece.segment) return {};
  INSPAN_CHECK(db.run("INSERT INTO log_segments VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
                      {key.run, key.job, key.number, piece.segment, os::now()}));
  if (piece.segment <= quota.value) return {};
  INSPAN_TRY(starts, starts_of(db, key));
  const std::vector<std::int64_t> past = logs::past_quota(starts, quota);
  return past.empty() ? Result<>() : drop_segments(db, key, past.front(), past.back());
}

class PostgresLogReader : public logs::ReadableLog {
 public:
  PostgresLogReader(std::shared_ptr<ConnectionPool> pool, const AttemptKey& key) : pool_(std::move(pool)), key_(key) {}

  Result<std::vector<std::int64_t>> segment_starts() const override {
    return pool_->with([this](Database& db) { return starts_of(db, key_); });
  }

  Result<std::int64_t> length() const override {
    return pool_
        ->number("SELECT until FROM log_pieces" OF_ATTEMPT " ORDER BY segment DESC, until DESC LIMIT 1",
                 {key_.run, key_.job, key_.number})
        .map([](const std::optional<std::int64_t>& end) { return end.value_or(0); });
  }

  Result<std::string> read(std::int64_t start, std::int64_t position, std::size_t max_bytes) const override {
    const bool continues = start == fetched_.segment && position >= fetched_.position &&
                           position - fetched_.position <= std::ssize(fetched_.bytes);
    fetched_ = {start, position, continues ? fetched_.bytes.substr(position - fetched_.position) : std::string()};
    std::string& text = fetched_.bytes;
    const std::int64_t from = position + std::ssize(text);
    const std::int64_t last = std::min(position, INT64_MAX / 2) + static_cast<std::int64_t>(max_bytes);
    if (text.size() >= max_bytes) return text.substr(0, max_bytes);
    INSPAN_CHECK(pool_->with([&](Database& db) {
      return db.each(
          "SELECT until, bytes FROM log_pieces" OF_ATTEMPT
          " AND segment = ?4 AND until > ?5 AND until < ?6 + ?7 AND until - length(bytes) < ?6 ORDER BY until",
          {key_.run, key_.job, key_.number, start, from, last, kMaxRowBytes}, [&](const Row& row) {
            const std::string_view bytes = row.bytes(1);
            text += bytes.substr(std::max<std::int64_t>(from - (row.number(0) - std::ssize(bytes)), 0));
            return Result<>();
          });
    }));
    return text.substr(0, max_bytes);
  }

 private:
  // Rows come whole, so the last read's are kept, and a scan does not fetch a row again for each read that touches it.
  struct Fetched {
    std::int64_t segment = -1;
    std::int64_t position = 0;
    std::string bytes;
  };

  mutable Fetched fetched_;
  std::shared_ptr<ConnectionPool> pool_;
  AttemptKey key_;
};

class PostgresLogStore : public LogStore {
 public:
  explicit PostgresLogStore(std::shared_ptr<ConnectionPool> pool) : pool_(std::move(pool)) {}

  std::unique_ptr<logs::ReadableLog> of(const AttemptKey& key) const override {
    return std::make_unique<PostgresLogReader>(pool_, key);
  }

  Result<std::vector<AttemptKey>> begun_before(Time time) const override {
    return pool_->with([&](Database& db) {
      return db.all("SELECT DISTINCT run, job, number FROM log_segments WHERE begun_at < ?", {time}, key_in);
    });
  }

  Result<> append(std::span<const LogPiece> pieces, Bytes quota, const std::function<void()>& readable) override {
    return pool_
        ->with([&](Database& db) {
          return db.transaction([&]() -> Result<> {
            for (const LogPiece& piece : pieces) INSPAN_CHECK(add(db, piece, quota));
            return {};
          });
        })
        .map(readable);
  }

  Result<> remove(const AttemptKey& key) override { return drop(key, 0, INT64_MAX); }

  Result<std::vector<SegmentSize>> sizes_of(const AttemptKey& key) const override {
    return pool_->with([&](Database& db) {
      return db.all("SELECT segment, coalesce((SELECT max(until) FROM log_pieces" OF_ATTEMPT
                    " AND segment = own.segment) - segment, 0) FROM log_segments AS own" OF_ATTEMPT " ORDER BY segment",
                    {key.run, key.job, key.number},
                    [](const Row& row) { return Result<SegmentSize>({row.number(0), {row.number(1)}}); });
    });
  }

  Result<> drop_segment(const AttemptKey& key, std::int64_t start) override { return drop(key, start, start); }

 private:
  Result<> drop(const AttemptKey& key, std::int64_t first, std::int64_t last) {
    return pool_->with(
        [&](Database& db) { return db.transaction([&] { return drop_segments(db, key, first, last); }); });
  }

  std::shared_ptr<ConnectionPool> pool_;
};

}  // namespace

std::shared_ptr<LogStore> make_postgres_log_store(std::shared_ptr<ConnectionPool> pool) {
  return std::make_shared<PostgresLogStore>(std::move(pool));
}

}  // namespace inspan::store
