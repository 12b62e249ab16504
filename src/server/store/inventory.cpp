#include "server/store/inventory.h"

#include <utility>

#include "base/os/file.h"
#include "server/store/schema.h"

#define THE_ITEM " WHERE kind = ? AND run = ? AND job = ? AND number = ? AND user_name = ?"
#define ITEMS_WHERE "SELECT run, job, number, kind, user_name, since, size FROM inventory_items WHERE "
#define USES_WHERE "SELECT run, job, number, shelf, hash, user_name FROM inventory_bundles WHERE "

namespace inspan::store {
namespace {

template <class Enum>
std::int64_t code_of(Enum value) {
  return static_cast<std::int64_t>(value);
}

Result<InventoryItem> item_in(const Row& row) {
  return InventoryItem{
      static_cast<InventoryItem::Kind>(row.number(3)), *key_in(row), row.text(4), row.time(5), {row.number(6)}};
}

Result<BundleUse> use_in(const Row& row) {
  return BundleUse{*key_in(row), row.text(3), row.text(4), row.text(5)};
}

Result<Database> open_or_replace(const Store& store) {
  Result<Database> db = store.open(inventory_format(), OpenMode::write_unflushed);
  if (db || db.error().kind != ErrorKind::damaged || store.is_shared()) return db;
  for (const char* suffix : {"-wal", "-shm", ""})
    INSPAN_CHECK(os::remove_tree(store.path_of(inventory_format()) + suffix));
  return store.open(inventory_format(), OpenMode::write_unflushed);
}

}  // namespace

Result<Inventory> Inventory::open(const Store& store) {
  INSPAN_TRY(db, open_or_replace(store));
  Inventory inventory(db);
  INSPAN_CHECK(
      db.each("SELECT area, user_name, CAST(sum(size) AS BIGINT) FROM inventory_items GROUP BY area, user_name", {},
              [&](const Row& row) {
                inventory.sizes_[static_cast<RetentionArea>(row.number(0))][row.text(1)] = {row.number(2)};
                return Result<>();
              }));
  return inventory;
}

Result<> Inventory::transaction(const std::function<Result<>()>& work) {
  auto before = sizes_;
  Result<> outcome = db_.transaction(work);
  if (!outcome) sizes_ = std::move(before);
  return outcome;
}

Result<Inventory::Cursor> Inventory::cursor() {
  INSPAN_TRY(rows, db_.all("SELECT run, ending, event FROM inventory_progress", {},
                           [](const Row& row) { return Result<Cursor>({row.run(0), row.number(1), row.number(2)}); }));
  return first_of(std::move(rows)).value_or(Cursor());
}

Result<> Inventory::move_to(const Cursor& cursor) {
  return db_.run("UPDATE inventory_progress SET run = ?, ending = ?, event = ?",
                 {cursor.run, cursor.ending, cursor.event});
}

Result<Bytes> Inventory::size_of(const InventoryItem& item) {
  const AttemptKey& key = item.key;
  INSPAN_TRY(size, db_.number("SELECT size FROM inventory_items" THE_ITEM,
                              {code_of(item.kind), key.run, key.job, key.number, item.user}));
  return Bytes{size.value_or(0)};
}

Result<> Inventory::put(const InventoryItem& item) {
  const AttemptKey& key = item.key;
  INSPAN_TRY(before, size_of(item));
  SizeByUser& sizes = sizes_.at(item.area());
  sizes[item.user] += item.size - before;
  if (sizes[item.user] == Bytes()) sizes.erase(item.user);
  if (item.size == Bytes())
    return db_.run("DELETE FROM inventory_items" THE_ITEM,
                   {code_of(item.kind), key.run, key.job, key.number, item.user});
  return db_.run(
      "INSERT INTO inventory_items VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (kind, run, job, number, user_name)"
      " DO UPDATE SET since = excluded.since, size = excluded.size",
      {code_of(item.kind), key.run, key.job, key.number, item.user, item.since, item.size.value, code_of(item.area())});
}

Result<> Inventory::add(InventoryItem item) {
  INSPAN_TRY(before, size_of(item));
  item.size += before;
  return put(item);
}

Result<> Inventory::remove(InventoryItem item) {
  item.size = {};
  return put(item);
}

Result<std::vector<InventoryItem>> Inventory::oldest(RetentionArea area, const std::optional<std::string>& user,
                                                     Time before, int max_count) {
  if (!user)
    return db_.all(ITEMS_WHERE "area = ? AND since < ? ORDER BY since, run LIMIT ?", {code_of(area), before, max_count},
                   item_in);
  return db_.all(ITEMS_WHERE "area = ? AND user_name = ? AND since < ? ORDER BY since, run LIMIT ?",
                 {code_of(area), *user, before, max_count}, item_in);
}

Result<> Inventory::put(const BundleUse& use) {
  return db_.run("INSERT INTO inventory_bundles VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
                 {use.key.run, use.key.job, use.key.number, use.store_name, use.hash, use.user});
}

Result<> Inventory::remove(const BundleUse& use) {
  return db_.run("DELETE FROM inventory_bundles WHERE shelf = ? AND hash = ? AND run = ? AND job = ? AND number = ?",
                 {use.store_name, use.hash, use.key.run, use.key.job, use.key.number});
}

Result<std::vector<BundleUse>> Inventory::uses_by(RunId run) {
  return db_.all(USES_WHERE "run = ?", {run}, use_in);
}

Result<std::vector<BundleUse>> Inventory::uses_of(const std::string& store_name, const std::string& hash,
                                                  int max_count) {
  return db_.all(USES_WHERE "shelf = ? AND hash = ? LIMIT ?", {store_name, hash, max_count}, use_in);
}

Result<std::map<std::string, std::string>> Inventory::owners_in(const std::string& store_name) {
  std::map<std::string, std::string> owners;
  INSPAN_CHECK(db_.each("SELECT hash, min(user_name) FROM inventory_bundles WHERE shelf = ? GROUP BY hash",
                        {store_name}, [&](const Row& row) {
                          owners.emplace(row.text(0), row.text(1));
                          return Result<>();
                        }));
  return owners;
}

}  // namespace inspan::store
