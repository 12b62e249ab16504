#include "config/task/references.h"

#include "base/text/ascii.h"
#include "base/text/number.h"
#include "base/text/template.h"
#include "base/text/text.h"
#include "config/schema/document.h"

namespace inspan::config {
namespace {

constexpr std::string_view kArgs = "run.args";
constexpr std::string_view kSecrets = "secrets.";
constexpr std::string_view kVariables = "env.";
constexpr std::string_view kHowToEscape = "write $${{ for a plain ${{";

// The job that a reference groups[I].nodes[J].IP_ADDRESS names.
struct Address {
  int group;
  int node;
};

std::optional<Address> address_in(std::string_view name) {
  const std::size_t middle = name.find("].nodes[");
  const auto between = [](std::string_view text, std::string_view start, std::string_view end) -> std::optional<int> {
    if (!text.starts_with(start) || !text.ends_with(end)) return std::nullopt;
    return parse_digits(text.substr(start.size(), text.size() - start.size() - end.size()));
  };
  if (middle == std::string_view::npos || contains(name, " ")) return std::nullopt;
  const std::optional<int> group = between(name.substr(0, middle), "groups[", "");
  const std::optional<int> node = between(name.substr(middle), "].nodes[", "].IP_ADDRESS");
  if (!group || !node) return std::nullopt;
  return Address{*group, *node};
}

bool is_in_scope(std::string_view scope, std::string_view name) {
  return name.starts_with(scope) && is_word(name.substr(scope.size()), "_-");
}

// Fills in ${{ run.args }}, and keeps the other references. Text never has a NUL, so a pair of NULs marks each of those
// while the text around them is escaped again.
Result<std::string> with_args(std::string_view command, const std::string& args) {
  INSPAN_TRY(plain, substitute(command,
                               [&args](const std::string& name) { return name == kArgs ? args : '\0' + name + '\0'; }));
  std::string text;
  bool in_name = false;
  for (const char c : escape_template(plain)) {
    if (c != '\0') {
      text += c;
    } else {
      in_name = !in_name;
      text += in_name ? "${{ " : " }}";
    }
  }
  return text;
}

Result<> check_variables(const std::vector<std::string>& texts, const RunSpec& spec, std::string_view user) {
  for (const std::string& text : texts) {
    INSPAN_TRY(names, template_names(text));
    for (const std::string& name : names) {
      if (!name.starts_with(kVariables) || spec.env.contains(name.substr(kVariables.size()))) continue;
      return fail(ErrorKind::invalid, "{} uses {}, which the {} does not set; list it under 'env'", user, shown(name),
                  spec.type());
    }
  }
  return {};
}

}  // namespace

Result<> check_names_in_command(std::string_view command) {
  INSPAN_TRY(names, template_names(command));
  for (const std::string& name : names) {
    if (name == kArgs || address_in(name)) continue;
    if (is_in_scope(kSecrets, name)) {
      return fail(ErrorKind::invalid,
                  "a command line is visible in the process list; pass {} through 'env' and use that variable",
                  shown(name));
    }
    if (contains(name, "].replicas[")) {
      return fail(ErrorKind::invalid,
                  "{} is not supported, since replicas cannot reach each other; use a task with 'groups'", shown(name));
    }
    if (is_in_scope(kVariables, name)) {
      return fail(ErrorKind::invalid, "a command reads a variable as the shell does; write ${}",
                  name.substr(kVariables.size()));
    }
    return fail(ErrorKind::invalid, "{} is unknown: a command may use run.args and groups[I].nodes[J].IP_ADDRESS; {}",
                shown(name), kHowToEscape);
  }
  return {};
}

Result<> check_names_in_variable(std::string_view value) {
  INSPAN_TRY(names, template_names(value));
  for (const std::string& name : names) {
    if (!is_in_scope(kSecrets, name)) {
      return fail(ErrorKind::invalid, "a variable may use only {}; {}", "${{ secrets.NAME }}", kHowToEscape);
    }
  }
  return {};
}

Result<> check_names_in_login(std::string_view value) {
  INSPAN_TRY(names, template_names(value));
  for (const std::string& name : names) {
    if (!is_in_scope(kSecrets, name) && !is_in_scope(kVariables, name)) {
      return fail(ErrorKind::invalid, "a login may use only {}; {}", "${{ secrets.NAME }} and ${{ env.NAME }}",
                  kHowToEscape);
    }
  }
  return {};
}

Result<> check_addresses(std::string_view command, const RunSpec& spec) {
  INSPAN_TRY(names, template_names(command));
  const int groups = std::max(1, static_cast<int>(spec.groups.size()));
  for (const std::string& name : names) {
    const std::optional<Address> address = address_in(name);
    if (!address) continue;
    if (address->group >= groups) {
      return fail(ErrorKind::invalid, "{} is out of bounds: the task has {}, counted from 0", shown(name),
                  counted(groups, "group"));
    }
    const int nodes = spec.groups.empty() ? spec.nodes : spec.groups[address->group].nodes;
    if (address->node >= nodes) {
      return fail(ErrorKind::invalid, "{} is out of bounds: that group has {}, counted from 0", shown(name),
                  counted(nodes, "node"));
    }
  }
  return {};
}

Result<> check_names_in_probe(std::string_view value) {
  INSPAN_TRY(names, template_names(value));
  if (std::ranges::all_of(names, [](const std::string& name) { return is_in_scope(kVariables, name); })) return {};
  return fail(ErrorKind::invalid, "a probe may use only {}; {}", "${{ env.NAME }}", kHowToEscape);
}

Result<> check_login_variables(const RunSpec& spec) {
  if (!spec.registry_auth) return {};
  return check_variables({spec.registry_auth->username, spec.registry_auth->password}, spec, "registry_auth");
}

Result<> check_probe_variables(const RunSpec& spec) {
  std::vector<std::string> texts;
  for (const Probe& probe : spec.service->all_probes()) {
    texts.insert(texts.end(), {probe.url, probe.body.value_or("")});
    for (const Header& header : probe.headers) texts.push_back(header.value);
  }
  return check_variables(texts, spec, "a probe");
}

Result<bool> fill_in_args(const std::vector<std::string>& args, std::vector<std::string>& commands) {
  bool used = false;
  for (std::string& command : commands) {
    INSPAN_TRY(names, template_names(command));
    if (std::find(names.begin(), names.end(), kArgs) == names.end()) continue;
    INSPAN_TRY(filled, with_args(command, shell_line(args)));
    command = std::move(filled);
    used = true;
  }
  std::erase_if(commands, is_blank);
  return used;
}

}  // namespace inspan::config
