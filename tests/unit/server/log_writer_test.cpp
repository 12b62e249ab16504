// The log writer, built alone, on a log store that can be made to fail.
#include "server/workers/log_writer.h"

#include "unit/server/running_engine.h"

namespace inspan::server {
namespace {

class FaultyLogStore : public store::LogStore {
 public:
  explicit FaultyLogStore(std::shared_ptr<LogStore> real) : real_(std::move(real)) {}

  Result<> append(std::span<const store::LogPiece> pieces, Bytes quota,
                  const std::function<void()>& readable) override {
    if (is_full && !pieces.empty()) return fail(ErrorKind::no_space, "the disk is full");
    if (std::ranges::any_of(pieces, [&](const auto& piece) { return piece.key.run == broken_run.load(); }))
      return fail(ErrorKind::failed, "a bad block");
    return real_->append(pieces, quota, readable);
  }
  std::unique_ptr<logs::ReadableLog> of(const AttemptKey& key) const override { return real_->of(key); }
  Result<std::vector<AttemptKey>> begun_before(Time time) const override { return real_->begun_before(time); }
  Result<> remove(const AttemptKey& key) override { return real_->remove(key); }
  Result<std::vector<store::SegmentSize>> sizes_of(const AttemptKey& key) const override {
    return real_->sizes_of(key);
  }
  Result<> drop_segment(const AttemptKey& key, std::int64_t start) override { return real_->drop_segment(key, start); }

  std::atomic<bool> is_full = false;
  std::atomic<RunId> broken_run;

 private:
  std::shared_ptr<LogStore> real_;
};

class LogWriterTest : public RunningEngine {
 protected:
  LogWriterTest() { start_engine(); }

  api::LogAck deliver(const AttemptKey& key, std::int64_t position, std::string bytes, std::string node = "a") {
    const Awaited<api::LogAck> ack;
    writer.deliver({std::move(node), {key, 0, position}, std::move(bytes), ack.setter()});
    return ack.get();
  }

  net::Loop loop;
  Waiters waiters{loop};
  config::ServerSettings settings{.disk_reserve = Bytes()};
  DiskBudget budget{data, settings};
  ServerStatus status;
  std::shared_ptr<FaultyLogStore> log_store = std::make_shared<FaultyLogStore>(data.logs());
  LogWriter writer{{engine, waiters, budget, status, log_store, kMegabyte, [] {}}, reader()};
};

TEST_F(LogWriterTest, StoresAPieceAndWakesItsReaders) {
  const AttemptKey key = place_run();
  const Awaited<bool> woken;
  waiters.wait({Topic::Kind::log, key.run}, waiters.sequence(), std::chrono::hours(1), [woken] { woken.set(true); });
  EXPECT_EQ(deliver(key, 0, "hello").position, 5);
  EXPECT_TRUE(woken.has_come());
  EXPECT_EQ(writer.of(key)->length(), 5);
}

TEST_F(LogWriterTest, TakesALogOnlyFromItsOwnNode) {
  const AttemptKey key = place_run();
  deliver(key, 0, "hello", "b");
  EXPECT_EQ(writer.of(key)->length(), 0);
}

TEST_F(LogWriterTest, AsksForWhatIsMissingBeforeAPiece) {
  const AttemptKey key = place_run();
  deliver(key, 0, "hello");
  const api::LogAck ack = deliver(key, 9, "late");
  EXPECT_TRUE(ack.rewind);
  EXPECT_EQ(ack.position, 5);
}

TEST_F(LogWriterTest, LeavesAPieceOnItsNodeWhileTheDiskIsFull) {
  const AttemptKey key = place_run();
  log_store->is_full = true;
  const api::LogAck refusal = deliver(key, 0, "hello");
  EXPECT_TRUE(refusal.rewind);
  EXPECT_EQ(refusal.position, 0);
  log_store->is_full = false;
  EXPECT_EQ(deliver(key, 0, "hello").position, 5);
  EXPECT_EQ(writer.of(key)->length(), 5);
  EXPECT_FALSE(writer.stalls(key.run));
}

TEST_F(LogWriterTest, GivesOneBrokenLogAGapOnRecordAndHoldsUpNoOther) {
  const AttemptKey broken = place_run();
  const AttemptKey sound = place_run();
  log_store->broken_run = broken.run;
  EXPECT_FALSE(deliver(broken, 0, "hello").rewind);
  EXPECT_EQ(deliver(sound, 0, "hello").position, 5);
  place_run();  // This commit comes after the one that records the gap.
  store::Database db = reader();
  EXPECT_THAT(store::find_attempt(db, broken).value()->log_loss, ::testing::HasSubstr("a bad block"));
  EXPECT_EQ(store::find_attempt(db, sound).value()->log_loss, "");
}

}  // namespace
}  // namespace inspan::server
