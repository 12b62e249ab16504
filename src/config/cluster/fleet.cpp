#include "config/cluster/fleet.h"

#include "base/text/ascii.h"
#include "config/schema/codecs.h"
#include "config/task/groups.h"
#include "config/task/names.h"
#include "config/task/paths.h"
#include "config/task/ports.h"

namespace inspan::config {
namespace {

constexpr int kMaxBlocks = 4096;
constexpr std::size_t kMaxLabels = 64;
constexpr std::size_t kMaxLabelLength = 63;

using Labels = std::map<std::string, std::string>;

// The settings that a host may state or inherit, in one flat struct as the file has them.
struct Host : SshLogin {
  std::optional<SshLogin> proxy_jump;
  std::optional<std::string> internal_ip;
  std::optional<int> blocks;
};

// A fleet as its file has it. The members of the `Host` base are the defaults of the fleet's hosts.
struct FleetFile : Host {
  std::string name;
  std::vector<Host> hosts;
  std::optional<std::string> network;
  Labels labels;
  std::optional<std::string> health_check;
  std::optional<Duration> health_check_timeout;
  std::optional<Duration> health_check_interval;
};

// Returns the row for a member that T inherits from a base class.
template <class T, class Base, class Member, class V>
Row<T> base_row(std::string_view key, Member Base::* member, const Codec<V>& codec, std::string_view description) {
  return row(key, static_cast<Member T::*>(member), codec, description);
}

template <class T>
Table<T> with_login_keys(Table<T> table) {
  table.rows.push_back(base_row<T>("port", &SshLogin::port, kInteger<1, kMaxPort>, "The port of sshd"));
  table.rows.push_back(base_row<T>("user", &SshLogin::user, kLoginName, "The user to log in as"));
  table.rows.push_back(base_row<T>("identity_file", &SshLogin::identity_file, kLocalPath, "Your private key's file"));
  table.rejected.push_back(
      {{"ssh_key"}, "is not supported: a key does not belong in this file; name its own with 'identity_file'"});
  return table;
}

// The codec for a host, which is given as a mapping or by its name alone.
template <class T, const Table<T>& (*Keys)()>
constexpr Codec<T> kHostEntry = {
    [](const Field& field) -> Result<T> {
      if (field.is_mapping()) return Keys().read(field);
      INSPAN_TRY(hostname, kHostName.read(field));
      T machine;
      machine.hostname = std::move(hostname);
      return machine;
    },
    [](const T& machine) { return Keys().write(machine); },
    [] { return Keys().schema({"string", "object"}); },
};

const Table<SshLogin>& jump_table() {
  static const auto table = with_login_keys<SshLogin>({
      .rows = {row("hostname", &SshLogin::hostname, kHostName, "The name or address of the host to go through")},
      .required = {"hostname"},
  });
  return table;
}

template <class T>
Row<T> jump_row() {
  return base_row<T>("proxy_jump", &Host::proxy_jump, kHostEntry<SshLogin, jump_table>, "A host to go through");
}

Result<int> read_blocks(const Field& field) {
  if (field.text() == "auto") return kAutoBlocks;
  if (Result<int> blocks = read_integer(field, 1, kMaxBlocks)) return blocks;
  return field.error("expected auto, or a whole number from 1 to {}", kMaxBlocks);
}

template <class T>
Row<T> blocks_row() {
  return base_row<T>("blocks", &Host::blocks, kBlocks, "How many equal parts a node is granted in, or auto");
}

const Table<Host>& host_table() {
  static const auto table = with_login_keys<Host>({
      .rows = {base_row<Host>("hostname", &SshLogin::hostname, kHostName, "The host's name or address"),
               jump_row<Host>(), row("internal_ip", &Host::internal_ip, kIpAddress, "Its address for the other nodes"),
               blocks_row<Host>()},
      .required = {"hostname"},
  });
  return table;
}

const Table<FleetFile>& ssh_table() {
  static const auto table = with_login_keys<FleetFile>({
      .rows = {row("hosts", &FleetFile::hosts, ListOf<Host, kHostEntry<Host, host_table>, kMaxNodes>::kCodec,
                   "A list of the machines, as names, addresses or mappings"),
               row("network", &FleetFile::network, kNetwork, "The network that the nodes reach each other on"),
               jump_row<FleetFile>()},
      .required = {"hosts"},
  });
  return table;
}

Result<Labels> read_labels(const Field& field) {
  if (!field.is_mapping()) return field.type_error("a mapping such as {rack: r1}");
  const auto valid = [](const std::string& text) { return is_word(text, "._-/") && text.size() <= kMaxLabelLength; };
  Labels labels;
  for (const Field& child : field.children()) {
    INSPAN_TRY(value, child.text());
    if (!valid(child.key()) || !valid(value)) {
      return child.error("a label's name and value each have 1 to {} letters, digits, '.', '_', '-' and '/'",
                         kMaxLabelLength);
    }
    labels.emplace(child.key(), std::move(value));
  }
  if (labels.size() > kMaxLabels) return field.error("there are more than the limit of {} labels", kMaxLabels);
  return labels;
}

bj::value write_labels(const Labels& labels) {
  bj::object object;
  for (const auto& [name, value] : labels) object[name] = value;
  return object;
}

std::vector<std::string> placement_words() {
  return {"any", "cluster"};
}

Result<std::string> read_fleet_name(const Field& field) {
  if (field.text() == "local")
    return field.error("'local' is the fleet of the server's own machine; choose another name");
  return kName.read(field);
}

const Table<FleetFile>& fleet_table() {
  static const Table<FleetFile> table = {
      .rows = {type_row<FleetFile>("fleet", [] { return choice_schema({"fleet"}); }),
               row("name", &FleetFile::name, kFleetName, "The fleet's name"),
               ignored_row<FleetFile>("placement", kPlacement,
                                      "Either will do, since any nodes can run a task together"),
               blocks_row<FleetFile>(),
               row("labels", &FleetFile::labels, kLabels, "Labels for every node, such as rack"),
               row("health_check", &FleetFile::health_check, kText,
                   "A command that each node runs after each job and while idle; a node takes no work while it fails"),
               row("health_check_timeout", &FleetFile::health_check_timeout, kDurationAboveZero,
                   "The check fails if it takes longer"),
               row("health_check_interval", &FleetFile::health_check_interval, kDurationAboveZero,
                   "How often an idle node runs the check"),
               section<FleetFile, ssh_table>("ssh_config", "The machines, as in 'ssh_config: {hosts: [gpu1, gpu2]}'")},
      .rejected = {RejectedKeys{
                       {"availability_zones", "backend_options", "backends", "idle_duration", "instance_types",
                        "max_price", "nodes", "regions", "reservation", "resources", "retry", "spot_policy", "tags"},
                       "is for a fleet that rents its machines, and so has no 'ssh_config'; remove one of the two"},
                   RejectedKeys{{"env"}, "is not supported by this version; set variables in tasks"}},
      .required = {"type", "name", "ssh_config"},
  };
  return table;
}

SshHost with_defaults(Host host, const Host& defaults) {
  const auto inherit = [&](auto member) {
    if (!(host.*member)) host.*member = defaults.*member;
  };
  inherit(&Host::port);
  inherit(&Host::user);
  inherit(&Host::identity_file);
  inherit(&Host::proxy_jump);
  inherit(&Host::blocks);
  return {static_cast<const SshLogin&>(host), host.proxy_jump, host.internal_ip, host.blocks};
}

// Returns the text by which duplicate hosts are found. One address can be different machines at different ports, or
// behind different jump hosts.
std::string identity_of(const SshHost& host) {
  const auto where = [](const SshLogin& login) {
    const int port = login.port.value_or(22);
    return fmt::format("'{}'{}", lower_case(login.hostname), port == 22 ? "" : fmt::format(" at port {}", port));
  };
  return where(host.login) + (host.proxy_jump ? " behind " + where(*host.proxy_jump) : "");
}

Result<FleetSpec> read_fleet(const Field& root) {
  INSPAN_TRY(file, fleet_table().read(root));
  const Field hosts = *root.find("ssh_config")->find("hosts");
  if (file.hosts.empty())
    return hosts.error("the list is empty; name a host, or remove the fleet with `inspan delete`");
  FleetSpec fleet{.name = file.name,
                  .network = file.network,
                  .labels = file.labels,
                  .health_check = file.health_check,
                  .health_check_timeout = file.health_check_timeout,
                  .health_check_interval = file.health_check_interval};
  for (const Host& host : file.hosts) fleet.hosts.push_back(with_defaults(host, file));
  INSPAN_CHECK(check_distinct(hosts, fleet.hosts, identity_of));
  return fleet;
}

bj::value write_fleet(const FleetSpec& fleet) {
  FleetFile file{.name = fleet.name,
                 .network = fleet.network,
                 .labels = fleet.labels,
                 .health_check = fleet.health_check,
                 .health_check_timeout = fleet.health_check_timeout,
                 .health_check_interval = fleet.health_check_interval};
  for (const SshHost& host : fleet.hosts)
    file.hosts.push_back({host.login, host.proxy_jump, host.internal_ip, host.blocks});
  return fleet_table().write(file);
}

}  // namespace

const Codec<std::string> kFleetName = {read_fleet_name, write_text, [] { return kName.schema(); }};
const Codec<int> kBlocks = {
    read_blocks,
    [](const int& blocks) { return blocks == kAutoBlocks ? bj::value("auto") : bj::value(blocks); },
    [] { return schema_of({"integer", "string"}); },
};
const Codec<Labels> kLabels = {read_labels, write_labels, [] { return schema_of({"object"}); }};
const Codec<bool> kPlacement = kChoice<bool, placement_words>;
const Codec<FleetSpec> kFleet = {read_fleet, write_fleet, [] { return fleet_table().schema(); }};

}  // namespace inspan::config
