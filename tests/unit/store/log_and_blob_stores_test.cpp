// Logs and files in the store, and copying a whole store.
#include <gmock/gmock.h>

#include "base/os/digest.h"
#include "server/store/cluster.h"
#include "server/store/copy.h"
#include "server/store/lease.h"
#include "server/store/schema.h"
#include "unit/ids.h"
#include "unit/stores.h"

namespace inspan::store {
namespace {

using testing::ElementsAre;

constexpr AttemptKey kLogKey{7_run, 0, 1};

class LogAndBlobStores : public testing::Test {
 protected:
  void append(std::int64_t segment, std::int64_t position, const std::string& bytes, Bytes quota = kGigabyte) {
    const LogPiece piece{kLogKey, segment, position, bytes, store.logs()->of(kLogKey)->length().value()};
    ASSERT_TRUE(store.logs()->append(std::array{piece}, quota, [] {}));
  }

  ScratchStore store;
  Database state = open_state(store).value();
};

TEST_F(LogAndBlobStores, KeepEachByteOfALogOnceHoweverItIsSentAgain) {
  const std::string bytes = os::random_bytes(1 << 20);
  append(0, 0, bytes.substr(0, 1000));
  append(0, 0, bytes.substr(0, 10));
  append(0, 500, bytes.substr(500));
  const auto log = store.logs()->of(kLogKey);
  EXPECT_EQ(log->length().value(), std::ssize(bytes));
  EXPECT_TRUE(log->read(0, 0, 2 << 20).value() == bytes);
  EXPECT_TRUE(log->read(0, 999, 300'000).value() == bytes.substr(999, 300'000));
  EXPECT_EQ(log->read(0, INT64_MAX - 200, 100).value(), "");
}

TEST_F(LogAndBlobStores, DropTheMiddleOfALogPastItsQuota) {
  for (std::int64_t start = 0; start < 100; start += 10) append(start, start, "0123456789", {40});
  EXPECT_THAT(store.logs()->of(kLogKey)->segment_starts().value(), ElementsAre(0, 10, 70, 80, 90));
  EXPECT_EQ(store.logs()->of(kLogKey)->read(30, 30, 10).value(), "");
  EXPECT_THAT(store.logs()->begun_before(Time::max()).value(), ElementsAre(kLogKey));
  ASSERT_TRUE(store.logs()->remove(kLogKey));
  EXPECT_EQ(store.logs()->of(kLogKey)->length().value(), 0);
}

TEST_F(LogAndBlobStores, KeepProjectsApartAndForgetUnusedBundles) {
  const std::string hash = os::sha256_hex("content");
  const bundle::Store files = store.uploads("a");
  ASSERT_TRUE(files.put({{hash, "content"}}));
  ASSERT_TRUE(files.commit_bundle(hash));
  EXPECT_EQ(files.find(hash).value(), Bytes{7});
  EXPECT_EQ(store.uploads("b").find(hash).value(), std::nullopt);
  EXPECT_EQ(store.outputs("a").find(hash).value(), std::nullopt);
  ASSERT_TRUE(files.sweep(os::now() + std::chrono::minutes(1), [] { return false; }));
  EXPECT_FALSE(files.use(hash).value());
  EXPECT_EQ(files.read({hash}).value().at(hash), "content") << "it is within its grace";
}

TEST_F(LogAndBlobStores, AreCopiedWholeThereAndBackAndOnlyWhereThereIsNoCluster) {
  const std::string odd("a\0\xff", 3);
  const std::string hash = os::sha256_hex(odd);
  ASSERT_TRUE(state.run("INSERT INTO secrets VALUES (?, ?, ?, ?)", {odd, std::string(), Blob{odd}, -5}));
  ASSERT_TRUE(store.outputs("a").put({{hash, odd}}).and_then([&] { return store.outputs("a").commit_bundle(hash); }));
  append(50, 50, odd);

  const ScratchStore backup(true);
  const ScratchStore restored;
  const auto nothing = [](Database& /*unused*/) { return Result<>(); };
  ASSERT_TRUE(copy_store(store, backup, samples_format(), nothing));
  ASSERT_TRUE(copy_store(backup, restored, samples_format(), nothing));
  EXPECT_EQ(copy_store(backup, restored, samples_format(), nothing).error().kind, ErrorKind::conflict);

  Database db = open_state(restored).value();
  EXPECT_EQ(read_cluster(db).value().id, read_cluster(state).value().id);
  EXPECT_EQ(db.text("SELECT sealed FROM secrets WHERE project = ? AND name = '' AND updated_at = -5", {odd}).value(),
            odd);
  EXPECT_EQ(restored.logs()->of(kLogKey)->read(50, 50, 10).value(), odd);
  EXPECT_EQ(restored.outputs("a").read({hash}).value().at(hash), odd);
  EXPECT_TRUE(restored.outputs("a").use(hash).value());
}

// Named so that it runs only against PostgreSQL.
using DISABLED_Lease = LogAndBlobStores;

TEST_F(DISABLED_Lease, IsOneServersAndNoWriteOfAnEarlierLeaderIsCommitted) {
  const std::int64_t first = *acquire_lease(state, "a", "").value();
  EXPECT_EQ(acquire_lease(state, "b", "").value(), std::nullopt);
  const Store stale = store.fenced_by(first);
  Database old = stale.connect();
  ASSERT_TRUE(old.run("INSERT INTO fleets VALUES ('kept', '')"));

  // It is paused in the middle of a transaction, with a lock that its successor needs.
  EXPECT_FALSE(old.transaction([&] {
    EXPECT_TRUE(old.text("UPDATE fleets SET hosts = 'old' RETURNING name"));
    EXPECT_TRUE(renew_lease(state, first, Duration(-1)).value());
    EXPECT_EQ(acquire_lease(state, "b", "").value(), first + 1);
    return store.fenced_by(first + 1).connect().run("UPDATE fleets SET hosts = 'new'");
  }));
  EXPECT_EQ(old.run("DELETE FROM fleets").error().message, "another server has taken the lead");
  EXPECT_FALSE(stale.logs()->append(std::array{LogPiece{kLogKey, 0, 0, "x"}}, kGigabyte, [] {}));
  EXPECT_FALSE(stale.uploads("a").put({{os::sha256_hex("x"), "x"}}));
  EXPECT_FALSE(renew_lease(state, first).value());
  EXPECT_THAT(state.texts("SELECT hosts FROM fleets").value(), ElementsAre("new"));
}

}  // namespace
}  // namespace inspan::store
