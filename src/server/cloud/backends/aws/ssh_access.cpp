#include "server/cloud/backends/aws/ssh_access.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <utility>

#include "base/fetch/fetch.h"
#include "base/os/file.h"
#include "base/os/network.h"
#include "server/cloud/backends/boot.h"

namespace inspan::backends::aws {
namespace {

using namespace std::chrono_literals;

constexpr int kSshPort = 22;
constexpr const char* kAuthorize = "AuthorizeSecurityGroupIngress";
constexpr const char* kRevoke = "RevokeSecurityGroupIngress";
constexpr Duration kRetryAfter = 5s;
constexpr Duration kTrustedFor = 1min;

std::optional<in_addr> parse_ipv4(const std::string& text) {
  in_addr address{};
  return ::inet_pton(AF_INET, text.c_str(), &address) == 1 ? std::optional(address) : std::nullopt;
}

// Returns whether an IPv4 address is outside the private (RFC 1918), carrier-grade NAT, loopback and link-local ranges.
bool is_public(const std::string& text) {
  constexpr std::array<std::pair<std::uint32_t, int>, 6> kPrivate{
      {{0x0A000000, 8}, {0xAC100000, 12}, {0xC0A80000, 16}, {0x64400000, 10}, {0x7F000000, 8}, {0xA9FE0000, 16}}};
  const std::optional<in_addr> address = parse_ipv4(text);
  return address && std::ranges::none_of(kPrivate, [&](const auto& range) {
           return (ntohl(address->s_addr) ^ range.first) >> (32 - range.second) == 0;
         });
}

// Returns the local address that packets to `destination` come from. Connecting a datagram socket only looks up the
// route, and sends nothing.
std::optional<std::string> source_address_for(const std::string& destination) {
  const std::optional<in_addr> parsed = parse_ipv4(destination);
  const os::Fd probe(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (!parsed || !probe) return std::nullopt;
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_port = htons(kSshPort);
  address.sin_addr = *parsed;
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (::connect(probe.get(), generic, size) != 0 || ::getsockname(probe.get(), generic, &size) != 0)
    return std::nullopt;
  std::array<char, INET_ADDRSTRLEN> text{};
  return ::inet_ntop(AF_INET, &address.sin_addr, text.data(), text.size());
}

}  // namespace

Ec2Result<Xml> SshAccess::change_rule(const char* action, const std::string& region, const std::string& group, int port,
                                      const std::string& network) {
  return ignore_duplicate(ec2_.call(region, action,
                                    {{"GroupId", group},
                                     {"IpPermissions.1.IpProtocol", "tcp"},
                                     {"IpPermissions.1.FromPort", std::to_string(port)},
                                     {"IpPermissions.1.ToPort", std::to_string(port)},
                                     {"IpPermissions.1.IpRanges.1.CidrIp", network}}));
}

Ec2Result<BackendAnswer> SshAccess::prepare(const std::string& region, const std::string& group) {
  const std::scoped_lock lock(mutex_);
  if (prepared_.contains(group) && os::Steady::now() < prepared_.at(group) + 1h) return BackendAnswer();
  const std::vector<std::string> own = os::own_addresses();
  if (settings_.ssh_from || (!own.empty() && parse_ipv4(own.front()))) {
    INSPAN_TRY_EC2(opened, change_rule(kAuthorize, region, group, kSshPort,
                                       settings_.ssh_from ? *settings_.ssh_from : own.front() + "/32"));
  }
  prepared_[group] = os::Steady::now();
  return BackendAnswer();
}

// Only the kinds of rule that this class makes are revoked. A rule for a wider network is an administrator's own.
Ec2Result<BackendAnswer> SshAccess::allow_only(const std::string& region, const std::string& group,
                                               const std::string& address) {
  const std::string wanted = address + "/32";
  INSPAN_TRY_EC2(opened, change_rule(kAuthorize, region, group, kSshPort, wanted));
  INSPAN_TRY_EC2(groups, ec2_.describe(region, "DescribeSecurityGroups", {{"GroupId.1", group}}, "securityGroupInfo"));
  for (const Xml& rule : groups.empty() ? std::vector<Xml>() : groups.front().items("ipPermissions")) {
    const int port = rule.number("fromPort");
    for (const Xml& range : rule.items("ipRanges")) {
      const std::string network = range.text("cidrIp");
      if (port != kAddressEchoPort && (port != kSshPort || network == wanted || !network.ends_with("/32"))) continue;
      INSPAN_TRY_EC2(closed, change_rule(kRevoke, region, group, port, network));
    }
  }
  return BackendAnswer();
}

Ec2Result<BackendAnswer> SshAccess::renew(const std::string& region, const std::string& group,
                                          const std::string& machine) {
  const auto defer_renewal = [&](Duration length) {
    const std::scoped_lock lock(mutex_);
    renew_at_[group] = os::Steady::now() + length;
  };
  {
    const std::scoped_lock lock(mutex_);
    if (settings_.ssh_from || os::Steady::now() < renew_at_[group]) return BackendAnswer();
  }
  defer_renewal(kRetryAfter);
  std::optional<std::string> own = source_address_for(machine);
  if (own && needs_address_echo() && is_public(machine) && !is_public(*own)) {
    INSPAN_TRY_EC2(opened, change_rule(kAuthorize, region, group, kAddressEchoPort, "0.0.0.0/0"));
    const Result<std::string> seen = fetch::body_of({.url = fmt::format("http://{}:{}/", machine, kAddressEchoPort),
                                                     .timeout = 5s,
                                                     .bypass_proxy = true,
                                                     .stop = stop_});
    // A machine that is still booting does not answer.
    own = seen && parse_ipv4(*seen) ? std::optional(*seen) : std::nullopt;
  }
  if (!own) return BackendAnswer();
  defer_renewal(kTrustedFor);
  return allow_only(region, group, *own);
}

}  // namespace inspan::backends::aws
