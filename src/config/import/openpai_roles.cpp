#include "config/import/openpai_roles.h"

#include <algorithm>
#include <set>

#include "base/text/number.h"
#include "base/text/template.h"
#include "base/text/text.h"
#include "config/import/openpai_text.h"
#include "config/task/groups.h"

namespace inspan::importing::openpai {
namespace {

constexpr int kFirstPort = 20'000;  // OpenPAI draws a job's ports at random. The task gets fixed ones from here up.
constexpr int kMaxPortsPerLabel = 100;

Result<> read_completion(Role& role, Notes& notes) {
  const std::optional<Field> completion = role.field.given("completion");
  if (!completion) return {};
  const auto count = [&](std::string_view key, int default_value) -> Result<int> {
    if (completion->given(key) && notes.text(*completion, key) == "-1") return -1;
    return notes.number(*completion, key, 1, kMaxAmount, default_value);
  };
  INSPAN_TRY(failed, count("minFailedInstances", 1));
  INSPAN_TRY(succeeded, count("minSucceededInstances", 0));
  role.min_failed = failed;
  role.min_succeeded = succeeded;
  if (failed != 1) {
    notes.add(*completion->given("minFailedInstances"),
              "the first job that fails ends the run; end a command that may fail with `|| true`");
  }
  return {};
}

Result<> read_ports(const Field& resources, Role& role, int& next, Notes& notes) {
  INSPAN_TRY(labels, members_of(resources, "ports"));
  for (const Field& label : labels) {
    INSPAN_TRY(count, notes.number(*resources.given("ports"), label.key(), 0, kMaxPortsPerLabel));
    std::vector<std::string> numbers;
    for (int i = 0; i < count; ++i) {
      role.ports.push_back(next);
      numbers.push_back(std::to_string(next++));
    }
    if (numbers.empty()) continue;
    role.port_lists[label.key()] = joined(numbers, ",");
    notes.add(label, fmt::format("it is fixed at {}; change that if two runs on several nodes could share a node",
                                 listed(numbers)));
  }
  for (const char* label : {"ssh", "http"}) role.port_lists.emplace(label, std::to_string(next++));
  return {};
}

std::optional<std::string> variable_of_role(std::string_view name, const Role& role, std::size_t group) {
  if (name == "PAI_TASK_ROLE_TASK_COUNT_" + role.name()) return std::to_string(role.instances);
  if (name == "PAI_MIN_FAILED_TASK_COUNT_" + role.name()) return std::to_string(role.min_failed);
  if (name == "PAI_MIN_SUCCEEDED_TASK_COUNT_" + role.name())
    return std::to_string(role.min_succeeded == 0 ? role.instances : role.min_succeeded);
  if (name == "PAI_RESOURCE_" + role.name())
    return fmt::format("{},{},{},{}", role.gpus, role.cpus, role.memory_mb, role.shm_mb);

  const std::string host = "PAI_HOST_IP_" + role.name() + "_";
  const std::string port = "PAI_PORT_LIST_" + role.name() + "_";
  const bool is_host = name.starts_with(host);
  if (!is_host && !name.starts_with(port)) return std::nullopt;
  name.remove_prefix(is_host ? host.size() : port.size());
  const std::size_t end = is_host ? name.size() : name.find('_');
  const std::optional<int> index = parse_digits(name.substr(0, end));
  if (!index || *index >= role.instances) return std::nullopt;
  if (is_host) return fmt::format("${{{{ groups[{}].nodes[{}].IP_ADDRESS }}}}", group, *index);
  const auto list = role.port_lists.find(std::string(name.substr(end + 1)));
  return list == role.port_lists.end() ? std::nullopt : std::optional(list->second);
}

// Returns the value of a PAI_ variable as one shell word for a command, or nothing if inspan cannot provide it.
std::optional<std::string> variable(const std::string& name, const RoleContext& context) {
  const auto word = [](const std::string& text) { return escape_template(shell_line({text})); };
  if (name == "PAI_JOB_NAME") return "$INSPAN_RUN_NAME";
  if (name == "PAI_VIRTUAL_CLUSTER") return context.project;
  if (name == "PAI_TASK_ROLE_COUNT") return std::to_string(context.roles.size());
  if (name == "PAI_CURRENT_TASK_ROLE_NAME") return word(context.own.name());
  if (name == "PAI_CURRENT_TASK_ROLE_CURRENT_TASK_INDEX")
    return context.first_rank == 0 ? "$INSPAN_NODE_RANK"
                                   : fmt::format("$((INSPAN_NODE_RANK - {}))", context.first_rank);
  if (name == "PAI_TASK_ROLE_LIST") {
    std::vector<std::string> names;
    for (const Field& role : context.root.given("taskRoles")->children()) names.push_back(role.key());
    return word(joined(names, ","));
  }
  for (std::size_t group = 0; group < context.roles.size(); ++group) {
    if (std::optional<std::string> value = variable_of_role(name, context.roles[group], group)) return value;
  }
  return std::nullopt;
}

}  // namespace

Result<std::vector<Role>> read_roles(const Field& root, Notes& notes) {
  INSPAN_TRY(fields, members_of(root, "taskRoles"));
  if (fields.empty()) return root.error("there are no 'taskRoles' to run");
  std::vector<Role> roles;
  int port = kFirstPort;
  for (const Field& field : fields) {
    INSPAN_TRY(resources, required(field, "resourcePerInstance"));
    INSPAN_TRY(instances, notes.number(field, "instances", 1, config::kMaxNodes, 1));
    INSPAN_TRY(gpus, notes.number(resources, "gpu", 0, kMaxAmount));
    INSPAN_TRY(cpus, notes.number(resources, "cpu", 1, kMaxAmount));
    INSPAN_TRY(memory_mb, notes.number(resources, "memoryMB", 1, kMaxAmount));
    Role role{field, instances, gpus, cpus, memory_mb};
    if (const std::optional<Field> options = field.given("extraContainerOptions")) {
      INSPAN_TRY(shm_mb, notes.number(*options, "shmMB", 0, kMaxAmount, 0));
      role.shm_mb = shm_mb;
      notes.add_for_keys(*options, {{"infiniband", "it is not needed: a run on several nodes has /dev/infiniband"}});
    }
    INSPAN_CHECK(read_completion(role, notes));
    INSPAN_CHECK(read_ports(resources, role, port, notes));
    if (field.given("taskRetryCount") && notes.text(field, "taskRetryCount") != "0")
      notes.add(*field.given("taskRetryCount"), "no job is retried alone; 'retry' starts all of them again");
    notes.add_for_keys(field, {{"prerequisites", "their plugins do not run; put what they do in 'commands'"}});
    roles.push_back(std::move(role));
  }
  if (roles.size() > 1 || roles.front().instances > 1) {
    notes.add_shallow(*root.given("taskRoles"),
                      "each instance needs a node of its own; where several shared one, make them one larger instance");
  }
  return roles;
}

bool put_master_role_first(const Field& root, std::vector<Role>& roles, Notes& notes) {
  if (roles.size() == 1 && (roles[0].min_succeeded <= 0 || roles[0].min_succeeded >= roles[0].instances)) return false;
  const auto is_unstated = [](const Role& role) { return role.min_succeeded == 0; };
  if (std::ranges::all_of(roles, is_unstated)) {
    notes.add_shallow(*root.given("taskRoles"),
                      "the run ends once every role has; if one never does, put the role that decides first and set "
                      "'stop_criteria: master-done'");
    return false;
  }
  auto master = std::ranges::find_if(roles, [](const Role& role) { return role.min_succeeded > 0; });
  if (master == roles.end()) master = std::ranges::find_if(roles, is_unstated);
  if (master == roles.end()) return false;
  std::rotate(roles.begin(), master, master + 1);
  for (const Role& role : roles) {
    if (&role == roles.data() ? role.instances == 1 : role.min_succeeded <= 0) continue;
    notes.add_shallow(role.field.given("completion").value_or(role.field),
                      fmt::format("the run ends when the first instance of {} succeeds; have that one wait for the "
                                  "others, or remove 'stop_criteria' to wait for all",
                                  shown(roles[0].name())));
  }
  return true;
}

std::vector<std::string> exports_for(const Commands& commands, const RoleContext& context, Notes& notes) {
  std::vector<std::string> exports;
  std::set<std::string> seen;
  for (const auto& [field, text] : commands) {
    for (std::size_t at = text.find("PAI_"); at != std::string::npos; at = text.find("PAI_", at + 1)) {
      if (at > 0 && is_name_letter(text[at - 1])) continue;
      const auto start = text.begin() + static_cast<std::ptrdiff_t>(at);
      const std::string name(start, std::find_if_not(start, text.end(), is_name_letter));
      if (!seen.insert(name).second) continue;
      if (const std::optional<std::string> value = variable(name, context)) {
        exports.push_back(fmt::format("export {}={}", name, *value));
      } else if (text[at + name.size()] != '=') {
        notes.add_shallow(field, fmt::format("{} is not set; give it in 'env', or use inspan's variables, such as "
                                             "INSPAN_NODES_IPS",
                                             shown(name)));
      }
    }
  }
  return exports;
}

}  // namespace inspan::importing::openpai
