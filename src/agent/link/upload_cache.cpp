#include "agent/link/upload_cache.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "base/os/clock.h"
#include "base/os/disk_size.h"
#include "base/os/file.h"
#include "base/os/log.h"

namespace inspan::agent {
namespace {

constexpr Duration kRetention = std::chrono::days(7);
constexpr int kPartsOfDisk = 10;

// An agent does not know what the attempts that it recovered have yet to unpack. So for this long after its start, it
// keeps whatever was used within this time before its start.
constexpr Duration kMaxStartDuration = std::chrono::hours(1);

}  // namespace

struct UploadCache::Project {
  bundle::Store store;
  std::deque<bundle::StoredBundle> bundles;  // The least recently used come first.
  Bytes size;
  std::vector<std::string> victims;
};

bundle::Store UploadCache::store_in(const std::string& folder) {
  return bundle::Store(folder).with_quota(
      {[this](Bytes wanted) {
         make_room(wanted);
         return Result<>();
       },
       [this](const bundle::Batch& batch) { size_bytes_ += bundle::size_of(batch).value; }});
}

void UploadCache::hold(const AttemptKey& key, const std::string& folder, const std::vector<std::string>& bundles) {
  for (const std::string& hash : bundles) pins_.add({folder, hash, to_text(key)});
}

void UploadCache::release(const AttemptKey& key) {
  bool had_any = false;
  pins_.release_if([&had_any, holder = to_text(key)](const bundle::Pin& pin, Duration /*unused*/) {
    had_any |= pin.holder == holder;
    return pin.holder == holder;
  });
  if (!had_any) return;
  may_shrink_ = true;
  make_room({});
}

std::vector<UploadCache::Project> UploadCache::sweep(Time cutoff) {
  std::vector<Project> projects;
  Bytes total;
  for (const std::string& name : os::list_folder(folder_).value_or(std::vector<std::string>())) {
    const bundle::Store store(bundle::path_in(folder_, name));
    const Result<bundle::SweepResult> census = store.sweep(cutoff, [this] { return stopping_.load(); });
    if (!census) {
      if (!stopping_) log::warn("old files stay in the cache for now: {}", census.error().message);
      continue;
    }
    Project& project = projects.emplace_back(Project{store, {census->bundles.begin(), census->bundles.end()}});
    for (const bundle::StoredBundle& kept : project.bundles) project.size += kept.size;
    total += project.size;
  }
  size_bytes_ = total.value;
  return projects;
}

void UploadCache::expire() {
  sweep(os::trusted_now() - kRetention);
  may_shrink_ = true;
}

void UploadCache::make_room(Bytes wanted) {
  const Result<os::DiskSize> disk = os::disk_size(folder_);
  if (!disk || disk->total == Bytes()) return;
  const Bytes cap = disk->total / kPartsOfDisk;
  // The cache also gives way when the disk is nearly full, whatever has filled it.
  const Bytes shortfall = wanted + std::max(bundle::kDiskReserve, disk->total / 50) - disk->free;
  if (std::max(Bytes{size_bytes_} + wanted - cap, shortfall) <= Bytes() || !may_shrink_) return;

  std::vector<Project> projects = sweep(Time());
  const bool is_new = os::now() < started_at_ + kMaxStartDuration;
  for (Project& project : projects) {
    const std::vector<bundle::Pin> pins = pins_.of(project.store.name());
    std::erase_if(project.bundles, [&](const bundle::StoredBundle& kept) {
      const bool may_be_needed = is_new && kept.used_at > started_at_ - kMaxStartDuration &&
                                 kept.used_at < std::chrono::floor<std::chrono::seconds>(started_at_);
      return may_be_needed || std::ranges::count(pins, kept.hash, &bundle::Pin::bundle) > 0;
    });
  }
  // Eviction goes some way below the cap, so that the cache need not be counted again for each job.
  Bytes excess = std::max(Bytes{size_bytes_} + wanted - (cap - cap / 10), shortfall);
  while (excess > Bytes()) {
    const auto largest = std::ranges::max_element(
        projects, {}, [](const Project& project) { return std::pair(!project.bundles.empty(), project.size); });
    if (largest == projects.end() || largest->bundles.empty()) break;
    const bundle::StoredBundle& oldest = largest->bundles.front();
    largest->victims.push_back(oldest.hash);
    largest->size -= oldest.size;
    size_bytes_ -= oldest.size.value;
    excess -= oldest.size;
    largest->bundles.pop_front();
  }
  may_shrink_ = excess <= Bytes();
  for (const Project& project : projects) {
    if (const Result<Bytes> removed = project.store.remove(project.victims, pins_); !removed)
      log::warn("files stay in the cache for now: {}", removed.error().message);
  }
}

}  // namespace inspan::agent
