#include "server/store/cluster.h"

#include <fcntl.h>

#include <algorithm>
#include <charconv>

#include "base/os/file.h"
#include "base/os/system.h"
#include "server/store/schema.h"

namespace inspan::store {
namespace {

// The disk space that is preallocated for SQLite's write-ahead log, so that stops and exits are still recorded when a
// job has filled the disk. SQLite reuses the log from its start after each checkpoint, which comes at about half this
// size.
constexpr Bytes kReservedWalSize = kMegabyte * 8;

// Returns the path of the leader file, which is a second record of the leader number, outside the database. The number
// has a fixed width, so the file can be rewritten on a full disk.
std::string leader_file_path(const std::string& folder) {
  return folder + "/last-start";
}

Result<std::int64_t> read_leader_file(const std::string& folder) {
  if (!os::exists(leader_file_path(folder))) return 0;
  INSPAN_TRY(text, os::read_file(leader_file_path(folder)));
  std::int64_t leader = 0;
  std::from_chars(text.data(), text.data() + text.size(), leader);
  return leader;
}

Result<> check_same_cluster(const Store& store, const std::optional<ClusterRecord>& stored, std::int64_t last_leader) {
  if (!stored && last_leader > 0 && store.is_shared()) {
    return fail(ErrorKind::damaged,
                "{} has no cluster, though this server had one; restore it, or move {} away to start a new cluster",
                store.name(), store.folder());
  }
  if ((stored ? stored->leader : 0) >= last_leader) return {};
  return fail(
      ErrorKind::damaged,
      "{} has lost changes since the server last ran; if you restored it on purpose, run `inspan server restore "
      "--in-place`",
      store.name());
}

}  // namespace

Result<std::optional<ClusterRecord>> find_cluster(Database& db) {
  return db
      .all("SELECT leader, id, holder, url, restored_from FROM cluster", {},
           [](const Row& row) -> Result<ClusterRecord> {
             return ClusterRecord{row.number(0), row.text(1), row.text(2), row.text(3),
                                  row.is_null(4) ? std::nullopt : std::optional(row.time(4))};
           })
      .map(first_of<ClusterRecord>);
}

Result<ClusterRecord> read_cluster(Database& db) {
  INSPAN_TRY(cluster, find_cluster(db));
  if (!cluster) return fail(ErrorKind::damaged, "{} has no cluster", db.name());
  return *cluster;
}

Result<Database> open_state(const Store& store) {
  const std::string path = store.path_of(state_format());
  INSPAN_TRY(last_leader, read_leader_file(store.folder()));
  const bool has_file = os::file_size(path).value_or(0) > 0;
  if (store.is_shared() && has_file) {
    return fail(ErrorKind::conflict,
                "{} holds a cluster in SQLite; `inspan server migrate` moves it to PostgreSQL, or move the folder away",
                store.folder());
  }
  if (!store.is_shared() && last_leader > 0 && !has_file) {
    return fail(
        ErrorKind::damaged,
        "{} is missing or empty; give --database if the cluster is in PostgreSQL, or restore it, or move {} away "
        "to start a new cluster",
        path, store.folder());
  }
  INSPAN_TRY(db, store.open(state_format(), OpenMode::write));
  if (const auto log = os::open_file(path + "-wal", O_WRONLY)) {
    ::fallocate(log->get(), FALLOC_FL_KEEP_SIZE, 0, kReservedWalSize.value);
  }
  INSPAN_TRY(stored, find_cluster(db));
  INSPAN_CHECK(check_same_cluster(store, stored, last_leader));
  if (stored) return db;
  INSPAN_CHECK(db.transaction([&] {
    return lock_cluster(db).and_then([&] {
      return db.run("INSERT INTO cluster SELECT 0, ?, '', '', 0, NULL WHERE NOT EXISTS (SELECT 1 FROM cluster)",
                    {os::random_hex(8)});
    });
  }));
  return db;
}

Result<> lock_cluster(Database& db) {
  return db.run("UPDATE used_ids SET run = run");
}

Result<> write_leader_file(const Store& store, std::int64_t leader) {
  const std::string path = leader_file_path(store.folder());
  INSPAN_TRY(file, os::open_file(path, O_WRONLY | O_CREAT | O_SYNC));
  INSPAN_CHECK(os::write_all(file.get(), path, fmt::format("{:018}\n", leader)));
  return os::sync_path(store.folder());
}

Result<std::int64_t> increment_leader_number(Database& db) {
  return db.number("UPDATE cluster SET leader = leader + 1 RETURNING leader").map([](const auto& number) {
    return *number;
  });
}

Result<> mark_restored(Database& db, Time now) {
  // Nodes may hold attempts of runs that the store no longer has, and a new run must not get the id of one of those.
  constexpr std::int64_t kIdsEachSecond = 100;
  constexpr std::int64_t kMinSkippedIds = 10'000;
  return db.transaction([&]() -> Result<> {
    INSPAN_TRY(last, db.number("SELECT time FROM events ORDER BY id DESC LIMIT 1"));
    const Time from = last ? std::min(Time(Duration(*last)), now) : now;
    const std::int64_t skipped = kMinSkippedIds + kIdsEachSecond * ((now - from) / std::chrono::seconds(1));
    INSPAN_TRY(cluster, read_cluster(db));
    const std::int64_t leader = std::max<std::int64_t>(cluster.leader + 1, now.time_since_epoch().count());
    INSPAN_TRY(last_run,
               db.number("SELECT max(id) FROM (SELECT max(id) AS id FROM runs UNION SELECT run FROM used_ids) AS ids"));
    INSPAN_CHECK(db.run("UPDATE used_ids SET run = ?1 + ?2, token = token + ?2", {last_run, skipped}));
    return db.run("UPDATE cluster SET leader = ?, holder = '', expires_at = 0, restored_from = ?", {leader, from});
  });
}

Result<> clear_restored(Database& db) {
  return db.run("UPDATE cluster SET restored_from = NULL");
}

}  // namespace inspan::store
