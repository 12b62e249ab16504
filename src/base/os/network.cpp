#include "base/os/network.h"

#include <ifaddrs.h>
#include <linux/if_addr.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>

#include <algorithm>
#include <array>
#include <memory>
#include <set>
#include <sstream>
#include <tuple>
#include <utility>

#include "base/os/file.h"

namespace inspan::os {
namespace {

// Returns the words of each line of a table in /proc, with any heading.
std::vector<std::vector<std::string>> rows_of(const std::string& path) {
  std::vector<std::vector<std::string>> rows;
  std::istringstream table(read_file(path).value_or(""));
  for (std::string line; std::getline(table, line);) {
    std::istringstream words(line);
    rows.emplace_back();
    for (std::string word; words >> word;) rows.back().push_back(word);
  }
  return rows;
}

// Returns the interfaces that have a default route, each with the route's address family.
std::set<std::pair<int, std::string>> routed_interfaces() {
  std::set<std::pair<int, std::string>> routed;
  for (const auto& route : rows_of("/proc/net/route")) {
    if (route.size() > 1 && route[1] == "00000000") routed.emplace(AF_INET, route[0]);
  }
  for (const auto& route : rows_of("/proc/net/ipv6_route")) {
    if (route.size() > 1 && route[1] == "00") routed.emplace(AF_INET6, route.back());
  }
  return routed;
}

// Returns whether this is a name that Docker, Podman, Kubernetes, libvirt or LXC gives to a bridge for its guests.
bool is_guest_bridge(std::string_view name) {
  constexpr std::array kPrefixes{"docker", "podman", "cni", "virbr", "lxcbr", "lxdbr"};
  constexpr std::string_view kDockerNetwork = "br-0123456789ab";
  return (name.starts_with("br-") && name.size() == kDockerNetwork.size()) ||
         std::ranges::any_of(kPrefixes, [&](const char* prefix) { return name.starts_with(prefix); });
}

// Returns whether this is a deprecated IPv6 address, or a temporary one (RFC 8981).
bool is_short_lived(const sockaddr& address) {
  if (address.sa_family != AF_INET6) return false;
  std::string digits;
  for (const auto byte : reinterpret_cast<const sockaddr_in6&>(address).sin6_addr.s6_addr)
    digits += fmt::format("{:02x}", byte);
  return std::ranges::any_of(rows_of("/proc/net/if_inet6"), [&](const auto& row) {
    return row.size() > 4 && row[0] == digits &&
           (std::stoul(row[4], nullptr, 16) & (IFA_F_TEMPORARY | IFA_F_DEPRECATED)) != 0;
  });
}

}  // namespace

std::vector<std::string> own_addresses() {
  const auto routed = routed_interfaces();
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) return {};
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, ::freeifaddrs);
  std::set<std::tuple<bool, bool, bool, std::size_t, std::string>> ranked;
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    if (each->ifa_addr == nullptr || (each->ifa_flags & (IFF_UP | IFF_LOOPBACK)) != IFF_UP) continue;
    std::array<char, NI_MAXHOST> text{};
    if (::getnameinfo(each->ifa_addr, sizeof(sockaddr_in6), text.data(), text.size(), nullptr, 0, NI_NUMERICHOST) != 0)
      continue;
    const std::string address = text.data();
    if (address.starts_with("fe80:")) continue;
    const int family = each->ifa_addr->sa_family;
    const bool is_routed = routed.contains({family, each->ifa_name});
    const bool is_last_resort = (!is_routed && is_guest_bridge(each->ifa_name)) || is_short_lived(*each->ifa_addr);
    ranked.emplace(is_last_resort, family != AF_INET, !is_routed, ranked.size(), address);
  }
  std::vector<std::string> addresses;
  addresses.reserve(ranked.size());
  for (const auto& entry : ranked) addresses.push_back(std::get<std::string>(entry));
  return addresses;
}

std::vector<int> listening_ports() {
  constexpr std::string_view kListening = "0A";
  std::set<int> ports;
  for (const char* table : {"/proc/net/tcp", "/proc/net/tcp6"}) {
    for (const auto& row : rows_of(table)) {
      if (row.size() > 3 && row[3] == kListening)
        ports.insert(std::stoi(row[1].substr(row[1].find(':') + 1), nullptr, 16));
    }
  }
  return {ports.begin(), ports.end()};
}

}  // namespace inspan::os
