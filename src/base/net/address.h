// Hosts, ports and the parts of a URL.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/types/result.h"

namespace inspan::net {

struct Address {
  std::string host;
  std::uint16_t port = 0;
  bool tls = false;
};

std::string to_text(const Address& address);
Result<Address> parse_address(std::string_view text);  // HOST:PORT

bool is_ip_address(const std::string& text);
bool is_loopback(const std::string& host);
bool is_in_network(const std::string& address, const std::string& cidr);

// https://HOST:PORT, or several joined by commas. Plain http is taken only for loopback, so no token travels in clear.
Result<std::vector<Address>> parse_server_urls(std::string_view text);

// What follows the host in a URL, decoded.
struct Target {
  std::vector<std::string> path;
  std::map<std::string, std::string> query;
};

std::string to_text(const Target& target);
Result<Target> parse_target(std::string_view text);

// The path of a target as a lenient server would take it: decoded, with no dot segments and no empty ones.
std::string plain_path(std::string_view target);

std::string percent_encoded(std::string_view text);  // all but its slashes

}  // namespace inspan::net
