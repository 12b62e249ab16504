#include "agent/disk/removal_journal.h"

#include <gmock/gmock.h>

#include "unit/agent/support.h"

namespace inspan::agent {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;

class RemovalJournalTest : public OnLoop {
 protected:
  // Returns the paths that an agent would report if it started now, as after a crash.
  std::vector<std::string> reported_after_restart(const std::string& data_folder) {
    AgentSync restarted;
    const RemovalJournal journal(data_folder, restarted, disk);
    restarted.on_connected();
    std::vector<std::string> paths;
    for (const FolderRemoval& removal : restarted.take_report().value_or(Report()).removals)
      paths.push_back(removal.path);
    return paths;
  }

  void tick(RemovalJournal& journal) {
    journal.save();
    drain(disk);
  }

  AgentSync sync;
  BlockingQueue disk{loop};
};

TEST_F(RemovalJournalTest, ARemovalOutlastsACrashUntilTheServerMustHaveHeardOfIt) {
  RemovalJournal journal(folder, sync, disk);
  journal.add({.path = "/work/a"});
  drain(disk);
  sync.on_connected();
  ASSERT_TRUE(sync.take_report());
  tick(journal);
  EXPECT_THAT(reported_after_restart(folder), ElementsAre("/work/a"));

  sync.update_clock(2min);
  sync.take_report();
  tick(journal);
  EXPECT_THAT(reported_after_restart(folder), IsEmpty());
}

TEST_F(RemovalJournalTest, RemovalsThatComeWhileTheDiskHangsAreSavedAfterwards) {
  RemovalJournal journal(folder, sync, disk);
  HungDisk hung;
  disk.post(hung.call());
  journal.add({.path = "/work/a"});
  journal.add({.path = "/work/b"});
  EXPECT_EQ(sync.unconfirmed_removals().size(), 2U);

  hung.release();
  drain(disk);
  tick(journal);
  EXPECT_THAT(reported_after_restart(folder), ElementsAre("/work/a", "/work/b"));
}

TEST_F(RemovalJournalTest, AWriteThatFailedIsRepeated) {
  const std::string missing = folder + "/data";
  RemovalJournal journal(missing, sync, disk);
  journal.add({.path = "/work/a"});
  drain(disk);
  ASSERT_THAT(reported_after_restart(missing), IsEmpty());

  ASSERT_TRUE(os::make_folder(missing));
  tick(journal);
  EXPECT_THAT(reported_after_restart(missing), ElementsAre("/work/a"));
}

TEST_F(RemovalJournalTest, AFileThatAPowerLossHasCutShortIsReplaced) {
  ASSERT_TRUE(os::replace_file(folder + "/removals.json", R"([{"path":"/wo)"));
  RemovalJournal journal(folder, sync, disk);
  journal.add({.path = "/work/b"});
  drain(disk);
  EXPECT_THAT(reported_after_restart(folder), ElementsAre("/work/b"));
}

}  // namespace
}  // namespace inspan::agent
