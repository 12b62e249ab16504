// Discovery and measurement through the stand-in driver.
#include "agent/gpus/devices.h"

#include <dlfcn.h>

#include <cstdlib>
#include <set>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "agent/gpus/nvml.h"
#include "base/os/process.h"

namespace inspan::gpus {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class Gpus : public testing::Test {
 protected:
  void SetUp() override {
    // Once loaded, it answers to the real library's name, even on a machine that has the real one.
    library = ::dlopen(INSPAN_STAND_IN_NVML, RTLD_NOW);
    ASSERT_NE(library, nullptr) << ::dlerror();
    ASSERT_NE(::mkdtemp(state_folder_.data()), nullptr);
    set("INSPAN_TEST_GPU_STATE", state_folder_.c_str());
    set("INSPAN_TEST_GPUS", "A100:40GB:4");
    for (const char* name : {"INSPAN_TEST_GPU_SEED", "INSPAN_TEST_GPU_LINKS", "INSPAN_TEST_GPU_DRIVER",
                             "INSPAN_TEST_GPU_RESERVED", "INSPAN_TEST_GPU_MIG"})
      ::unsetenv(name);
  }

  void TearDown() override { EXPECT_TRUE(os::remove_tree(state_folder_)); }

  static void set(const char* name, const char* value) { ::setenv(name, value, 1); }

  void set_state(const std::string& uuid, std::string_view state) const {
    ASSERT_TRUE(os::replace_file(state_folder_ + "/" + uuid, state, os::Durability::process_crash));
  }

  template <class T>
  static std::vector<T> each(const Devices& devices, T Gpu::* field) {
    std::vector<T> values;
    for (const Gpu& gpu : devices.found()) values.push_back(gpu.*field);
    return values;
  }

