#include "server/backups.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include <boost/algorithm/string/replace.hpp>

#include "base/os/disk_size.h"
#include "base/os/home.h"
#include "base/os/system.h"
#include "base/text/text.h"
#include "server/accounting/entries.h"
#include "server/auth/identity.h"
#include "server/auth/keys.h"
#include "server/backup_lock.h"
#include "server/cloud/backends/backend_type.h"
#include "server/missing_files.h"
#include "server/store/copy.h"
#include "server/store/lease.h"
#include "server/store/revocations.h"
#include "server/store/schema.h"

namespace inspan::server {
namespace {

using store::Database;
using store::Store;

// This file is written last, so a backup that lacks it was cut short.
constexpr const char* kCompleteMarker = "/backup-is-whole";

constexpr const char* kRevokeAgainNotice =
    "Users and tokens are as they were at the backup. Disable or revoke again any that you have disabled or revoked "
    "since.";

// The settings and the store of the server on this machine.
struct ServerData {
  config::ServerSettings settings;
  Store store;

  static Result<ServerData> open(const std::optional<std::string>& database) {
    INSPAN_TRY(folder, os::data_folder("server"));
    INSPAN_TRY(read, backends::registry().read_server_settings(folder + "/config.yml"));
    INSPAN_TRY(found, configured_store(folder, database, read));
    return ServerData{read, found};
  }

