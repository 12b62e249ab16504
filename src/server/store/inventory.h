// What the server keeps of finished work, with its size and its owner, so that retention never has to walk through all
// of it. The inventory is worked out from the state database, and is made again if it is lost.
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

// Each area has a cap of its own.
enum class Area : std::uint8_t { logs, history };

// Events are pruned in blocks of so many ids.
inline constexpr std::int64_t kEventsInBlock = 256;

// Something that is deleted as a whole.
struct Item {
  enum class Kind : std::uint8_t {
    log,    // The log of an ended attempt.
    run,    // The records of the finished run `key.run`.
    events  // One user's events in the block whose number is `key.run`.
  };

  Kind kind = Kind::log;
  AttemptKey key;
  std::string user;  // It is empty for the events that are nobody's.
  Time since;        // Its age is counted from here.
  Bytes size;

  Area area() const { return kind == Kind::log ? Area::logs : Area::history; }
};

// Says that a bundle is a run's upload, or an attempt's outputs.
struct BundleUse {
  AttemptKey key;  // Its number is 0 for an upload.
  std::string shelf;
  std::string hash;
  std::string user;

  bool is_upload() const { return key.number == 0; }
};

// It is for one thread.
class Inventory {
 public:
  // The last run, ending and event that it has taken in.
  struct Cursor {
    RunId run = 0;
    std::int64_t ending = 0;
    std::int64_t event = 0;

    friend bool operator==(const Cursor&, const Cursor&) = default;
  };

  // A file that is damaged is replaced by an empty one.
  static Result<Inventory> open(const Store& store);

  // Every change must be made within one.
  Result<> transaction(const std::function<Result<>()>& work);

  Result<Cursor> cursor();
  Result<> move_to(const Cursor& cursor);

  const SizeByUser& sizes(Area area) const { return sizes_.at(area); }

  // `put` replaces an item, and `add` adds to its size. An item without a size is removed.
  Result<> put(const Item& item);
  Result<> add(Item item);
  Result<> remove(Item item);

  // The oldest items from before that time, of one user or of all.
  Result<std::vector<Item>> oldest(Area area, const std::optional<std::string>& user, Time before, int most);

  Result<> put(const BundleUse& use);
  Result<> remove(const BundleUse& use);
  Result<std::vector<BundleUse>> uses_by(RunId run);
  Result<std::vector<BundleUse>> uses_of(const std::string& shelf, const std::string& hash, int most);

  // Gives each bundle of the shelf that has a use, with one of its users.
  Result<std::map<std::string, std::string>> owners_in(const std::string& shelf);

 private:
  explicit Inventory(Database db) : db_(std::move(db)) {}

  Result<Bytes> size_of(const Item& item);

  Database db_;
  std::map<Area, SizeByUser> sizes_{{Area::logs, {}}, {Area::history, {}}};
};

}  // namespace inspan::store
