// The inventory is an index of what the server keeps of finished work, with each item's size and owner, so that
// retention never has to walk through all of it. The inventory is derived from the state database, and is rebuilt if it
// is lost.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/model/attempt.h"
#include "server/store/store.h"

namespace inspan::store {

using SizeByUser = std::map<std::string, Bytes>;

// A kind of data that has a size cap of its own.
enum class RetentionArea : std::uint8_t { logs, history };

// Events are pruned in blocks of this many ids.
inline constexpr std::int64_t kEventsInBlock = 256;

// Something that retention deletes as a whole.
struct InventoryItem {
  enum class Kind : std::uint8_t {
    log,    // The log of an ended attempt.
    run,    // The records of the finished run `key.run`.
    events  // One user's events in one block of ids. See `key_of_block`.
  };

  Kind kind = Kind::log;
  AttemptKey key;
  std::string user;  // Empty for the events that belong to no user.
  Time since;        // The time from which the item's age is counted.
  Bytes size;

  RetentionArea area() const { return kind == Kind::log ? RetentionArea::logs : RetentionArea::history; }

  // A block of events has its number where the other items' keys have a run's id.
  static AttemptKey key_of_block(std::int64_t event) { return {.run = RunId(event / kEventsInBlock)}; }
  std::int64_t first_event() const { return key.run.value() * kEventsInBlock; }
};

// A reference to a bundle: a run has it as an upload, or an attempt has it as its outputs.
struct BundleUse {
  AttemptKey key;  // The attempt's number is 0 for an upload.
  // The name of the blob store that has the bundle. See uploads_store_name in store.h.
  std::string store_name;
  std::string hash;
  std::string user;

  bool is_upload() const { return key.number == 0; }
};

// The inventory's database, with each user's total size cached in memory. Only one thread may use it.
class Inventory {
 public:
  // The last run id, ending number and event id that the inventory has taken in from the state database.
  struct Cursor {
    RunId run;
    std::int64_t ending = 0;
    std::int64_t event = 0;

    friend bool operator==(const Cursor&, const Cursor&) = default;
  };

  // Opens the inventory. A damaged SQLite file is replaced by an empty one.
  static Result<Inventory> open(const Store& store);

  // Runs `work` in a transaction. Every change must be made within one, so that a failure also rolls back the cached
  // sizes.
  Result<> transaction(const std::function<Result<>()>& work);

  Result<Cursor> cursor();
  Result<> move_to(const Cursor& cursor);

  const SizeByUser& sizes(RetentionArea area) const { return sizes_.at(area); }

  // `put` replaces an item, and `add` adds to its size. An item whose size is zero is removed.
  Result<> put(const InventoryItem& item);
  Result<> add(InventoryItem item);
  Result<> remove(InventoryItem item);

  // Returns the oldest items from before that time, of one user or of all.
  Result<std::vector<InventoryItem>> oldest(RetentionArea area, const std::optional<std::string>& user, Time before,
                                            int max_count);

  Result<> put(const BundleUse& use);
  Result<> remove(const BundleUse& use);
  Result<std::vector<BundleUse>> uses_by(RunId run);
  Result<std::vector<BundleUse>> uses_of(const std::string& store_name, const std::string& hash, int max_count);

  // Maps the hash of each referenced bundle in the blob store to one of the users who refer to it.
  Result<std::map<std::string, std::string>> owners_in(const std::string& store_name);

 private:
  explicit Inventory(Database db) : db_(std::move(db)) {}

  Result<Bytes> size_of(const InventoryItem& item);

  Database db_;
  std::map<RetentionArea, SizeByUser> sizes_{{RetentionArea::logs, {}}, {RetentionArea::history, {}}};
};

}  // namespace inspan::store
