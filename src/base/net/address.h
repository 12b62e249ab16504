// Parses and formats hosts, ports and the parts of a URL.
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
Result<Address> parse_address(std::string_view text);  // Parses HOST:PORT.

bool is_ip_address(const std::string& text);
bool is_loopback(const std::string& host);
bool is_in_network(const std::string& address, const std::string& cidr);

// Parses https://HOST:PORT, or several such URLs joined by commas. Plain http is accepted only for loopback, so that no
// token travels in clear text.
Result<std::vector<Address>> parse_server_urls(std::string_view text);

// An HTTP request target: the path and the query of a URL, percent-decoded.
struct Target {
  std::vector<std::string> path;
  std::map<std::string, std::string> query;
};

std::string to_text(const Target& target);
Result<Target> parse_target(std::string_view text);

// Returns a target's path as a lenient server would interpret it: decoded, without dot segments and without empty
// segments.
std::string normalized_path(std::string_view target);

std::string percent_encoded(std::string_view text);  // Encodes all reserved characters except slashes.

}  // namespace inspan::net
