#include <unistd.h>

#include "agent/disk/disk_reclaimer.h"
#include "agent/supervisor/temp_folder.h"
#include "unit/agent/support.h"

namespace inspan::agent {
namespace {

class DiskScanTest : public OnLoop {
 protected:
  // Returns a reading which says that the scratch folder's disk is full.
  DiskReading full_disk() const {
    DiskReading reading = read_disk(folder).value();
    reading.disk.total_bytes = kGigabyte;
    reading.disk.free_bytes = {};
    return reading;
  }

  // Returns the record of one job of a gang, all of whose jobs run on this machine.
  attempt::Record gang_job(int rank) const {
    return {.mark = fmt::format("JOB={}", rank), .spans_nodes = true, .temp_folder = folder + "/tmp"};
  }

  // Makes a job's TMPDIR, with this process as its supervisor, and puts files in it.
  static supervisor::TempFolder temp_folder_with(const attempt::Record& record, int files) {
    supervisor::TempFolder made;
    EXPECT_TRUE(made.make(record, {.uid = ::geteuid()}));
    for (int i = 0; i < files; ++i)
      EXPECT_TRUE(os::replace_file(fmt::format("{}/{}", made.path(), i), "", os::Durability::process_crash));
    return made;
  }

  // Returns how many files a scan finds that the job has, and the TMPDIR that would go if the job were killed.
  std::pair<std::int64_t, std::string> scan_job(const attempt::Record& record, pid_t its_supervisor) const {
    DiskScan scan;
    scan.reading = full_disk();
    scan.attempts.push_back(
        {.folder = {folder + "/attempt"}, .record = record, .writer = {.supervisor = its_supervisor}});
    scan.measure();
    const auto job = std::ranges::find(scan.holdings, policy::DiskHolding::Kind::job, &policy::DiskHolding::kind);
    return {job == scan.holdings.end() ? -1 : job->use.inodes, scan.attempts.front().temp_folder};
  }
};

TEST_F(DiskScanTest, TwoJobsOfAGangOnOneMachineEachAnswerForTheirOwnTmpdir) {
  const supervisor::TempFolder first = temp_folder_with(gang_job(0), 3);
  const supervisor::TempFolder second = temp_folder_with(gang_job(1), 5);
  EXPECT_EQ(scan_job(gang_job(0), ::getpid()), std::pair(std::int64_t{3}, first.path()));
  EXPECT_EQ(scan_job(gang_job(1), ::getpid()), std::pair(std::int64_t{5}, second.path()));
}

TEST_F(DiskScanTest, AJobThatHasNoTmpdirYetDoesNotAnswerForItsPeers) {
  const supervisor::TempFolder first = temp_folder_with(gang_job(0), 3);
  EXPECT_EQ(scan_job(gang_job(1), ::getppid()), std::pair(std::int64_t{0}, std::string()));
}

TEST_F(DiskScanTest, AHungDiskDelaysNoFailureReportAndScansDoNotPileUpBehindIt) {
  Supervisors supervisors(loop, folder, [](const LocalAttempt& /*unused*/) {});
  WorkFolders work_folders(loop, folder, folder + "/work");
  int scans = 0;  // Each scan begins by asking whether the cache is needed.
  DiskReclaimer reclaimer(loop, folder, supervisors, work_folders, {.needs_cache = [&] { return ++scans > 0; }});
  HungDisk hung;
  work_folders.disk().post(hung.call());

  for (int i = 0; i < 3; ++i) reclaimer.update({full_disk()});
  bool is_examined = false;
  reclaimer.examine({full_disk()}, [&] { is_examined = true; });
  ASSERT_TRUE(eventually([&] { return is_examined; }));
  EXPECT_EQ(scans, 0);

  hung.release();
  bool has_caught_up = false;
  work_folders.after_pending_work([&] { has_caught_up = true; });
  ASSERT_TRUE(eventually([&] { return has_caught_up; }));
  EXPECT_EQ(scans, 1);
  EXPECT_TRUE(eventually([&] {
    reclaimer.update({full_disk()});
    return scans > 1;
  }));
}

}  // namespace
}  // namespace inspan::agent
