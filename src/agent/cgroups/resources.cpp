#include "agent/cgroups/resources.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "agent/cgroups/files.h"
#include "base/os/file.h"

namespace inspan::cgroups {
namespace {

// This is the kernel's default period, which inspan leaves alone.
constexpr std::int64_t kPeriodMicroseconds = 100'000;
constexpr std::int64_t kMinQuotaMicroseconds = 1'000;
constexpr std::int64_t kUnlimitedV1 = -1;

// Only the ratios between jobs matter. v2's weights end at 10,000, so these scales keep the ratios true from 0.05 to
// 500 cores.
constexpr std::int64_t kWeightPerCore = 20;
constexpr std::int64_t kSharesPerCore = 500;

std::int64_t quota_microseconds(Millicores limit) {
  return std::max(limit.value * kPeriodMicroseconds / kCore.value, kMinQuotaMicroseconds);
}

template <class T>
std::optional<T> tighter(std::optional<T> a, std::optional<T> b) {
  if (a && b) return std::min(*a, *b);
  return a ? a : b;
}

std::optional<Millicores> cores_of(std::optional<std::int64_t> quota, std::optional<std::int64_t> period) {
  if (quota > 0 && period > 0) return kCore * *quota / *period;
  return std::nullopt;
}

std::optional<Millicores> quota_v1(const std::string& folder) {
  return cores_of(read_number(folder, "cpu.cfs_quota_us"), read_number(folder, "cpu.cfs_period_us"));
}

std::optional<Millicores> quota_v2(const std::string& folder) {
  const std::string setting = read_setting(folder, "cpu.max");
  const auto words = split(setting);
  return words.size() == 2 ? cores_of(leading_number(words[0]), leading_number(words[1])) : std::nullopt;
}

// Sets a v1 CPU quota, lowered to the ancestors' ceiling, since v1 refuses a quota above an ancestor's.
Result<> set_quota_v1(const std::string& folder, Millicores limit) {
  const Millicores allowed = *tighter({limit}, cpu_ceiling({.cpu = os::parent_of(folder)}));
  Result<> written = write_setting(folder, "cpu.cfs_quota_us", quota_microseconds(allowed));
  // EINVAL means that a tighter ancestor is above the top of the visible mount. That ancestor limits the group by
  // itself.
  if (!written && errno == EINVAL) return {};
  return written;
}

// Sets the hard memory limit, and keeps the group from swapping. A kernel without swap accounting lacks the files for
// swap.
Result<> cap_memory(const Group& group, Bytes limit) {
  if (!group.unified.empty()) {
    INSPAN_CHECK(write_setting(group.unified, "memory.max", limit.value));
    const Result<> swap = write_setting(group.unified, "memory.swap.max", 0);
    return swap || errno == ENOENT ? Result<>() : swap;
  }
  INSPAN_CHECK(write_setting(group.memory, "memory.limit_in_bytes", limit.value));
  const Result<> swap = write_setting(group.memory, "memory.memsw.limit_in_bytes", limit.value);
  return swap || errno != ENOENT ? swap : write_setting(group.memory, "memory.swappiness", 0);
}

Bytes shared_memory_in(const std::string& folder, bool is_unified) {
  return {keyed_number(read_setting(folder, "memory.stat"), is_unified ? "shmem" : "total_shmem").value_or(0)};
}

// Returns the shared memory of the node's group that belongs to none of its jobs, in whole megabytes.
Bytes leftovers_of(const Group& node) {
  Bytes left = shared_memory(node);
  if (left < kMegabyte) return {};
  const bool is_unified = !node.unified.empty();
  const std::string& top = is_unified ? node.unified : node.memory;
  for (const std::string& folder : subtree(top)) {
    if (os::parent_of(folder) == top) left -= shared_memory_in(folder, is_unified);
  }
  return kMegabyte * (std::max(left, Bytes{}).value / kMegabyte.value);
}

}  // namespace

Bytes shared_memory(const Group& group) {
  return shared_memory_in(group.unified.empty() ? group.memory : group.unified, !group.unified.empty());
}

std::optional<Millicores> cpu_ceiling(const Group& group) {
  std::optional<Millicores> ceiling;
  for (const std::string& folder : self_and_ancestors(group.unified)) ceiling = tighter(ceiling, quota_v2(folder));
  for (const std::string& folder : self_and_ancestors(group.cpu)) ceiling = tighter(ceiling, quota_v1(folder));
  return ceiling;
}

std::optional<Bytes> memory_ceiling(const Group& group) {
  auto ceiling = keyed_number(read_setting(group.memory, "memory.stat"), "hierarchical_memory_limit");
  ceiling = tighter(ceiling, read_number(group.memory, "memory.limit_in_bytes"));
  for (const std::string& folder : self_and_ancestors(group.unified))
    ceiling = tighter(ceiling, read_number(folder, "memory.max"));
  return ceiling ? std::optional(Bytes{*ceiling}) : std::nullopt;
}

Result<> limit_job_cpu(const Group& group, Millicores reserved, std::optional<Millicores> limit) {
  if (!group.unified.empty()) {
    const auto weight = std::clamp<std::int64_t>(reserved.value * kWeightPerCore / kCore.value, 1, 10'000);
    INSPAN_CHECK(write_setting(group.unified, "cpu.weight", weight));
    if (limit) return write_setting(group.unified, "cpu.max", quota_microseconds(*limit));
  } else if (!group.cpu.empty()) {
    const auto shares = std::clamp<std::int64_t>(reserved.value * kSharesPerCore / kCore.value, 2, 262'144);
    INSPAN_CHECK(write_setting(group.cpu, "cpu.shares", shares));
    if (limit) return set_quota_v1(group.cpu, *limit);
  }
  return {};
}

Result<> limit_job_memory(const Group& group, Bytes reserved, std::optional<Bytes> limit) {
  if (!group.unified.empty()) {
    INSPAN_CHECK(write_setting(group.unified, "memory.low", reserved.value));
    INSPAN_CHECK(write_setting(group.unified, "memory.oom.group", 1));
  } else if (!group.memory.empty()) {
    // Real-time kernels have no soft limit, and the hard limit is worth having without it.
    Result<> soft = write_setting(group.memory, "memory.soft_limit_in_bytes", reserved.value);
    if (!soft && errno != EOPNOTSUPP && errno != ENOENT) return soft;
  } else {
    return {};
  }
  return limit ? cap_memory(group, *limit) : Result<>();
}

Result<> limit_node_cpu(const Group& group, std::optional<Millicores> limit) {
  if (!group.unified.empty()) {
    return write_setting(group.unified, "cpu.max", limit ? std::to_string(quota_microseconds(*limit)) : "max");
  }
  if (group.cpu.empty()) return {};
  if (!limit) return write_setting(group.cpu, "cpu.cfs_quota_us", kUnlimitedV1);
  // v1 also refuses a quota below a descendant's, so the quotas of jobs from before a restart are lowered first.
  for (const std::string& folder : subtree(group.cpu)) {
    if (folder == group.cpu || quota_v1(folder) > limit) INSPAN_CHECK(set_quota_v1(folder, *limit));
  }
  return {};
}

void allow_for_leftovers(const Group& job, Bytes offered) {
  if (job.unified.empty() && job.memory.empty()) return;
  const Group node =
      job.unified.empty() ? Group{.memory = os::parent_of(job.memory)} : Group{.unified = os::parent_of(job.unified)};
  const std::optional<std::int64_t> limit =
      job.unified.empty() ? read_number(node.memory, "memory.limit_in_bytes") : read_number(node.unified, "memory.max");
  // The kernel rounds a limit down to whole pages.
  if (limit && std::abs(*limit - (offered + leftovers_of(node)).value) >= kMegabyte.value)
    std::ignore = limit_node_memory(node, offered);
}

Result<> limit_node_memory(const Group& group, Bytes offered) {
  if (group.unified.empty() && group.memory.empty()) return {};
  const Bytes limit = offered + leftovers_of(group);
  // A restart that offers less than running jobs hold must not kill them, so the old limit stays.
  if (usage(group).working_set > limit) return {};
  if (!group.memory.empty()) {
    // Before Linux 5.11 a child's memory counts towards its parent's only on request.
    if (read_number(group.memory, "memory.use_hierarchy") == 0) {
      INSPAN_CHECK(write_setting(group.memory, "memory.use_hierarchy", 1));
    }
    // The memory limit may never be above the limit on memory and swap together, so that one is raised first.
    if (const auto old = read_number(group.memory, "memory.memsw.limit_in_bytes"); old && *old < limit.value) {
      INSPAN_CHECK(write_setting(group.memory, "memory.memsw.limit_in_bytes", limit.value));
    }
  }
  return cap_memory(group, limit);
}

}  // namespace inspan::cgroups