  const std::string& folder() const { return store.folder(); }
  std::string secret_key() const { return secret_key_path(folder(), settings); }
};

bool has_sqlite(const std::string& folder) {
  return os::exists(Store(folder).path_of(store::state_format()));
}

Result<> copy_file(const std::string& from, const std::string& to) {
  if (!os::exists(from)) return {};
  return os::read_file(from).and_then([&](const std::string& bytes) { return os::replace_file(to, bytes); });
}

// Returns the names of the key files and token files. A backup has the tokens, so that logins go on working after a
// restore.
std::vector<std::string> credential_files() {
  std::vector<std::string> names(kKeyFiles.begin(), kKeyFiles.end());
  names.insert(names.end(), {"admin-token", "agent-token"});
  return names;
}

Result<> copy_credential_files(const std::string& from, const std::string& to) {
  for (const std::string& name : credential_files())
    INSPAN_CHECK(copy_file(fmt::format("{}/{}", from, name), fmt::format("{}/{}", to, name)));
  return {};
}

// Appends to `names` the names of the files that an SQLite store has in its folder.
std::vector<std::string> with_store_files(std::vector<std::string> names) {
  names.insert(names.end(), {"logs", "files"});
  for (const char* database : {"state.db", "samples.db", "ledger.db", "inventory.db"}) {
    for (const char* suffix : {"", "-wal", "-shm", "-journal"}) names.push_back(fmt::format("{}{}", database, suffix));
  }
  return names;
}

Result<> move_files(const std::string& from, const std::string& to, const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    const std::string path = fmt::format("{}/{}", from, name);
    if (os::exists(path) && std::rename(path.c_str(), fmt::format("{}/{}", to, name).c_str()) != 0)
      return os::system_failure("move", path);
  }
  return os::sync_path(from).and_then([&] { return os::sync_path(to); });
}

// Moves the named files into a new subfolder, and returns its path, or nothing if none of them exists. Nothing is
// deleted, and after a failure the files are moved back.
Result<std::optional<std::string>> set_aside(const std::string& folder, std::string_view why,
                                             const std::vector<std::string>& names) {
  if (std::ranges::none_of(names, [&](const std::string& name) { return os::exists(folder + "/" + name); }))
    return std::nullopt;
  const std::string aside = fmt::format("{}/before-{}-{}", folder, why, os::now().time_since_epoch().count());
  INSPAN_CHECK(os::make_folder(aside));
  const Result<> moved = move_files(folder, aside, names);
  if (!moved && move_files(aside, folder, names)) ::rmdir(aside.c_str());
  return moved.map([&] { return std::optional(aside); });
}

// Removes a file or a folder, and the temporary file that `os::replace_file` may have left beside it.
Result<> remove_with_temp_file(const std::string& path) {
  return os::remove_tree(path).and_then([&] { return os::remove_tree(path + ".new"); });
}

// Rewords a failure to write to `folder` so that it names the disk that is full. SQLite and the file store would call
// any full disk the server's.
Error name_full_disk(const Error& error, const std::string& folder) {
  if (error.kind != ErrorKind::no_space || error.message.starts_with("the disk of")) return error;
  const Result<os::DiskSize> disk = os::disk_size(folder);
  return {error.kind, fmt::format("the disk of {} is full: {} has {} free, which is too little", folder,
                                  os::mount_point_of(folder), to_text(disk ? disk->free : Bytes()))};
}

tl::unexpected<Error> with_outcome(const Error& error, const std::string& outcome) {
  return fail(error.kind, "{}; {}", error.message, outcome);
}

std::string to_text(const store::CopyCounts& copied) {
  return fmt::format("{} and {}", counted(copied.runs, "run"), counted(copied.logs, "log"));
}

Result<> mark_paused(const Store& store, Database& db) {
  INSPAN_CHECK(store::mark_restored(db, os::now()));
  return store::write_leader_file(store, 0);
}

Result<> restore_in_place(const Store& store) {
  if (!store.is_shared() && !has_sqlite(store.folder()))
    return fail(ErrorKind::not_found, "{} has no cluster", store.folder());
  INSPAN_TRY(db, store.open(store::state_format(), store::OpenMode::write));
  INSPAN_TRY(is_led, store.is_shared() ? store::is_leased(db) : false);
  if (is_led) return fail(ErrorKind::conflict, "a server leads {}; stop every one first", store.name());
  return mark_paused(store, db).map([] { fmt::print("{}\n", kRevokeAgainNotice); });
}

Result<> check_backup(const std::string& backup) {
  const Store store(backup);
  for (const store::Format& format : {store::state_format(), store::samples_format(), accounting::format()}) {
    if (!os::exists(store.path_of(format)))
      return fail(ErrorKind::damaged, "the backup lacks {}", store.path_of(format));
    INSPAN_CHECK(store.open(format, store::OpenMode::write));
  }
  INSPAN_TRY(db, store.open(store::state_format(), store::OpenMode::write));
  INSPAN_CHECK(store::read_cluster(db));
  return open_sealer(store, db, {}).map([](const Sealer& /*unused*/) {});
}

// Copies the backup's config.yml, unless the folder has its own. The `database` line is commented out, since it names
// the database of the cluster that was backed up.
Result<> restore_settings(const std::string& backup, const std::string& folder) {
  if (os::exists(folder + "/config.yml") || !os::exists(backup + "/config.yml")) return {};
  INSPAN_TRY(text, os::read_file(backup + "/config.yml"));
  return os::replace_file(folder + "/config.yml",
                          boost::replace_all_copy('\n' + text, "\ndatabase:", "\n# database:").substr(1));
}

// Fails if config.yml names another database than the flag or the environment does. The next start would then be on
// another cluster.
Result<> check_same_database(const ServerData& server_data, const std::optional<std::string>& flag) {
  const std::optional<std::string> given = flag ? flag : os::variable("INSPAN_DATABASE");
  if (!server_data.settings.database || !given || given == server_data.settings.database) return {};
  return fail(ErrorKind::conflict, "{}/config.yml has another `database`; change or remove it there",
              server_data.folder());
}

Result<store::CopyCounts> copy_in(const std::string& backup, const ServerData& server_data, const std::string& key) {
  const std::string& folder = server_data.folder();
  // The leader file is written first, so that no server makes a new cluster in this folder while the copy is
  // incomplete.
  INSPAN_CHECK(store::write_leader_file(server_data.store, 1));
  if (!os::exists(server_data.secret_key())) INSPAN_CHECK(os::replace_file(server_data.secret_key(), key));
  INSPAN_CHECK(copy_credential_files(backup, folder));
  return store::copy_store(Store(backup), server_data.store, accounting::format(), [&](Database& db) -> Result<> {
    INSPAN_CHECK(store::mark_restored(db, os::now()));
    INSPAN_TRY(sealer, Sealer::load(server_data.secret_key(), true));
    return server_data.store.is_shared() ? sync_key_files(db, folder, sealer) : Result<>();
  });
}

// Applies to the restored store the revocations that were made since the backup, and returns a message for the
// administrator. The state that a restore replaces is often damaged, so a failure here only leaves that work to the
// administrator.
std::string carry_over_revocations(const std::optional<std::string>& aside, const Store& restored) {
  if (!aside || !has_sqlite(*aside)) return kRevokeAgainNotice;
  Result<Database> later = Store(*aside).open(store::state_format(), store::OpenMode::read);
  Result<Database> db = restored.open(store::state_format(), store::OpenMode::write);
  std::optional<store::Revocations> kept;
  const auto repeat = [&] {
    return store::reapply_revocations(*later, *db).map([&](const auto& done) { kept = done; });
  };
  if (!later || !db || !db->transaction(repeat) || !kept) return kRevokeAgainNotice;
  return fmt::format("Rights that were taken away since the backup stay so: {} and those of {}.",
                     counted(kept->tokens, "token"), counted(kept->users, "user"));
}

Result<> restore_from(const std::string& backup, const ServerData& server_data) {
  const std::string& folder = server_data.folder();
  if (server_data.store.is_shared()) {
    INSPAN_TRY(db, server_data.store.open(store::state_format(), store::OpenMode::write));
    INSPAN_TRY(existing, store::find_cluster(db));
    if (existing)
      return fail(ErrorKind::conflict, "{} has a cluster already; give a database that has none", db.name());
  }
  INSPAN_TRY(key, os::read_file(backup + "/secret-key"));
  if (server_data.settings.secret_key_file && os::read_file(server_data.secret_key()).value_or(key) != key)
    return fail(ErrorKind::conflict, "{} is not the key of the backup, which is {}/secret-key",
                server_data.secret_key(), backup);
  std::vector<std::string> replaced = with_store_files(credential_files());
  replaced.emplace_back("secret-key");
  const std::string last_start_path = folder + "/last-start";
  const Result<std::string> last_start = os::read_file(last_start_path);
  INSPAN_TRY(aside, set_aside(folder, "restore", replaced).map_error([&](const Error& error) {
    return name_full_disk(error, folder);
  }));
  const bool had_key = os::exists(server_data.secret_key());
  const Result<store::CopyCounts> copied = copy_in(backup, server_data, key);
  if (copied) {
    if (aside) fmt::print("What {} had is now in {}.\n", folder, *aside);
    fmt::print("Restored {} to {}.\n", to_text(*copied), server_data.store.name());
    fmt::print("{}\n", carry_over_revocations(aside, server_data.store));
    return {};
  }
  const Result<> undone = [&]() -> Result<> {
    if (!had_key) INSPAN_CHECK(remove_with_temp_file(server_data.secret_key()));
    for (const std::string& name : replaced) INSPAN_CHECK(remove_with_temp_file(fmt::format("{}/{}", folder, name)));
    if (aside) INSPAN_CHECK(move_files(*aside, folder, replaced).and_then([&] { return os::remove_tree(*aside); }));
    if (!last_start) return os::remove_tree(last_start_path);
    // The file is overwritten in place, which needs no free space.
    INSPAN_TRY(file, os::open_file(last_start_path, O_WRONLY | O_SYNC));
    return os::write_all(file.get(), last_start_path, *last_start);
  }();
  return with_outcome(name_full_disk(copied.error(), folder),
                      undone ? "nothing was restored, and the server's folder is as it was"
                             : fmt::format("what the server's folder had is in {}, since it could not be put back: {}",
                                           aside.value_or(folder), undone.error().message));
}

struct BackupReport {
  store::CopyCounts copied;
  std::vector<std::string> missing;  // See find_missing_files.
};

// Writes the backup. The keys are written last, so a backup that is killed midway leaves no keys behind.
Result<BackupReport> copy_out(const ServerData& server_data, Database& db, const Sealer& sealer,
                              const std::string& backup) {
  INSPAN_CHECK(os::make_folder(backup));
  // With this high leader number, a server that is started on the backup itself refuses, and says to restore it.
  INSPAN_CHECK(store::write_leader_file(Store(backup), INT64_MAX / 16));
  store::CopyCounts copied;
  const auto copy = [&] {
    return store::copy_store(server_data.store, Store(backup), accounting::format(),
                             [](Database& /*unused*/) { return Result<>(); })
        .map([&](const store::CopyCounts& counts) { copied = counts; });
  };
  INSPAN_CHECK(while_files_are_held(server_data.store, copy));
  INSPAN_TRY(missing, find_missing_files(server_data.store, Store(backup)));
  INSPAN_CHECK(copy_file(server_data.folder() + "/config.yml", backup + "/config.yml"));
  INSPAN_CHECK(copy_file(server_data.secret_key(), backup + "/secret-key"));
  INSPAN_CHECK(copy_credential_files(server_data.folder(), backup));
  if (server_data.store.is_shared()) INSPAN_CHECK(sync_key_files(db, backup, sealer));
  INSPAN_CHECK(os::replace_file(backup + kCompleteMarker, ""));
  return BackupReport{copied, std::move(missing)};
}

// Empties the backup's folder, and removes it and its parents up to `existed`, the nearest folder that was there
// before.
Result<> remove_backup(const std::string& backup, const std::string& existed) {
  for (const std::string& name : os::list_folder(backup).value_or(std::vector<std::string>()))
    INSPAN_CHECK(os::remove_tree(fmt::format("{}/{}", backup, name)));
  for (std::string made = backup; made.size() > existed.size(); made = os::parent_of(made)) ::rmdir(made.c_str());
  return {};
}

Result<> restore_into(const std::string& folder, const flags::ServerFlags& given) {
  if (given.backup) {
    const std::string backup = os::absolute(*given.backup);
    INSPAN_CHECK(check_backup(backup).map_error([&](const Error& error) { return name_full_disk(error, backup); }));
    INSPAN_CHECK(
        restore_settings(backup, folder).map_error([&](const Error& error) { return name_full_disk(error, folder); }));
  }
  INSPAN_TRY(server_data, ServerData::open(given.database));
  INSPAN_CHECK(check_same_database(server_data, given.database));
  INSPAN_CHECK(given.backup ? restore_from(os::absolute(*given.backup), server_data)
                            : restore_in_place(server_data.store));
  fmt::print("Start the server{}. It starts and kills nothing until you have run `inspan server resume`.\n",
             server_data.store.is_shared() && !server_data.settings.database ? " with the same --database" : "");
  return {};
}

}  // namespace

