#include "base/os/network.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>

#include <array>
#include <memory>
#include <set>
#include <sstream>
#include <tuple>

#include "base/os/file.h"

namespace inspan::os {
namespace {

// Returns the words of each line of a table in /proc, without its heading.
std::vector<std::vector<std::string>> rows_of(const std::string& path) {
  std::vector<std::vector<std::string>> rows;
  std::istringstream table(read_file(path).value_or(""));
  std::string line;
  for (std::getline(table, line); std::getline(table, line);) {
    std::istringstream words(line);
    rows.emplace_back();
    for (std::string word; words >> word;) rows.back().push_back(word);
  }
  return rows;
}

}  // namespace

std::vector<std::string> own_addresses() {
  std::set<std::string> routed;
  for (const auto& route : rows_of("/proc/net/route")) {
    if (route.size() > 1 && route[1] == "00000000") routed.insert(route[0]);
  }
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) return {};
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, ::freeifaddrs);
  std::set<std::tuple<bool, bool, std::size_t, std::string>> ranked;
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    if (each->ifa_addr == nullptr || (each->ifa_flags & (IFF_UP | IFF_LOOPBACK)) != IFF_UP) continue;
    std::array<char, NI_MAXHOST> text{};
    if (::getnameinfo(each->ifa_addr, sizeof(sockaddr_in6), text.data(), text.size(), nullptr, 0, NI_NUMERICHOST) != 0)
      continue;
    const std::string address = text.data();
    if (address.starts_with("fe80:")) continue;
    ranked.emplace(each->ifa_addr->sa_family != AF_INET, !routed.contains(each->ifa_name), ranked.size(), address);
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
