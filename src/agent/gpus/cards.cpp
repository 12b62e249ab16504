#include "agent/gpus/cards.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "agent/gpus/kernel_files.h"
#include "agent/gpus/topology.h"
#include "base/text/text.h"
#include "gpu/names/names.h"

namespace inspan::gpus {
namespace {

// The driver's reserved memory is rounded up to a multiple of this, so that cards whose drivers differ a little still
// have the same size.
constexpr Bytes kReserveStep = kMegabyte * 128;

Bytes bytes_of(unsigned long long count) {
  return {static_cast<std::int64_t>(count)};
}

Result<std::string> text_of(const Nvml& driver, const NvmlFunction<nvml::Device, char*, unsigned>& query,
                            nvml::Device device) {
  std::array<char, nvml::kTextSize + 1> text{};
  INSPAN_CHECK(driver.check(query(device, text.data(), nvml::kTextSize)));
  return printable(text.data());
}

// Reads the GPU's UUID and product name, which a grant needs.
Result<> identify(const Nvml& driver, nvml::Device device, Gpu& gpu) {
  INSPAN_TRY(uuid, text_of(driver, driver.nvmlDeviceGetUUID, device));
  INSPAN_TRY(product, text_of(driver, driver.nvmlDeviceGetName, device));
  if (uuid.empty()) return fail(ErrorKind::failed, "the driver gives it no UUID");
  gpu.uuid = uuid;
  gpu.product = product;
  return {};
}

Result<> add_memory(const Nvml& driver, nvml::Device device, Gpu& gpu) {
  // An integrated GPU, such as the GB10, answers that the query is not supported. It uses the machine's memory.
  if (nvml::Memory none{}; !gpu.mig && driver.nvmlDeviceGetMemoryInfo(device, &none) == nvml::Status::not_supported) {
    gpu.unified_memory = true;
    gpu.memory = Bytes{::sysconf(_SC_PHYS_PAGES)} * ::sysconf(_SC_PAGESIZE);
    return {};
  }
  INSPAN_TRY(memory, memory_of(driver, device));
  gpu.reserved =
      std::min(kReserveStep * (((memory.reserved + kReserveStep).value - 1) / kReserveStep.value), memory.total / 2);
  gpu.memory = memory.total - gpu.reserved;
  return {};
}

struct Card {
  Gpu gpu;
  nvml::Device handle = nullptr;
  bool divided = false;  // The card is in MIG mode, and so is divided into instances.
};

Result<Card> discover(const Nvml& driver, unsigned index) {
  Card card{{.index = static_cast<int>(index), .vendor = GpuVendor::nvidia}};
  Gpu& gpu = card.gpu;
  INSPAN_CHECK(driver.check(driver.nvmlDeviceGetHandleByIndex_v2(index, &card.handle)));
  unsigned minor = 0;
  const nvml::Status has_minor = driver.nvmlDeviceGetMinorNumber(card.handle, &minor);
  if (has_minor != nvml::Status::not_supported) INSPAN_CHECK(driver.check(has_minor));
  gpu.device_minor = ok(has_minor) ? static_cast<int>(minor) : kNoDeviceMinor;
  INSPAN_CHECK(identify(driver, card.handle, gpu));
  unsigned mode = 0;
  unsigned pending = 0;
  card.divided = ok(driver.nvmlDeviceGetMigMode(card.handle, &mode, &pending)) && mode == nvml::kMigEnabled;
  // Only a privileged process may ask for the memory of a card in MIG mode, and its instances report their own.
  if (!card.divided) INSPAN_CHECK(add_memory(driver, card.handle, gpu));
  gpu.name = compact_name(gpu.product);
  if (ComputeCapability level; ok(driver.nvmlDeviceGetCudaComputeCapability(card.handle, &level.major, &level.minor)))
    gpu.compute_capability = level;
  return card;
}

tl::unexpected<Error> failure_of(SkipReason reason) {
  return reason == SkipReason::hangs ? fail(ErrorKind::unavailable, "a call to the driver has not returned")
                                     : fail(ErrorKind::failed, "NVIDIA's library crashes when asked about it");
}

// Returns the two capability files that a job must open, beside the card's device, to use a MIG instance.
std::vector<DeviceFile> capability_files_of(const Gpu& gpu, const std::string& root) {
  const std::optional<int> major = major_number(root, "nvidia-caps");
  const auto minors = numbers_in(root + "/proc/driver/nvidia-caps/mig-minors");
  const std::string instance = fmt::format("gpu{}/gi{}", gpu.device_minor, gpu.mig->gpu_instance);
  std::vector<DeviceFile> files;
  for (const std::string& path : {instance, fmt::format("{}/ci{}", instance, gpu.mig->compute_instance)}) {
    if (const auto minor = minors.find(path + "/access"); major && minor != minors.end()) {
      files.push_back(
          {fmt::format("/dev/nvidia-caps/nvidia-cap{}", minor->second), *major, static_cast<int>(minor->second)});
    }
  }
  return files;
}

Result<Gpu> discover_instance(Nvml& driver, const Gpu& card, nvml::Device device) {
  unsigned instance = 0;
  unsigned compute = 0;
  INSPAN_CHECK(driver.check(driver.nvmlDeviceGetGpuInstanceId(device, &instance)));
  INSPAN_CHECK(driver.check(driver.nvmlDeviceGetComputeInstanceId(device, &compute)));
  Gpu gpu = card;
  gpu.links.clear();
  INSPAN_CHECK(identify(driver, device, gpu));
  // The profile is the last word of a product name such as "NVIDIA A100-SXM4-40GB MIG 1g.5gb".
  MigSlice& slice = gpu.mig.emplace(MigSlice{card.uuid, card.index, gpu.product.substr(gpu.product.rfind(' ') + 1),
                                             static_cast<int>(instance), static_cast<int>(compute)});
  gpu.name = fmt::format("{}-{}", card.name, slice.profile);
  INSPAN_CHECK(add_memory(driver, device, gpu));
  if (!driver.handles.emplace(gpu.uuid, device).second) return fail(ErrorKind::failed, "another has its UUID");
  nvml::GpuInstance handle = nullptr;
  if (nvml::GpuInstanceInfo info{};
      ok(driver.nvmlDeviceGetGpuInstanceById(driver.handles.at(card.uuid), instance, &handle)) &&
      ok(driver.nvmlGpuInstanceGetInfo(handle, &info))) {
    slice.start = static_cast<int>(info.placement[0]);
    slice.size = static_cast<int>(info.placement[1]);
  }
  return gpu;
}

void add_instances(Nvml& driver, const Gpu& card, const std::string& root, DriverInventory& found) {
  unsigned most = 0;
  driver.nvmlDeviceGetMaxMigDeviceCount(driver.handles.at(card.uuid), &most);
  std::vector<int> seen;
  for (unsigned place = 0; place < std::min<std::size_t>(most, kMaxGpusPerNode); ++place) {
    nvml::Device device = nullptr;
    if (!ok(driver.nvmlDeviceGetMigDeviceHandleByIndex(driver.handles.at(card.uuid), place, &device))) continue;
    Result<Gpu> gpu = discover_instance(driver, card, device);
    if (gpu && std::ranges::count(seen, gpu->mig->gpu_instance) > 0)
      gpu = fail(ErrorKind::failed, "it shares its memory with another compute instance");
    if (!gpu) {
      found.problems.push_back(
          fmt::format("MIG instance {} of GPU {} is not offered: {}", place, card.index, gpu.error().message));
      continue;
    }
    seen.push_back(gpu->mig->gpu_instance);
    gpu->index = found.next_index++;
    gpu->files = capability_files_of(*gpu, root);
    found.gpus.push_back(std::move(*gpu));
  }
  if (seen.empty())
    found.problems.push_back(
        fmt::format("GPU {} is in MIG mode and has no instance, so it is not offered", card.index));
}

}  // namespace

// The older call is only a fallback, because it counts the driver's own reserve as `used`.
Result<MemoryInfo> memory_of(const Nvml& driver, nvml::Device device) {
  nvml::MemoryV2 memory{.version = nvml::kMemoryV2Version};
  if (!ok(driver.nvmlDeviceGetMemoryInfo_v2(device, &memory))) {
    nvml::Memory older{};
    INSPAN_CHECK(driver.check(driver.nvmlDeviceGetMemoryInfo(device, &older)));
    memory = {.total = older.total, .used = older.used};
  }
  if (memory.total == 0 || memory.total > kMaxMemory || std::max(memory.used, memory.reserved) > memory.total)
    return fail(ErrorKind::failed, "the driver says that {} of its {} bytes are used", memory.used, memory.total);
  return MemoryInfo{bytes_of(memory.total), bytes_of(memory.used), bytes_of(memory.reserved)};
}

Result<> probe_card(const Nvml& driver, unsigned index) {
  return discover(driver, index).map([](const Card& /*unused*/) {});
}

void add_cards(Nvml& driver, const std::string& root, DriverInventory& found, const SkippedCards& skipped_cards) {
  unsigned count = 0;
  Result<> listed = driver.check(driver.nvmlDeviceGetCount_v2(&count));
  if (listed && count > kMaxCards) listed = fail(ErrorKind::failed, "it says that there are {}", count);
  if (!listed) {
    found.driver_failure = "NVIDIA's driver does not list its GPUs, so none is offered: " + listed.error().message;
    return;
  }
  std::vector<Gpu> divided;
  for (int index = 0; std::cmp_less(index, count); ++index) {
    Result<Card> card = skipped_cards.contains(index) ? failure_of(skipped_cards.at(index)) : discover(driver, index);
    if (card && !driver.handles.emplace(card->gpu.uuid, card->handle).second)
      card = fail(ErrorKind::failed, "another GPU has its UUID");
    if (card) {
      (card->divided ? divided : found.gpus).push_back(std::move(card->gpu));
      continue;
    }
    found.unanswered.push_back(index);
    if (card.error().kind == ErrorKind::unavailable) found.dead.push_back(index);
    found.problems.push_back(
        fmt::format("GPU {} does not answer, so it is not offered: {}", index, card.error().message));
  }
  found.next_index = static_cast<int>(count);
  add_topology(driver, found.gpus);
  add_topology(driver, divided);
  for (const Gpu& card : divided) add_instances(driver, card, root, found);
}

}  // namespace inspan::gpus