Result<Store> configured_store(const std::string& folder, const std::optional<std::string>& flag,
                               const config::ServerSettings& settings) {
  const std::optional<std::string> variable = os::variable("INSPAN_DATABASE");
  return Store::at(folder, flag ? flag : variable ? variable : settings.database);
}

Result<> back_up(const flags::ServerFlags& given) {
  INSPAN_TRY(server_data, ServerData::open(given.database));
  const std::string backup = os::absolute(*given.backup);
  if (!server_data.store.is_shared() && !has_sqlite(server_data.folder()))
    return fail(ErrorKind::not_found, "{} has no cluster; give --database if it is in PostgreSQL",
                server_data.folder());
  if (backup.starts_with(os::absolute(server_data.folder()) + "/"))
    return fail(ErrorKind::invalid, "{} is in the server's own folder; name one outside it", backup);
  // A folder that cannot be listed may not be empty.
  if (os::exists(backup) && os::list_folder(backup) != std::vector<std::string>())
    return fail(ErrorKind::invalid, "{} exists; name a new folder for the backup", backup);
  INSPAN_TRY(db, server_data.store.open(store::state_format(), store::OpenMode::write));
  INSPAN_CHECK(store::read_cluster(db));
  INSPAN_TRY(sealer, open_sealer(server_data.store, db, server_data.settings));
  const std::string existed = os::nearest_existing(backup);
  const Result<BackupReport> report = copy_out(server_data, db, sealer, backup);
  if (!report) {
    const Result<> removed = remove_backup(backup, existed);
    return with_outcome(
        name_full_disk(report.error(), backup),
        removed ? "no backup was made, and nothing was left there"
                : fmt::format("delete {}, which may have the cluster's keys: {}", backup, removed.error().message));
  }
  fmt::print("Backed up {} to {}. It holds the cluster's keys, so keep it private.\n", to_text(report->copied), backup);
  if (report->missing.empty()) return {};
  std::fflush(stdout);
  return fail(ErrorKind::damaged,
              "these files are missing or damaged on the server, so the backup lacks them; it has all the rest, and "
              "can be restored:\n  {}",
              joined(report->missing, "\n  "));
}

