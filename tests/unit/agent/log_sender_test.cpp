#include "agent/link/log_sender.h"

#include <gmock/gmock.h>

#include "unit/agent/support.h"
#include "unit/ids.h"

namespace inspan::agent {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class LogSenderTest : public OnLoop {
 protected:
  static constexpr std::int64_t kPiece = 256 << 10;
  static constexpr AttemptKey kFirst{1_run};
  static constexpr AttemptKey kSecond{2_run};

  logs::Segments log_of(const AttemptKey& key) const { return logs::Segments(folder + "/" + to_text(key)); }

  // Makes the log's segment at `start` that long, and tells the sender.
  void write(const AttemptKey& key, std::int64_t size, std::int64_t start = 0) {
    const logs::Segments log = log_of(key);
    ASSERT_TRUE(os::make_folder(log.folder()));
    ASSERT_TRUE(os::replace_file(log.path(start), std::string(size, 'x'), os::Durability::process_crash));
    sender.wake(key, log.folder());
  }

  // Returns the ranges that were sent since the last call.
  std::vector<std::pair<std::int64_t, std::int64_t>> take_ranges() {
    std::vector<std::pair<std::int64_t, std::int64_t>> ranges;
    for (const RecordingLink::Sent& sent : link.take())
      ranges.emplace_back(sent.message.log->position, sent.message.log->position + std::ssize(sent.bytes));
    return ranges;
  }

  RecordingLink link;
  BlockingQueue disk{loop};
  LogSender sender{link, disk};
};

using testing::Pair;

TEST_F(LogSenderTest, ALogIsDeliveredOnlyOnceTheServerHasStoredItsEnd) {
  write(kFirst, 100);
  write(kFirst, 150);
  EXPECT_THAT(take_ranges(), ElementsAre(Pair(0, 100), Pair(100, 150)));
  sender.on_stored({kFirst, 100});
  EXPECT_FALSE(sender.delivered(kFirst));
  sender.on_stored({kFirst, 150});
  EXPECT_TRUE(sender.delivered(kFirst));
}

TEST_F(LogSenderTest, ANewConnectionGetsWhatTheLastDidNotAcknowledge) {
  write(kFirst, 100);
  sender.on_stored({kFirst, 100});
  write(kFirst, 150);
  link.take();
  link.is_connected = false;
  write(kFirst, 200);
  link.is_connected = true;
  sender.on_connected();
  EXPECT_THAT(take_ranges(), ElementsAre(Pair(100, 200)));
}

TEST_F(LogSenderTest, LogsAlternateWithinTheLimitOnPiecesInFlight) {
  link.is_connected = false;
  write(kFirst, 10 * kPiece);
  write(kSecond, 10 * kPiece);
  link.is_connected = true;
  sender.on_connected();
  const std::vector<RecordingLink::Sent> sent = link.take();
  ASSERT_EQ(sent.size(), 16U);
  for (std::size_t i = 0; i < sent.size(); ++i) EXPECT_EQ(sent[i].message.log->key, i % 2 == 0 ? kFirst : kSecond);

  sender.on_stored({kFirst, kPiece});
  EXPECT_EQ(link.take().size(), 1U);
}

TEST_F(LogSenderTest, ARewindIsAnsweredWithOneSmallPieceAndTheRestFollowsOnceThatIsStored) {
  write(kFirst, 10'000);
  link.take();
  sender.on_stored({kFirst, 1000, true});
  EXPECT_THAT(take_ranges(), ElementsAre(Pair(1000, 5096)));
  EXPECT_TRUE(sender.send_status(kFirst).is_refused);
  write(kFirst, 20'000);
  EXPECT_THAT(take_ranges(), IsEmpty());

  sender.on_stored({kFirst, 5096});
  EXPECT_THAT(take_ranges(), ElementsAre(Pair(5096, 20'000)));
  EXPECT_FALSE(sender.send_status(kFirst).is_refused);
}

TEST_F(LogSenderTest, ARefusedLogDoesNotHoldUpAnother) {
  write(kFirst, 20 * kPiece);
  write(kSecond, 100);
  ASSERT_EQ(link.take().size(), 16U);
  sender.on_stored({kFirst, 0, true});
  const std::vector<RecordingLink::Sent> sent = link.take();
  ASSERT_EQ(sent.size(), 1U);
  EXPECT_EQ(sent[0].message.log->key, kSecond);
}

TEST_F(LogSenderTest, AfterARestartTheSenderSkipsWhatTheServerAlreadyHas) {
  write(kFirst, 20 * kPiece);
  link.take();
  sender.on_stored({kFirst, 19 * kPiece});
  EXPECT_THAT(take_ranges(), ElementsAre(Pair(19 * kPiece, 20 * kPiece)));
}

TEST_F(LogSenderTest, OnlySegmentsThatTheServerHasStoredAreDeleted) {
  for (const std::int64_t start : {0, 100, 200}) write(kFirst, 100, start);
  sender.on_stored({kFirst, 150});
  drain(disk);
  EXPECT_THAT(log_of(kFirst).starts(), ElementsAre(100, 200));
}

TEST_F(LogSenderTest, ARewindToADeletedSegmentGoesOnWithTheOldestThatIsLeft) {
  write(kFirst, 100);
  write(kFirst, 100, 100);
  sender.on_stored({kFirst, 100});
  drain(disk);
  link.take();
  sender.on_stored({kFirst, 0, true});
  EXPECT_THAT(take_ranges(), ElementsAre(Pair(100, 200)));
}

}  // namespace
}  // namespace inspan::agent
