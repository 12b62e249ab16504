#include "agent/cgroups/network.h"

#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>

#include <algorithm>
#include <array>
#include <cstddef>

#include "agent/cgroups/bpf.h"
#include "agent/cgroups/files.h"
#include "agent/cgroups/mounts.h"
#include "base/os/file.h"

namespace inspan::cgroups {
namespace {

using namespace bpf;

// Every address is taken as IPv6, with IPv4 mapped into it, in four words of network byte order. A program's head loads
// the words into four registers, and its tail matches them against the rules.
constexpr int kWords = 4;
constexpr int kFirstWord = BPF_REG_6;
constexpr int kLastWord = kFirstWord + kWords - 1;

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

Code load_ipv4(int base, std::ptrdiff_t offset) {
  return {set(kFirstWord, 0), set(kFirstWord + 1, 0), set(kFirstWord + 2, htonl(0xffff)),
          load(kLastWord, base, offset)};
}

Code load_ipv6(int base, std::ptrdiff_t offset) {
  Code code;
  for (int word = 0; word < kWords; ++word) code.push_back(load(kFirstWord + word, base, offset + 4L * word));
  return code;
}

// Returns code that loads a packet's destination address. The packet starts at its IP header.
Code load_destination() {
  constexpr int kOnStack = -16;
  const Code v6 = Code{set(BPF_REG_2, offsetof(ip6_hdr, ip6_dst))} + read_packet(kOnStack, sizeof(in6_addr)) +
                  load_ipv6(BPF_REG_10, kOnStack);
  const Code v4 = Code{set(BPF_REG_2, offsetof(iphdr, daddr))} + read_packet(kOnStack, sizeof(in_addr)) +
                  load_ipv4(BPF_REG_10, kOnStack) + Code{skip(std::ssize(v6))};
  return Code{load(BPF_REG_2, BPF_REG_1, offsetof(__sk_buff, protocol)),
              skip_unless_equal(BPF_REG_2, htons(ETH_P_IP), std::ssize(v4))} +
         v4 + v6;
}

Code match_rules(const std::vector<Match>& matches) {
  Code code;
  for (const Match& match : matches) {
    // The rule is built backwards, since each test skips all that follows it.
    Code rule = return_verdict(match.allowed);
    for (int word = 0; word < kWords && word * 32 < match.bits; ++word) {
      const std::uint32_t mask = htonl(~0U << std::max(0, (word + 1) * 32 - match.bits));
      rule = Code{copy(BPF_REG_2, kFirstWord + word), instruction(BPF_ALU | BPF_AND | BPF_K, BPF_REG_2, 0, 0, mask),
                  skip_unless_equal(BPF_REG_2, match.words.at(word) & mask, std::ssize(rule))} +
             rule;
    }
    code = std::move(code) + rule;
  }
  return code + return_verdict(true);
}

}  // namespace

Result<Group> group_of(pid_t pid) {
  INSPAN_TRY(memberships, os::read_file(fmt::format("/proc/{}/cgroup", pid)));
  return locate(read_setting("/proc/self", "mountinfo"), memberships);
}

Result<> filter_addresses(const Group& group, const std::vector<AddressRule>& rules) {
  if (rules.empty()) return {};
  if (group.v2_folder().empty()) {
    return fail(ErrorKind::unfit,
                "the node cannot keep the job from nodes.blocked_addresses, which takes root and a mounted cgroup v2");
  }
  std::vector<Match> matches;
  for (const AddressRule& rule : rules) {
    INSPAN_TRY(match, match_of(rule));
    matches.push_back(match);
  }
  const Code tail = match_rules(matches);
  INSPAN_TRY(cgroup, open_cgroup(group));
  INSPAN_CHECK(attach(cgroup, BPF_PROG_TYPE_CGROUP_SKB, BPF_CGROUP_INET_EGRESS, load_destination() + tail));
  // If only its packets were dropped, a connection would take minutes to give up, so connect() is filtered too.
  INSPAN_CHECK(attach(cgroup, BPF_PROG_TYPE_CGROUP_SOCK_ADDR, BPF_CGROUP_INET4_CONNECT,
                      load_ipv4(BPF_REG_1, offsetof(bpf_sock_addr, user_ip4)) + tail));
  return attach(cgroup, BPF_PROG_TYPE_CGROUP_SOCK_ADDR, BPF_CGROUP_INET6_CONNECT,
                load_ipv6(BPF_REG_1, offsetof(bpf_sock_addr, user_ip6)) + tail);
}

Result<> block_addresses(const Group& group, const std::vector<std::string>& addresses) {
  std::vector<AddressRule> rules;
  rules.reserve(addresses.size());
  for (const std::string& address : addresses) rules.push_back({address});
  return filter_addresses(group, rules);
}

}  // namespace inspan::cgroups