Result<> restore(const flags::ServerFlags& given) {
  if (given.backup.has_value() == given.in_place)
    return fail(ErrorKind::invalid, "give either a backup's folder or --in-place");
  if (given.backup && !os::exists(*given.backup + kCompleteMarker))
    return fail(ErrorKind::invalid, "{} is not a whole backup by `inspan server backup`", *given.backup);
  INSPAN_TRY(folder, os::data_folder("server"));
  INSPAN_CHECK(os::make_data_folder(folder));
  INSPAN_TRY(lock, os::lock_folder(folder, "server"));
  const bool had_settings = os::exists(folder + "/config.yml");
  Result<> outcome = restore_into(folder, given);
  // The settings that came from the backup are removed, since they may have a database's password or a webhook's
  // address.
  if (!outcome && !had_settings) std::ignore = remove_with_temp_file(folder + "/config.yml");
  return outcome;
}

Result<> migrate(const flags::ServerFlags& given) {
  INSPAN_TRY(server_data, ServerData::open(given.database));
  const std::string& folder = server_data.folder();
  if (!server_data.store.is_shared())
    return fail(ErrorKind::invalid, "give --database, with the PostgreSQL to move to");
  if (!has_sqlite(folder)) return fail(ErrorKind::not_found, "{} has no cluster in SQLite", folder);
  INSPAN_CHECK(check_same_database(server_data, given.database));
  INSPAN_TRY(lock, os::lock_folder(folder, "server"));
  const Store sqlite(folder);
  INSPAN_TRY(sealer, store::open_state(sqlite).and_then(
                         [&](Database db) { return open_sealer(sqlite, db, server_data.settings); }));
  const Result<store::CopyCounts> copied =
      store::copy_store(sqlite, server_data.store, accounting::format(),
                        [&](Database& db) { return sync_key_files(db, folder, sealer); });
  if (!copied) return with_outcome(name_full_disk(copied.error(), folder), "the cluster is still in " + folder);
  const auto aside = set_aside(folder, "migration", with_store_files({}));
  if (!aside) {
    return with_outcome(
        name_full_disk(aside.error(), folder),
        fmt::format("the cluster is in {} now, so move the .db files, logs and files out of {} yourself",
                    server_data.store.name(), folder));
  }
  fmt::print("Moved {} to {}. The old files are in {}.\nFrom now on, start the server with the same --database.\n",
             to_text(*copied), server_data.store.name(), **aside);
  return {};
}

}  // namespace inspan::server
