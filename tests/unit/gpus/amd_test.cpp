// AMD's GPUs that are not one card with memory of its own: partitions of an MI300X, and the MI300A.
#include "agent/gpus/amd.h"

#include <cstdlib>

#include <gmock/gmock.h>

#include "agent/gpus/vendor.h"
#include "base/os/file.h"
#include "base/os/process.h"

namespace inspan::gpus {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::IsSupersetOf;
using testing::Not;
using testing::SizeIs;

class AmdMachine : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(::mkdtemp(root_.data()), nullptr); }
  void TearDown() override { std::ignore = os::remove_tree(root_); }

  void make(const char* kind) {
    ASSERT_EQ(os::wait_for(*os::spawn({{"sh", INSPAN_CHECKOUT "/tests/stand_ins/amd_machine.sh", root_, kind}})), 0);
  }

  void write(const std::string& path, std::string_view text) {
    ASSERT_TRUE(os::make_folder(os::parent_of(root_ + path)));
    ASSERT_TRUE(os::replace_file(root_ + path, text, os::Durability::process_crash));
  }

  template <class T>
  std::vector<T> each(T Gpu::* field) const {
    std::vector<T> values;
    values.reserve(found_.gpus.size());
    for (const Gpu& gpu : found_.gpus) values.push_back(gpu.*field);
    return values;
  }

  std::string root_ = testing::TempDir() + "inspan-amd-XXXXXX";
  DriverInventory found_;
};

TEST_F(AmdMachine, EachPartitionIsAGpuWithItsOwnMemoryAndRenderNode) {
  make("partitioned");
  find_amd(root_, found_);
  EXPECT_THAT(found_.problems, IsEmpty());
  EXPECT_THAT(each(&Gpu::uuid),
              ElementsAre("PCI-0000:02:00.0", "PCI-0000:02:00.1", "PCI-0000:02:00.2", "PCI-0000:02:00.3"));
  EXPECT_THAT(each(&Gpu::name), Each("MI300X-QPX"));
  EXPECT_THAT(each(&Gpu::memory), Each(Bytes{206141652992 / 4}));
  EXPECT_THAT(each(&Gpu::unified_memory), Each(false));
  EXPECT_THAT(found_.gpus.at(2).files, Contains(DeviceFile{"/dev/dri/renderD138", 226, 138}));
}

TEST_F(AmdMachine, APartitionIsNotGivenTheFiguresOfItsWholeCardButSharesItsFaults) {
  make("partitioned");
  write("/sys/class/kfd/kfd/proc/77/vram_1003", "4096\n");
  write("/sys/class/drm/renderD136/device/ras/umc_err_count", "ue: 2\nce: 0\n");
  const auto amd = find_amd(root_, found_);
  ASSERT_THAT(found_.gpus, SizeIs(4));
  EXPECT_EQ(amd->read(found_.gpus[0]).memory_used, Bytes{0});
  EXPECT_EQ(amd->read(found_.gpus[0]).utilization_percent, std::nullopt);
  EXPECT_EQ(amd->read(found_.gpus[0]).activity.power_milliwatts, std::nullopt);
  EXPECT_EQ(amd->read(found_.gpus[1]).memory_used, Bytes{4096});
  EXPECT_EQ(amd->vitals(found_.gpus[3]).uncorrected_errors, 2);
  EXPECT_FALSE(amd->vitals(found_.gpus[3]).lost);
}

TEST_F(AmdMachine, AnMi300aHasThePartOfTheMachinesMemoryThatKfdGivesIt) {
  make("apu");
  write("/sys/class/kfd/kfd/proc/77/vram_1002", "4096\n");
  const auto amd = find_amd(root_, found_);
  ASSERT_THAT(each(&Gpu::name), ElementsAre("MI300A", "MI300A"));
  EXPECT_THAT(each(&Gpu::memory), Each(kGigabyte * 64));
  EXPECT_THAT(each(&Gpu::unified_memory), Each(true));
  EXPECT_FALSE(amd->vitals(found_.gpus[0]).lost);
  EXPECT_EQ(amd->read(found_.gpus[1]).memory_used, Bytes{4096});
  EXPECT_EQ(amd->read(found_.gpus[1]).utilization_percent, 40);
}

TEST_F(AmdMachine, PowerAndTemperatureComeFromWhicheverSensorsTheCardHas) {
  make("whole");
  const auto amd = find_amd(root_, found_);
  const Gpu& gpu = found_.gpus.at(0);
  EXPECT_EQ(amd->read(gpu).activity.power_milliwatts, 412'000);
  EXPECT_EQ(amd->read(gpu).temperature_celsius, 61);
  const std::string sensors = "/sys/class/drm/renderD128/device/hwmon/hwmon128/";
  write(sensors + "power1_average", "65535000000\n");
  write(sensors + "temp1_input", "48000\n");
  EXPECT_EQ(amd->read(gpu).activity.power_milliwatts, std::nullopt);
  EXPECT_EQ(amd->read(gpu).temperature_celsius, 48);
}

TEST_F(AmdMachine, AGpuThatTellsNoMemoryIsAProblem) {
  make("apu");
  write("/sys/class/kfd/kfd/topology/nodes/1/mem_banks/0/properties", "nonsense");
  find_amd(root_, found_);
  EXPECT_THAT(found_.gpus, SizeIs(1));
  EXPECT_THAT(found_.problems, ElementsAre(HasSubstr("0000:01:00.0 is not offered: it does not tell its memory")));
}

TEST_F(AmdMachine, TheFilesToDenyIncludeThoseOfBuiltInGraphicsButNotAnotherMakers) {
  make("whole");
  EXPECT_THAT(amd_drm_files(root_),
              AllOf(IsSupersetOf({DeviceFile{"/dev/dri/renderD144", 226, 144}, DeviceFile{"/dev/dri/card0", 226, 0}}),
                    Not(Contains(Field(&DeviceFile::minor, 150)))));
}

}  // namespace
}  // namespace inspan::gpus
