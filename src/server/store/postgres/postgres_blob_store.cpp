#include "server/store/postgres/postgres_blob_store.h"

#include <algorithm>

#include "base/os/system.h"

namespace inspan::store {
namespace {

class PostgresBlobStore : public bundle::BlobStore {
 public:
  PostgresBlobStore(std::shared_ptr<ConnectionPool> pool, std::string name)
      : pool_(std::move(pool)), name_(std::move(name)) {}

  const std::string& name() const override { return name_; }

  // The chunk's time is renewed only once a tenth of its grace period has passed, which saves most writes.
  Result<std::optional<Bytes>> find(const std::string& hash) const override {
    const Time now = os::now();
    INSPAN_TRY(size, pool_->number("SELECT CASE WHEN used_at > ?3 THEN length(bytes) ELSE 0 END FROM file_chunks"
                                   " WHERE shelf = ?1 AND hash = ?2",
                                   {name_, hash, now - bundle::kChunkGracePeriod / 10}));
    INSPAN_TRY(renewed, size != 0 ? size
                                  : pool_->number("UPDATE file_chunks SET used_at = ? WHERE shelf = ? AND hash = ?"
                                                  " RETURNING length(bytes)",
                                                  {now, name_, hash}));
    return renewed ? std::optional(Bytes{*renewed}) : std::nullopt;
  }

  Result<std::string> content(const std::string& hash) const override {
    INSPAN_TRY(found, pool_->texts("SELECT bytes FROM file_chunks WHERE shelf = ? AND hash = ?", {name_, hash}));
    if (found.empty()) return fail(ErrorKind::not_found, "{} has no chunk {}", name_, hash);
    return std::move(found.front());
  }

  // PostgreSQL does not report its free space.
  Result<> check_room(Bytes /*wanted*/) const override { return {}; }

  Result<> put(const bundle::Batch& batch) const override {
    return pool_->with([&](Database& db) {
      return db.transaction([&]() -> Result<> {
        for (const auto& [hash, bytes] : batch) {
          INSPAN_CHECK(db.run("INSERT INTO file_chunks VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING",
                              {name_, hash, os::now(), Blob{bytes}}));
        }
        return {};
      });
    });
  }

  Result<> drop(const std::string& hash) const override {
    return expire_chunk(hash, Time::max()).map([](bool /*unused*/) {});
  }

  Result<> each_chunk(const std::function<bool(const std::string&)>& visit) const override {
    for (std::string last;;) {
      INSPAN_TRY(hashes,
                 pool_->texts("SELECT hash FROM file_chunks WHERE shelf = ? AND hash > ? ORDER BY hash LIMIT 1000",
                              {name_, last}));
      if (hashes.empty() || !std::ranges::all_of(hashes, visit)) return {};
      last = hashes.back();
    }
  }

  Result<bool> expire_chunk(const std::string& hash, Time cutoff) const override {
    return pool_
        ->number("DELETE FROM file_chunks WHERE shelf = ? AND hash = ? AND used_at < ? RETURNING used_at",
                 {name_, hash, cutoff})
        .map([](const std::optional<std::int64_t>& row) { return row.has_value(); });
  }

  Result<> commit_bundle(const std::string& bundle) const override {
    return pool_->run("INSERT INTO bundles VALUES (?, ?, ?) ON CONFLICT DO NOTHING", {name_, bundle, os::now()});
  }

  Result<bool> use(const std::string& bundle) const override {
    return pool_
        ->number("UPDATE bundles SET used_at = ? WHERE shelf = ? AND hash = ? RETURNING used_at",
                 {os::now(), name_, bundle})
        .map([](const std::optional<std::int64_t>& row) { return row.has_value(); });
  }

  Result<std::vector<bundle::StoredBundle>> bundles() const override {
    return pool_->with([&](Database& db) {
      return db.all("SELECT hash, used_at FROM bundles WHERE shelf = ?", {name_},
                    [](const Row& row) { return Result<bundle::StoredBundle>({row.text(0), row.time(1)}); });
    });
  }

  Result<> drop_bundle(const std::string& bundle) const override {
    return pool_->run("DELETE FROM bundles WHERE shelf = ? AND hash = ?", {name_, bundle});
  }

  Result<> expire_bundles(Time cutoff) const override {
    return pool_->run("DELETE FROM bundles WHERE shelf = ? AND used_at < ?", {name_, cutoff});
  }

 private:
  std::shared_ptr<ConnectionPool> pool_;
  std::string name_;
};

}  // namespace

std::shared_ptr<const bundle::BlobStore> make_postgres_blob_store(std::shared_ptr<ConnectionPool> pool,
                                                                  std::string name) {
  return std::make_shared<PostgresBlobStore>(std::move(pool), std::move(name));
}

Result<std::vector<std::string>> list_postgres_blob_stores(ConnectionPool& pool) {
  return pool.texts("SELECT DISTINCT shelf FROM file_chunks", {});
}

}  // namespace inspan::store
