#include "agent/cgroups/network.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/if_ether.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>

#include <algorithm>
#include <array>
#include <cstddef>

#include <bpf/bpf.h>

#include "agent/cgroups/files.h"
#include "agent/cgroups/mounts.h"
#include "os/file.h"

namespace inspan::cgroups {
namespace {

// Every address is taken as IPv6, with IPv4 mapped into it, in four words of network byte order. A program's head puts
// them in four registers, and its tail judges them.
constexpr int kWords = 4;
constexpr int kFirstWord = BPF_REG_6;
constexpr int kLastWord = kFirstWord + kWords - 1;

using Code = std::vector<bpf_insn>;

struct Match {
  std::array<std::uint32_t, kWords> words{};
  int bits = 0;
  bool allowed = false;
};

Result<Match> match_of(const AddressRule& rule) {
  const bool is_v4 = rule.address.find(':') == std::string::npos;
  Match match{.bits = rule.prefix ? *rule.prefix + (is_v4 ? 96 : 0) : 128, .allowed = rule.allowed};
  if (::inet_pton(AF_INET6, ((is_v4 ? "::ffff:" : "") + rule.address).c_str(), match.words.data()) != 1) {
    return fail(ErrorKind::invalid, "{} is not an IP address", rule.address);
  }
  return match;
}

bpf_insn instruction(int code, int destination, int source, std::ptrdiff_t offset, std::uint32_t value) {
  return {.code = static_cast<std::uint8_t>(code),
          .dst_reg = static_cast<std::uint8_t>(destination),
          .src_reg = static_cast<std::uint8_t>(source),
          .off = static_cast<std::int16_t>(offset),
          .imm = static_cast<std::int32_t>(value)};
}

bpf_insn set(int destination, std::uint32_t value) {
  return instruction(BPF_ALU | BPF_MOV | BPF_K, destination, 0, 0, value);
}

bpf_insn copy(int destination, int source) {
  return instruction(BPF_ALU64 | BPF_MOV | BPF_X, destination, source, 0, 0);
}

bpf_insn load(int destination, int base, std::ptrdiff_t offset) {
  return instruction(BPF_LDX | BPF_MEM | BPF_W, destination, base, offset, 0);
}

bpf_insn skip_unless_equal(int tested, std::uint32_t value, std::ptrdiff_t count) {
  return instruction(BPF_JMP32 | BPF_JNE | BPF_K, tested, 0, count, value);
}

Code operator+(Code first, const Code& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Code answer(bool allowed) {
  return {set(BPF_REG_0, allowed ? 1 : 0), instruction(BPF_JMP | BPF_EXIT, 0, 0, 0, 0)};
}

Code take_v4(int base, std::ptrdiff_t offset) {
  return {set(kFirstWord, 0), set(kFirstWord + 1, 0), set(kFirstWord + 2, htonl(0xffff)),
          load(kLastWord, base, offset)};
}

Code take_v6(int base, std::ptrdiff_t offset) {
  Code code;
  for (int word = 0; word < kWords; ++word) code.push_back(load(kFirstWord + word, base, offset + 4L * word));
  return code;
}

// The packet starts at its IP header.
Code take_destination() {
  constexpr int kOnStack = -16;
  constexpr int kAdd = BPF_ALU64 | BPF_ADD;
  const auto fetch = [](std::uint32_t offset, std::uint32_t size) {
    return Code{set(BPF_REG_2, offset), copy(BPF_REG_3, BPF_REG_10),
                instruction(kAdd | BPF_K, BPF_REG_3, 0, 0, kOnStack), set(BPF_REG_4, size),
                instruction(BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_skb_load_bytes)};
  };
  const Code v6 = fetch(offsetof(ip6_hdr, ip6_dst), sizeof(in6_addr)) + take_v6(BPF_REG_10, kOnStack);
  const Code v4 = fetch(offsetof(iphdr, daddr), sizeof(in_addr)) + take_v4(BPF_REG_10, kOnStack) +
                  Code{instruction(BPF_JMP | BPF_JA, 0, 0, std::ssize(v6), 0)};
  return Code{load(BPF_REG_2, BPF_REG_1, offsetof(__sk_buff, protocol)),
              skip_unless_equal(BPF_REG_2, htons(ETH_P_IP), std::ssize(v4))} +
         v4 + v6;
}

Code judge(const std::vector<Match>& matches) {
  Code code;
  for (const Match& match : matches) {
    // Built backwards, since each test skips all that follows it.
    Code rule = answer(match.allowed);
    for (int word = 0; word < kWords && word * 32 < match.bits; ++word) {
      const std::uint32_t mask = htonl(~0U << std::max(0, (word + 1) * 32 - match.bits));
      rule = Code{copy(BPF_REG_2, kFirstWord + word), instruction(BPF_ALU | BPF_AND | BPF_K, BPF_REG_2, 0, 0, mask),
                  skip_unless_equal(BPF_REG_2, match.words.at(word) & mask, std::ssize(rule))} +
             rule;
    }
    code = std::move(code) + rule;
  }
  return code + answer(true);
}

Result<> attach(const os::Fd& cgroup, bpf_prog_type type, bpf_attach_type hook, const Code& code) {
  bpf_prog_load_opts options{};
  options.sz = sizeof options;
  options.expected_attach_type = hook;
  const os::Fd program(bpf_prog_load(type, nullptr, "", code.data(), code.size(), &options));
  if (!program) return os::system_failure("load", "the BPF program that keeps the job from blocked addresses");
  if (bpf_prog_attach(program.get(), cgroup.get(), hook, BPF_F_ALLOW_MULTI) != 0) {
    return os::system_failure("attach", "the BPF program that keeps the job from blocked addresses");
  }
  return {};
}

}  // namespace

Result<Group> group_of(pid_t pid) {
  INSPAN_TRY(memberships, os::read_file(fmt::format("/proc/{}/cgroup", pid)));
  return locate(read_setting("/proc/self", "mountinfo"), memberships);
}

Result<> filter_addresses(const Group& group, const std::vector<AddressRule>& rules) {
  if (rules.empty()) return {};
  const std::string& folder = group.unified.empty() ? group.hybrid : group.unified;
  if (folder.empty()) {
    return fail(ErrorKind::unfit,
                "the node cannot keep the job from nodes.blocked_addresses, which takes root and a mounted cgroup v2");
  }
  std::vector<Match> matches;
  for (const AddressRule& rule : rules) {
    INSPAN_TRY(match, match_of(rule));
    matches.push_back(match);
  }
  const Code tail = judge(matches);
  INSPAN_TRY(cgroup, os::open_file(folder, O_RDONLY | O_DIRECTORY));
  INSPAN_CHECK(attach(cgroup, BPF_PROG_TYPE_CGROUP_SKB, BPF_CGROUP_INET_EGRESS, take_destination() + tail));
  // With its packets dropped and no more, a connection would take minutes to give up.
  INSPAN_CHECK(attach(cgroup, BPF_PROG_TYPE_CGROUP_SOCK_ADDR, BPF_CGROUP_INET4_CONNECT,
                      take_v4(BPF_REG_1, offsetof(bpf_sock_addr, user_ip4)) + tail));
  return attach(cgroup, BPF_PROG_TYPE_CGROUP_SOCK_ADDR, BPF_CGROUP_INET6_CONNECT,
                take_v6(BPF_REG_1, offsetof(bpf_sock_addr, user_ip6)) + tail);
}

Result<> block_addresses(const Group& group, const std::vector<std::string>& addresses) {
  std::vector<AddressRule> rules;
  rules.reserve(addresses.size());
  for (const std::string& address : addresses) rules.push_back({address});
  return filter_addresses(group, rules);
}

}  // namespace inspan::cgroups