  void* library = nullptr;
  std::string state_folder_ = testing::TempDir() + "inspan-gpus-XXXXXX";
};

TEST_F(Gpus, AreDescribedAsTheDriverHasThem) {
  const Devices devices;
  EXPECT_THAT(devices.problems(), IsEmpty());
  EXPECT_THAT(each(devices, &Gpu::index), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(each(devices, &Gpu::device_minor), ElementsAre(3, 2, 1, 0));
  EXPECT_THAT(each(devices, &Gpu::numa_node), ElementsAre(0, 0, 1, 1));
  const Gpu& gpu = devices.found().at(1);
  EXPECT_THAT(gpu.uuid, testing::MatchesRegex("GPU-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"));
  EXPECT_EQ(gpu.name, "A100");
  EXPECT_EQ(gpu.product, "NVIDIA A100-SXM4-40GB");
  EXPECT_EQ(gpu.memory, kGigabyte * 40);
  EXPECT_EQ(gpu.compute_capability, (ComputeCapability{8, 0}));
  EXPECT_EQ(gpu.pci_address, "7e57:02:00.0");
}

TEST_F(Gpus, MayBeOfSeveralKinds) {
  set("INSPAN_TEST_GPUS", "L4:22.5GB,RTX6000Ada:48GB:2,X1:512MB");
  const Devices devices;
  EXPECT_THAT(each(devices, &Gpu::name), ElementsAre("L4", "RTX6000Ada", "RTX6000Ada", "X1"));
  EXPECT_THAT(each(devices, &Gpu::memory),
              ElementsAre(kGigabyte * 45 / 2, kGigabyte * 48, kGigabyte * 48, kMegabyte * 512));
  EXPECT_EQ(devices.found().at(3).compute_capability, std::nullopt);
}

TEST_F(Gpus, KeepTheirUuidsAndDifferFromAnotherNodes) {
  const auto first = each(Devices(), &Gpu::uuid);
  EXPECT_EQ(each(Devices(), &Gpu::uuid), first);
  set("INSPAN_TEST_GPU_SEED", "another node");
  std::set<std::string> distinct(first.begin(), first.end());
  for (const std::string& uuid : each(Devices(), &Gpu::uuid)) distinct.insert(uuid);
  EXPECT_EQ(distinct.size(), 8);
}

TEST_F(Gpus, CountTheNvlinksOfAPair) {
  EXPECT_THAT(
      Devices().found().at(2).links,
      ElementsAre(GpuLink{0, LinkKind::system, 0}, GpuLink{1, LinkKind::system, 0}, GpuLink{3, LinkKind::nvlink, 12}));
}

TEST_F(Gpus, AllReachEachOtherThroughAnNvswitch) {
  set("INSPAN_TEST_GPU_LINKS", "switch");
  EXPECT_THAT(Devices().found().at(2).links,
              ElementsAre(GpuLink{0, LinkKind::nvlink, 12}, GpuLink{1, LinkKind::nvlink, 12},
                          GpuLink{3, LinkKind::nvlink, 12}));
}

TEST_F(Gpus, WithoutNvlinkAreAsCloseAsTheirPciePath) {
  set("INSPAN_TEST_GPUS", "L40S:48GB:5");
  set("INSPAN_TEST_GPU_LINKS", "none");
  EXPECT_THAT(Devices().found().at(0).links,
              ElementsAre(GpuLink{1, LinkKind::pcie_switch, 0}, GpuLink{2, LinkKind::numa_node, 0},
                          GpuLink{3, LinkKind::numa_node, 0}, GpuLink{4, LinkKind::system, 0}));
}

TEST_F(Gpus, OneThatIsLostDoesNotHideOrRenumberTheOthers) {
  set_state(Devices().found().at(1).uuid, "lost");
  const Devices devices;
  EXPECT_THAT(each(devices, &Gpu::index), ElementsAre(0, 2, 3));
  EXPECT_THAT(devices.problems(), ElementsAre("GPU 1 does not answer, so it is not offered: GPU is lost"));
  EXPECT_THAT(devices.found().at(1).links,
              ElementsAre(GpuLink{0, LinkKind::system, 0}, GpuLink{3, LinkKind::nvlink, 12}));
}

TEST_F(Gpus, AreMeasuredAfreshAndWithoutTheDriversReserve) {
  set("INSPAN_TEST_GPU_RESERVED", "450MB");
  const Devices devices;
  EXPECT_EQ(devices.found().at(2).memory, kGigabyte * 40 - kMegabyte * 512);
  EXPECT_EQ(devices.found().at(2).total_memory(), kGigabyte * 40);
  const std::string& uuid = devices.found().at(2).uuid;
  EXPECT_EQ(devices.read(uuid).utilization_percent, 0);
  EXPECT_EQ(devices.read(uuid).memory_used, Bytes{0});
  set_state(uuid, "87 10737418240\n");
  EXPECT_EQ(devices.read(uuid).utilization_percent, 87);
  EXPECT_EQ(devices.read(uuid).memory_used, kGigabyte * 10);
  EXPECT_EQ(devices.read(devices.found().at(1).uuid).utilization_percent, 0);
}

TEST_F(Gpus, HaveNoFiguresWhereTheDriverGivesNone) {
  const Devices devices;
  const std::vector<std::string> uuids{devices.found().at(0).uuid, devices.found().at(1).uuid, "GPU-of-another-node"};
  set_state(uuids[0], "unsupported");
  set_state(uuids[1], "lost");
  for (const std::string& uuid : uuids) {
    EXPECT_EQ(devices.read(uuid).utilization_percent, std::nullopt) << uuid;
    EXPECT_EQ(devices.read(uuid).memory_used, std::nullopt) << uuid;
  }
}

TEST_F(Gpus, WorkWithADriverThatLacksTheNewerFunctions) {
  set("INSPAN_TEST_GPU_DRIVER", "old");
  const Devices devices;
  EXPECT_THAT(devices.problems(), IsEmpty());
  const Gpu& gpu = devices.found().at(0);
  EXPECT_EQ(gpu.memory, kGigabyte * 40);
  EXPECT_EQ(gpu.numa_node, std::nullopt);
  EXPECT_EQ(gpu.links.at(0), (GpuLink{1, LinkKind::nvlink, 12}));
  set_state(gpu.uuid, "5 1048576");
  EXPECT_EQ(devices.read(gpu.uuid).memory_used, kMegabyte);
}

TEST_F(Gpus, MigInstancesTakeTheirCardsPlaceAndKnowTheirCapabilities) {
  set("INSPAN_TEST_GPUS", "A100:40GB:2");
  set("INSPAN_TEST_GPU_MIG", "1g.5gb,3g.20gb");
  ASSERT_TRUE(os::make_folder(state_folder_ + "/proc/driver/nvidia-caps"));
  set_state("proc/devices", "Character devices:\n195 nvidia\n237 nvidia-caps\n");
  set_state("proc/driver/nvidia-caps/mig-minors",
            "config 1\ngpu0/gi1/access 12\ngpu0/gi1/ci0/access 13\ngpu0/gi2/access 21\ngpu0/gi2/ci0/access 22\n");
  const Devices devices(state_folder_);
  EXPECT_THAT(each(devices, &Gpu::name), ElementsAre("A100", "A100-1g.5gb", "A100-3g.20gb"));
  EXPECT_THAT(each(devices, &Gpu::index), ElementsAre(0, 2, 3));
  EXPECT_THAT(each(devices, &Gpu::device_minor), ElementsAre(1, 0, 0));
  EXPECT_THAT(devices.found().at(2).files, ElementsAre(DeviceFile{"/dev/nvidia-caps/nvidia-cap21", 237, 21},
                                                       DeviceFile{"/dev/nvidia-caps/nvidia-cap22", 237, 22}));
}

TEST_F(Gpus, OfAmdComeAfterNvidiasAndBuiltInGraphicsAreLeftOut) {
  set("INSPAN_TEST_GPUS", "L4:24GB");
  ASSERT_EQ(os::wait_for(*os::spawn({{"sh", INSPAN_CHECKOUT "/tests/stand_ins/amd_machine.sh", state_folder_}})), 0);
  const std::string second = state_folder_ + "/sys/class/drm/renderD136/device";
  ASSERT_TRUE(os::remove_tree(second + "/product_name"));
  ASSERT_TRUE(os::make_folder(state_folder_ + "/sys/class/kfd/kfd/proc/77"));
  set_state("sys/class/kfd/kfd/proc/77/vram_1002", "4096\n");
  const Devices devices(state_folder_);
  ASSERT_THAT(each(devices, &Gpu::name), ElementsAre("L4", "MI300X", "gfx942"));
  const Gpu& gpu = devices.found().at(2);
  EXPECT_EQ(gpu.uuid, "GPU-0123456789abcdef");
  EXPECT_EQ(gpu.pci_address, "0000:02:00.0");
  EXPECT_EQ(nominal_memory(gpu), kGigabyte * 192);
  EXPECT_THAT(gpu.links, ElementsAre(GpuLink{1, LinkKind::nvlink, 1}));
  const Vendor& amd = devices.vendor_of(gpu);
  EXPECT_EQ(amd.processes(gpu)->at(0).pid, 77);
  EXPECT_THAT(*amd.processes(devices.found().at(1)), IsEmpty());
  EXPECT_EQ(amd.vitals(gpu).uncorrected_errors, 0);
  ASSERT_TRUE(os::remove_tree(second));
  EXPECT_TRUE(amd.vitals(gpu).lost);
  EXPECT_EQ(devices.read(gpu.uuid).utilization_percent, std::nullopt);
}

TEST_F(Gpus, AFunctionThatTheLibraryLacksSaysSo) {
  EXPECT_EQ(NvmlFunction<>(library, "nvmlOfALaterDriver")(), nvml::Status::function_not_found);
}

TEST_F(Gpus, ALibraryWithoutItsDriverIsAProblem) {
  ::unsetenv("INSPAN_TEST_GPUS");
  const Devices devices;
  EXPECT_THAT(devices.found(), IsEmpty());
  EXPECT_THAT(devices.problems(), ElementsAre(HasSubstr("its driver is not loaded")));
  EXPECT_EQ(devices.read("GPU-0").memory_used, std::nullopt);
}

TEST_F(Gpus, ADriverThatDoesNotStartIsAProblemInItsOwnWords) {
  for (const char* malformed : {"A100", "A100:40", "A100:40GB:many", ":40GB:1", "A100:-1GB", "A100:40GB:255"}) {
    set("INSPAN_TEST_GPUS", malformed);
    EXPECT_THAT(Devices().problems(),
                ElementsAre("NVIDIA's driver does not start, so no GPU is offered: Unknown Error"))
        << malformed;
  }
}

}  // namespace
}  // namespace inspan::gpus
