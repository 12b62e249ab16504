#include "config/task/ports.h"

#include <algorithm>

#include "base/text/ascii.h"
#include "base/text/number.h"
#include "config/schema/codecs.h"

namespace inspan::config {
namespace {

const Table<Port>& port_table() {
  static const Table<Port> table = {
      .rows = {row("local_port", &Port::local, kInteger<1, kMaxPort>,
                   "The port on your machine; any free one when left out"),
               row("container_port", &Port::job, kInteger<1, kMaxPort>, "The port that the job listens on")},
      .required = {"container_port"},
  };
  return table;
}

Result<Port> parse_port(std::string_view text) {
  const auto number = [](std::string_view part) {
    const std::optional<int> port = parse_digits(part);
    return port && *port >= 1 && *port <= kMaxPort ? port : std::nullopt;
  };
  const std::vector<std::string_view> parts = split(text, ":");
  const std::optional<int> local = number(parts.front());
  const std::optional<int> job = number(parts.back());
  if (parts.size() <= 2 && job && (local || parts.front() == "*")) return Port{local, *job};
  return fail(ErrorKind::invalid, "{} is not PORT, LOCAL:PORT or *:PORT, with ports from 1 to {}", shown(text),
              kMaxPort);
}

Result<Port> read_port(const Field& field) {
  return field.is_mapping() ? port_table().read(field) : field.parsed(parse_port, "a port such as 8080");
}

using Ports = ListOf<Port, kPort, 1000>;

Result<std::vector<Port>> read_ports(const Field& field) {
  INSPAN_TRY(ports, Ports::read(field));
  INSPAN_CHECK(check_distinct(field, ports, [](const Port& port) { return fmt::format("port {}", port.job); }));
  INSPAN_CHECK(check_distinct(
      field, ports, [](const Port& port) { return port.local ? fmt::format("local port {}", *port.local) : ""; }));
  return std::move(ports);
}

// Adds or replaces one port. With groups, a port that none of them declares goes to the first group.
void set_port(const Port& port, RunSpec& spec) {
  std::vector<std::vector<Port>*> lists;
  lists.reserve(spec.groups.size());
  for (Group& group : spec.groups) lists.push_back(&group.ports);
  if (lists.empty()) lists.push_back(&spec.ports);
  for (std::vector<Port>* const ports : lists) {
    const auto same = std::ranges::find(*ports, port.job, &Port::job);
    if (same == ports->end()) continue;
    *same = port;
    return;
  }
  lists.front()->push_back(port);
}

}  // namespace

const Codec<Port> kPort = {
    read_port,
    [](const Port& port) { return port_table().write(port); },
    [] { return port_table().schema({"integer", "string", "object"}); },
};
const Codec<std::vector<Port>> kPorts = {read_ports, Ports::write, Ports::schema};

Result<> apply_ports(const Field& values, const FlagValues& /*all*/, RunSpec& spec) {
  if (spec.service) return values.error("a service is reached at its address, and has no ports to forward");
  for (const Field& value : values.children()) {
    INSPAN_TRY(port, kPort.read(value));
    set_port(port, spec);
  }
  for (const Group& group : spec.all_groups()) {
    for (const Port& port : group.ports) {
      if (!port.local || std::ranges::count(group.ports, port.local, &Port::local) == 1) continue;
      return values.error("local port {} would lead to two of the job's ports; choose another", *port.local);
    }
  }
  return {};
}

}  // namespace inspan::config
