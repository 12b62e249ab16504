#include "agent/cgroups/devices.h"

#include <fcntl.h>

#include <algorithm>
#include <cstddef>
#include <set>

#include <bpf/bpf.h>

#include "agent/cgroups/files.h"
#include "base/os/file.h"

namespace inspan::cgroups {
namespace {

constexpr int kNvidiaMajor = 195;
constexpr int kFirstControlMinor = 254;  // The minors from here on are nvidia-modeset and nvidiactl.

// Returns the eBPF device filter for cgroup v2. The kernel runs it at each open() and mknod() of a device; a result of
// 1 allows the call and 0 refuses it.
std::vector<bpf_insn> gpu_filter(const Limits& limits) {
  constexpr std::uint8_t kAllowIfEqual = BPF_JMP | BPF_JEQ | BPF_K;
  constexpr std::uint8_t kAllowUnlessEqual = BPF_JMP | BPF_JNE | BPF_K;
  constexpr std::uint8_t kAllowFrom = BPF_JMP | BPF_JGE | BPF_K;
  std::vector<bpf_insn> program;
  std::vector<std::size_t> jumps;
  const auto load = [&](std::int16_t field) {
    program.push_back({.code = BPF_LDX | BPF_MEM | BPF_W, .dst_reg = BPF_REG_2, .src_reg = BPF_REG_1, .off = field});
  };
  const auto test = [&](std::uint8_t jump, int value) {
    jumps.push_back(program.size());
    program.push_back({.code = jump, .dst_reg = BPF_REG_2, .imm = value});
  };
  const auto skip_unless = [&](int value, std::int16_t count) {
    program.push_back({.code = BPF_JMP | BPF_JNE | BPF_K, .dst_reg = BPF_REG_2, .off = count, .imm = value});
  };
  const auto return_verdict = [&](int verdict) {
    program.push_back({.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0, .imm = verdict});
    program.push_back({.code = BPF_JMP | BPF_EXIT});
  };
  const auto return_verdict_for = [&](const DeviceFile& file, int verdict) {
    load(offsetof(bpf_cgroup_dev_ctx, major));
    skip_unless(file.major, 4);
    load(offsetof(bpf_cgroup_dev_ctx, minor));
    skip_unless(file.minor, 2);
    return_verdict(verdict);
  };

  load(offsetof(bpf_cgroup_dev_ctx, access_type));
  // The kind of device is in the low half.
  program.push_back({.code = BPF_ALU | BPF_AND | BPF_K, .dst_reg = BPF_REG_2, .imm = 0xffff});
  test(kAllowUnlessEqual, BPF_DEVCG_DEV_CHAR);
  for (const DeviceFile& file : limits.granted_files) return_verdict_for(file, 1);
  for (const DeviceFile& file : limits.other_files) return_verdict_for(file, 0);
  for (const DeviceRange& range : limits.other_ranges) {
    load(offsetof(bpf_cgroup_dev_ctx, major));
    skip_unless(range.major, 2);
    return_verdict(0);
  }
  load(offsetof(bpf_cgroup_dev_ctx, major));
  test(kAllowUnlessEqual, kNvidiaMajor);
  load(offsetof(bpf_cgroup_dev_ctx, minor));
  test(kAllowFrom, kFirstControlMinor);
  for (const int minor : limits.granted_gpu_minors) test(kAllowIfEqual, minor);
  return_verdict(0);
  for (const std::size_t jump : jumps) program[jump].off = static_cast<std::int16_t>(program.size() - jump - 1);
  return_verdict(1);
  return program;
}

// The program lives as long as the cgroup. BPF_F_ALLOW_MULTI lets a container engine add its own program below, and all
// the programs must then allow a call.
Result<> attach_filter(const std::string& folder, const Limits& limits) {
  const std::vector<bpf_insn> code = gpu_filter(limits);
  const os::Fd program(bpf_prog_load(BPF_PROG_TYPE_CGROUP_DEVICE, nullptr, "", code.data(), code.size(), nullptr));
  if (program.get() < 0) return os::system_failure("load", "a BPF device program");
  INSPAN_TRY(cgroup, os::open_file(folder, O_RDONLY | O_DIRECTORY));
  if (bpf_prog_attach(program.get(), cgroup.get(), BPF_CGROUP_DEVICE, BPF_F_ALLOW_MULTI) != 0) {
    return os::system_failure("attach a BPF device program to", folder);
  }
  return {};
}

// Denies the other GPUs on cgroup v1, which cannot deny a major and then allow some of its minors, so each GPU is
// named. /dev is searched too, because it also has the GPUs that the driver failed to report.
Result<> deny_others(const std::string& folder, const Limits& limits) {
  constexpr std::string_view kPrefix = "nvidia";
  std::set<std::int64_t> denied(limits.other_gpu_minors.begin(), limits.other_gpu_minors.end());
  for (const std::string& name : os::list_folder("/dev").value_or(std::vector<std::string>())) {
    if (!name.starts_with(kPrefix)) continue;
    const auto minor = leading_number(std::string_view(name).substr(kPrefix.size()));
    if (minor >= 0 && minor < kFirstControlMinor) denied.insert(*minor);
  }
  for (const int minor : limits.granted_gpu_minors) denied.erase(minor);
  // mknod is not denied. It gives no access, and runc allows it for every device, so a job's own Docker could otherwise
  // start nothing.
  const auto deny = [&](int major, std::int64_t minor) {
    return write_setting(folder, "devices.deny", fmt::format("c {}:{} rw", major, minor));
  };
  for (const std::int64_t minor : denied) INSPAN_CHECK(deny(kNvidiaMajor, minor));
  for (const DeviceFile& file : limits.other_files) INSPAN_CHECK(deny(file.major, file.minor));
  for (const DeviceRange& range : limits.other_ranges) {
    for (int minor = 0; minor < range.count; ++minor) {
      const auto is_this = [&](const DeviceFile& file) { return file.major == range.major && file.minor == minor; };
      if (std::ranges::none_of(limits.granted_files, is_this)) INSPAN_CHECK(deny(range.major, minor));
    }
  }
  return {};
}

}  // namespace

Result<> restrict_gpus(const Group& group, const Limits& limits) {
  if (!group.unified.empty()) return attach_filter(group.unified, limits);
  if (!group.devices.empty()) return deny_others(group.devices, limits);
  return {};
}

bool gpus_allowed_by_wildcard(const Group& group) {
  const std::string rules = read_setting(group.devices, "devices.list");
  for (const std::string_view rule : split(rules, "\n")) {
    const auto words = split(rule, " :");  // The words are the type, major, minor and access.
    if (words.size() != 4 || words[0] != "c" || words[3] == "m") continue;
    if (words[1] == "*" || (leading_number(words[1]) == kNvidiaMajor && words[2] == "*")) return true;
  }
  return false;
}

}  // namespace inspan::cgroups
