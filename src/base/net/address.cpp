#include "base/net/address.h"

#include <filesystem>
#include <ranges>

#include <boost/algorithm/string/trim.hpp>
#include <boost/asio/ip/address.hpp>
#include <boost/asio/ip/network_v4.hpp>
#include <boost/asio/ip/network_v6.hpp>
#include <boost/url/encode.hpp>
#include <boost/url/parse.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>

#include "base/text/text.h"

namespace inspan::net {
namespace ip = boost::asio::ip;
namespace urls = boost::urls;

std::string to_text(const Address& address) {
  const bool is_ipv6 = address.host.find(':') != std::string::npos;
  return fmt::format("{}:{}", is_ipv6 ? "[" + address.host + "]" : address.host, address.port);
}

Result<Address> parse_address(std::string_view text) {
  const auto authority = urls::parse_authority(text);
  if (!authority || authority->host().empty() || authority->has_userinfo() ||
      std::to_string(authority->port_number()) != authority->port()) {
    return fail(ErrorKind::invalid, "'{}' is not an address; write HOST:PORT, such as 127.0.0.1:3000", printable(text));
  }
  return Address{authority->host_address(), authority->port_number()};
}

bool is_ip_address(const std::string& text) {
  boost::system::error_code failure;
  ip::make_address(text, failure);
  return !failure;
}

bool is_loopback(const std::string& host) {
  return host == "localhost" || (is_ip_address(host) && ip::make_address(host).is_loopback());
}

bool is_in_network(const std::string& address, const std::string& cidr) {
  const auto same = [&](auto parse) {
    boost::system::error_code bad_network;
    boost::system::error_code bad_address;
    const auto network = parse(cidr, bad_network);
    const auto own = parse(fmt::format("{}/{}", address, network.prefix_length()), bad_address);
    return !bad_network && !bad_address && own.canonical() == network.canonical();
  };
  return same([](const std::string& text, auto& failure) { return ip::make_network_v4(text, failure); }) ||
         same([](const std::string& text, auto& failure) { return ip::make_network_v6(text, failure); });
}

Result<std::vector<Address>> parse_server_urls(std::string_view text) {
  std::vector<Address> addresses;
  for (const auto part : std::views::split(text, ',')) {
    const std::string one = boost::trim_copy(std::string(part.begin(), part.end()));
    const auto url = urls::parse_uri(one);
    const bool tls = url && url->scheme() == "https";
    if (!url || (!tls && url->scheme() != "http") || url->host().empty() || url->path().size() > 1 ||
        (url->has_port() && url->port_number() == 0)) {
      return fail(ErrorKind::invalid, "'{}' is not a server address such as https://head:3000", printable(one));
    }
    if (!tls && !is_loopback(url->host_address())) {
      return fail(ErrorKind::invalid, "'{}' would send the token in clear; write https://", printable(one));
    }
    const std::uint16_t usual_port = tls ? 443 : 80;
    addresses.push_back({url->host_address(), url->has_port() ? url->port_number() : usual_port, tls});
  }
  if (addresses.empty()) return fail(ErrorKind::invalid, "the server address is empty");
  return addresses;
}

std::string to_text(const Target& target) {
  const auto encoded = [](const std::string& part) { return urls::encode(part, urls::unreserved_chars); };
  std::string text;
  for (const std::string& segment : target.path) text += "/" + encoded(segment);
  char separator = '?';
  for (const auto& [name, value] : target.query) {
    text += fmt::format("{}{}={}", std::exchange(separator, '&'), encoded(name), encoded(value));
  }
  return text;
}

Result<Target> parse_target(std::string_view text) {
  const auto url = urls::parse_origin_form(text);
  if (!url) return fail(ErrorKind::invalid, "the request's path is not a valid URL");
  Target target;
  for (const std::string& segment : url->segments()) target.path.push_back(segment);
  for (const auto& parameter : url->params()) {
    if (!parameter.key.empty()) target.query[parameter.key] = parameter.value;
  }
  return target;
}

std::string normalized_path(std::string_view target) {
  target = target.substr(0, target.find('?'));
  const auto encoded = urls::make_pct_string_view(target);
  return std::filesystem::path(encoded ? encoded->decode() : std::string(target)).lexically_normal();
}

std::string percent_encoded(std::string_view text) {
  return urls::encode(text, urls::unreserved_chars + urls::grammar::lut_chars('/'));
}

}  // namespace inspan::net
