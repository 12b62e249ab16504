#include "config/task/names.h"

#include <arpa/inet.h>

#include "base/text/ascii.h"
#include "base/text/number.h"
#include "base/text/text.h"
#include "config/schema/codecs.h"

namespace inspan::config {
namespace {

constexpr std::size_t kMaxNameLength = 41;
constexpr std::size_t kMaxHostNameLength = 253;

// Returns the name of letters, digits and `punctuation` that is most like `typed`. A valid name is returned unchanged.
std::string name_like(std::string_view typed, std::string_view punctuation) {
  std::string name;
  for (const char c : typed) {
    if (is_word({&c, 1}, punctuation)) {
      name += c;
    } else if (!name.empty() && name.back() != '-') {
      name += '-';
    }
  }
  if (name.ends_with('-') && !typed.ends_with('-')) name.pop_back();
  if (name.empty() || !is_letter(name.front())) name.insert(0, name.empty() || name.front() == '-' ? "run" : "run-");
  return name.substr(0, kMaxNameLength);
}

std::string valid_name_like(std::string_view typed) {
  return name_like(lower_case(typed), "-");
}

// Returns whether the name ends as an element's does, with a dot and a number that has no leading zero.
bool ends_with_index(std::string_view name) {
  const std::size_t dot = name.find_last_not_of("0123456789");
  if (dot == std::string_view::npos || name[dot] != '.' || dot + 1 == name.size()) return false;
  return name[dot + 1] != '0' || dot + 2 == name.size();
}

Result<std::string> read_name(const Field& field) {
  INSPAN_TRY(name, field.text("a name"));
  const std::string valid = valid_name_like(name);
  if (valid == name) return name;
  return field.error("{} is not a valid name, which is a lowercase letter and up to {} of a-z, 0-9 and '-'; try '{}'",
                     shown(name), kMaxNameLength - 1, valid);
}

Result<std::string> read_run_name(const Field& field) {
  INSPAN_TRY(name, field.text("a name"));
  const std::string valid = run_name_like(name);
  if (valid == name) return name;
  if (name_like(name, "-_.") == name) {
    return field.error("{} would mean element {} of an array named {}; try '{}'", shown(name),
                       name.substr(name.rfind('.') + 1), shown(name.substr(0, name.rfind('.'))), valid);
  }
  return field.error(
      "{} is not a valid name, which is a letter and up to {} of letters, digits, '-', '_' and '.'; try '{}'",
      shown(name), kMaxNameLength - 1, valid);
}

bj::object run_name_schema() {
  return pattern_schema(fmt::format("^[A-Za-z][A-Za-z0-9._-]{{0,{}}}$", kMaxNameLength - 1));
}

bj::object name_schema() {
  return pattern_schema(fmt::format("^[a-z][a-z0-9-]{{0,{}}}$", kMaxNameLength - 1));
}

struct FleetName {
  std::string name;
};

const Table<FleetName>& fleet_name_table() {
  static const Table<FleetName> table = {
      .rows = {row("name", &FleetName::name, kName, "The fleet's name"),
               ignored_row<FleetName>("project", kText, "Its project in dstack; here a name is enough")},
      .required = {"name"},
  };
  return table;
}

// Reads a fleet's name, and drops the project that dstack may put before it, since fleets belong to the whole cluster.
Result<std::string> read_fleet_name(const Field& field) {
  if (field.is_mapping()) return fleet_name_table().read(field).map([](const FleetName& fleet) { return fleet.name; });
  INSPAN_TRY(typed, field.text("a fleet's name"));
  std::string name = typed.substr(typed.find('/') + 1);
  if (valid_name_like(name) != name)
    return field.error("{} is not a fleet's name; `inspan fleet` lists them", shown(typed));
  return name;
}

constexpr Codec<std::string> kFleetName = {
    read_fleet_name,
    write_text,
    [] { return fleet_name_table().schema({"string", "object"}); },
};

// Returns 32 for an IPv4 address, 128 for an IPv6 address, and 0 for anything else.
int address_bits(const std::string& text) {
  in6_addr address{};
  if (::inet_pton(AF_INET, text.c_str(), &address) == 1) return 32;
  return ::inet_pton(AF_INET6, text.c_str(), &address) == 1 ? 128 : 0;
}

Result<std::string> read_ip_address(const Field& field) {
  INSPAN_TRY(address, field.text("an IP address"));
  if (address_bits(address) == 0) return field.error("{} is not an IP address such as 10.0.0.7", shown(address));
  return address;
}

Result<std::string> read_network(const Field& field) {
  INSPAN_TRY(network, field.text("a network such as 10.0.0.0/24"));
  const std::size_t slash = network.find('/');
  const int bits = address_bits(network.substr(0, slash));
  const std::optional<int> prefix = slash == std::string::npos ? std::nullopt : parse_digits(network.substr(slash + 1));
  if (bits == 0 || !prefix || *prefix > bits) {
    return field.error("{} is not a network such as 10.0.0.0/24", shown(network));
  }
  return network;
}

Result<std::string> read_host_name(const Field& field) {
  INSPAN_TRY(host, field.text("a host's name or address"));
  if (address_bits(host) != 0) return host;
  if (is_word(host, "._-") && !host.starts_with('-') && host.size() <= kMaxHostNameLength) return host;
  return field.error("{} is not a host's name or address; {}", shown(host),
                     is_word(host, "._-@:") && host.find_first_of("@:") != std::string::npos
                         ? "give the user and the port as 'user' and 'port'"
                         : "a name has letters, digits, '.', '_' and '-', and does not begin with '-'");
}

Result<std::string> read_login_name(const Field& field) {
  INSPAN_TRY(user, field.text("a user's name"));
  if (is_word(user, "._-@") && !user.starts_with('-') && user.size() <= kMaxHostNameLength) return user;
  return field.error(
      "{} is not a user's name, which has letters, digits, '.', '_', '@' and '-', and does not begin with '-'",
      shown(user));
}

Result<std::string> read_web_address(const Field& field) {
  INSPAN_TRY(url, field.text("a URL"));
  if (url.ends_with('/')) url.pop_back();
  if ((url.starts_with("https://") || url.starts_with("http://")) && printable(url) == url && !contains(url, " "))
    return url;
  return field.error("expected an address that begins with https:// or http://");
}

}  // namespace

std::string run_name_like(std::string_view typed) {
  std::string name = name_like(typed, "-_.");
  if (ends_with_index(name)) name[name.rfind('.')] = '_';
  return name;
}

Result<> check_name_as_host(const RunSpec& spec) {
  if (!spec.name || (!spec.service && !spec.dev)) return {};
  const std::string valid = name_like(lower_case(*spec.name), spec.service ? "-" : "-_");
  if (valid == spec.name) return {};
  return fail(ErrorKind::invalid, "{}; try '{}'",
              spec.service ? "a service's name is part of a host name, so it has only a-z, 0-9 and '-'"
                           : "a dev environment's name is the host in its editor's link, so it has no capitals or dots",
              valid);
}

const Codec<std::string> kRunName = {read_run_name, write_text, run_name_schema};
const Codec<std::string> kName = {read_name, write_text, name_schema};
const Codec<std::vector<std::string>> kFleets = ListOf<std::string, kFleetName, kMaxFleets>::kCodec;
const Codec<std::string> kIpAddress = {read_ip_address, write_text, text_schema};
const Codec<std::string> kNetwork = {read_network, write_text, text_schema};
const Codec<std::string> kWebAddress = {read_web_address, write_text, text_schema};
const Codec<std::string> kHostName = {read_host_name, write_text, text_schema};
const Codec<std::string> kLoginName = {read_login_name, write_text, text_schema};

}  // namespace inspan::config
