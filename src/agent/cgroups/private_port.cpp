// A packet does not say which cgroup has sent it. So one eBPF program records the initial sequence number of each
// connection that the group opens to the port, and another lets a SYN in only if its number is on record. The kernel
// makes those numbers unguessable, and they pass unchanged through the bridges and NAT of a container engine inside the
// job.
#include "agent/cgroups/private_port.h"

#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>

#include "agent/cgroups/bpf.h"

namespace inspan::cgroups {
namespace {

using namespace bpf;

// A number is needed only while its SYN crosses the machine, so the map is an LRU cache of this size.
constexpr std::uint32_t kMaxRecordedNumbers = 4096;

constexpr int kPacket = BPF_REG_6;
constexpr int kProtocol = BPF_REG_7;
constexpr int kStack = BPF_REG_10;

// These are the places on the stack of the first bytes of each header.
constexpr int kIpHeader = -16;
constexpr int kTcpHeader = -32;
constexpr std::uint32_t kHeaderBytes = 16;
constexpr int kSequenceNumber = kTcpHeader + static_cast<int>(offsetof(tcphdr, th_seq));

Code return_verdict_if(int comparison, int tested, std::uint32_t value, bool allowed) {
  const Code end = return_verdict(allowed);
  return Code{instruction(BPF_JMP32 | comparison | BPF_K, tested, 0, 1, value), skip(std::ssize(end))} + end;
}

Code load_header(int destination, int header, std::size_t field, int size) {
  return {load(destination, kStack, header + static_cast<std::ptrdiff_t>(field), size)};
}

// Leaves the transport protocol in kProtocol, and the first bytes of its header on the stack.
Code read_headers() {
  const Code v6 =
      load_header(kProtocol, kIpHeader, offsetof(ip6_hdr, ip6_nxt), BPF_B) + Code{set(BPF_REG_2, sizeof(ip6_hdr))};
  // The low half of an IPv4 header's first byte is its length in words.
  const Code v4 = load_header(kProtocol, kIpHeader, offsetof(iphdr, protocol), BPF_B) +
                  load_header(BPF_REG_2, kIpHeader, 0, BPF_B) +
                  Code{instruction(BPF_ALU | BPF_AND | BPF_K, BPF_REG_2, 0, 0, 0xf),
                       instruction(BPF_ALU | BPF_MUL | BPF_K, BPF_REG_2, 0, 0, 4), skip(std::ssize(v6))};
  return Code{copy(BPF_REG_1, kPacket), set(BPF_REG_2, 0)} + read_packet(kIpHeader, kHeaderBytes) +
         Code{load(BPF_REG_2, kPacket, offsetof(__sk_buff, protocol)),
              skip_unless_equal(BPF_REG_2, htons(ETH_P_IP), std::ssize(v4))} +
         v4 + v6 + Code{copy(BPF_REG_1, kPacket)} + read_packet(kTcpHeader, kHeaderBytes);
}

// Lets every segment pass but the first of a connection, which has SYN without ACK.
Code pass_unless_syn() {
  return load_header(BPF_REG_2, kTcpHeader, offsetof(tcphdr, th_flags), BPF_B) +
         Code{instruction(BPF_ALU | BPF_AND | BPF_K, BPF_REG_2, 0, 0, TH_SYN | TH_ACK)} +
         return_verdict_if(BPF_JNE, BPF_REG_2, TH_SYN, true);
}

// Sets the first two arguments of a helper: the map, and the sequence number as the key.
Code map_and_key(const os::Fd& numbers) {
  // NOLINTNEXTLINE(misc-redundant-expression): two of the opcode's parts are 0.
  return Code{instruction(BPF_LD | BPF_DW | BPF_IMM, BPF_REG_1, BPF_PSEUDO_MAP_FD, 0, numbers.get()), bpf_insn{}} +
         stack_address(BPF_REG_2, kSequenceNumber);
}

Code record_own_connections(const os::Fd& numbers, std::uint16_t port) {
  return Code{copy(kPacket, BPF_REG_1)} + read_headers() + return_verdict_if(BPF_JNE, kProtocol, IPPROTO_TCP, true) +
         load_header(BPF_REG_2, kTcpHeader, offsetof(tcphdr, th_dport), BPF_H) +
         return_verdict_if(BPF_JNE, BPF_REG_2, htons(port), true) + pass_unless_syn() + map_and_key(numbers) +
         Code{copy(BPF_REG_3, BPF_REG_2), set(BPF_REG_4, BPF_ANY), call(BPF_FUNC_map_update_elem)} +
         return_verdict(true);
}

// A packet with an IPv6 extension header is dropped, since it could hide a SYN.
Code admit_own_connections(const os::Fd& numbers, std::uint16_t port) {
  const Code refusal = return_verdict(false);
  return Code{copy(kPacket, BPF_REG_1), load(BPF_REG_2, kPacket, offsetof(__sk_buff, local_port))} +
         return_verdict_if(BPF_JNE, BPF_REG_2, port, true) + read_headers() +
         return_verdict_if(BPF_JEQ, kProtocol, IPPROTO_UDP, true) +
         return_verdict_if(BPF_JNE, kProtocol, IPPROTO_TCP, false) + pass_unless_syn() + map_and_key(numbers) +
         Code{call(BPF_FUNC_map_lookup_elem),
              instruction(BPF_JMP | BPF_JNE | BPF_K, BPF_REG_0, 0, std::ssize(refusal), 0)} +
         refusal + return_verdict(true);
}

}  // namespace

Result<> make_port_private(const Group& group, int port) {
  if (group.v2_folder().empty()) return fail(ErrorKind::unfit, "that takes an agent that is root, and cgroup v2");
  INSPAN_TRY(cgroup, open_cgroup(group));
  const os::Fd numbers(
      bpf_map_create(BPF_MAP_TYPE_LRU_HASH, nullptr, sizeof(tcp_seq), sizeof(tcp_seq), kMaxRecordedNumbers, nullptr));
  if (!numbers) return os::system_failure("make", "a BPF map");
  const auto number = static_cast<std::uint16_t>(port);
  INSPAN_CHECK(
      attach(cgroup, BPF_PROG_TYPE_CGROUP_SKB, BPF_CGROUP_INET_EGRESS, record_own_connections(numbers, number)));
  return attach(cgroup, BPF_PROG_TYPE_CGROUP_SKB, BPF_CGROUP_INET_INGRESS, admit_own_connections(numbers, number));
}

}  // namespace inspan::cgroups
