// Converts a job of OpenPAI's protocol v2 into a task.
#include <map>

#include <boost/json/value.hpp>

#include "base/text/ascii.h"
#include "base/text/number.h"
#include "base/text/template.h"
#include "config/import/converters.h"
#include "config/import/openpai_roles.h"
#include "config/import/openpai_text.h"
#include "config/schema/yaml.h"
#include "config/task/task.h"
#include "config/task/timing.h"

namespace inspan::importing {
namespace bj = boost::json;
namespace {

using openpai::Role;

class OpenPaiConverter {
 public:
  OpenPaiConverter(Field root, Notes& notes)
      : root_(std::move(root)), notes_(notes), expander_(root_.given("secrets"), notes) {}

  Result<std::string> convert() {
    INSPAN_CHECK(read_heading());
    INSPAN_CHECK(read_defaults());
    INSPAN_TRY(roles, openpai::read_roles(root_, notes_));
    roles_ = std::move(roles);
    if (openpai::put_master_role_first(root_, roles_, notes_)) task_["stop_criteria"] = "master-done";
    INSPAN_CHECK(convert_image());
    task_["shell"] = "bash";
    INSPAN_CHECK(convert_retry());
    INSPAN_CHECK(convert_extras());
    INSPAN_CHECK(convert_roles());
    if (!expander_.env().empty()) task_["env"] = expander_.env();
    note_unused_sections();
    INSPAN_CHECK(root_.given("taskRoles")->with_location(config::task_from_json(task_)));
    return config::yaml_text(task_);
  }

 private:
  Result<> read_heading() {
    INSPAN_TRY(version, notes_.text(root_, "protocolVersion"));
    if (parse_number(version) != 2.0) return root_.given("protocolVersion")->error("only version 2 is read");
    INSPAN_TRY(type, notes_.text(root_, "type"));
    if (type != "job") return root_.given("type")->error("only 'type: job' is read");
    INSPAN_TRY(typed, notes_.text(root_, "name"));
    std::string name = sanitized_name(typed, "-", 41);
    if (!is_letter(name.front())) name = ("run-" + name).substr(0, 41);
    if (name != typed) notes_.add(*root_.given("name"), fmt::format("the task is named {}", name));
    task_ = {{"type", "task"}, {"name", name}};
    constexpr std::string_view kComment = "a task has no such field; keep it as a comment";
    notes_.add_for_keys(root_, {{"version", kComment}, {"contributor", kComment}, {"description", kComment}});

    INSPAN_TRY(prerequisites, mappings_in(root_, "prerequisites"));
    for (const Field& each : prerequisites) {
      INSPAN_TRY(kind, required(each, "type").and_then([](const Field& field) { return field.text(); }));
      INSPAN_TRY(called, required(each, "name").and_then([](const Field& field) { return field.text(); }));
      if (!prerequisites_.emplace(std::pair(kind, called), each).second)
        return each.error("{} is given twice; keep one", shown(called));
    }
    return {};
  }

  Result<> read_defaults() {
    INSPAN_CHECK(members_of(root_, "defaults"));
    const std::optional<Field> defaults = root_.given("defaults");
    if (defaults && defaults->given("virtualCluster")) {
      INSPAN_TRY(cluster, notes_.text(*defaults, "virtualCluster"));
      project_ = sanitized_project_name(cluster);
      notes_.add(*defaults->given("virtualCluster"), fmt::format("apply the task with `--project {}`", *project_));
    }
    const std::optional<Field> chosen = defaults ? defaults->given("deployment") : std::nullopt;
    INSPAN_TRY(deployments, mappings_in(root_, "deployments"));
    for (const Field& each : deployments) {
      INSPAN_TRY(name, notes_.text(each, "name"));
      if (!deployment_ && chosen && notes_.text(*defaults, "deployment") == name) {
        deployment_ = each;
      } else {
        notes_.add(each,
                   "it is not the job's deployment; to use it, name it in 'defaults.deployment' and import again");
      }
    }
    if (chosen && !deployment_) return chosen->error("'deployments' has none of this name");
    return {};
  }

  Result<Field> prerequisite(const Role& role, const std::string& key) {
    INSPAN_TRY(name, notes_.text(role.field, key));
    const std::string type = lower_case(key);
    const auto found = prerequisites_.find({type, name});
    if (found == prerequisites_.end())
      return role.field.given(key)->error("'prerequisites' has no {} named {}", type, shown(name));
    notes_.mark_handled(*found->second.given("type"));
    notes_.mark_handled(*found->second.given("name"));
    return found->second;
  }

  Result<> convert_image() {
    INSPAN_TRY(image, prerequisite(roles_.front(), "dockerImage"));
    INSPAN_TRY(uri, notes_.text(image, "uri"));
    task_["image"] = uri;
    for (const Role& role : roles_) {
      INSPAN_TRY(own, prerequisite(role, "dockerImage"));
      if (notes_.text(own, "uri") == uri) continue;
      notes_.add(
          *role.field.given("dockerImage"),
          fmt::format("a task has one image, so this role runs in {} too; build one that suits all", shown(uri)));
    }
    const std::optional<Field> auth = image.given("auth");
    if (!auth) return {};
    bj::object login;
    for (const std::string key : {"username", "password"}) {
      INSPAN_TRY(text, notes_.text(*auth, key));
      login[key] = expander_.as_secret(*auth->given(key), text, "registry_" + key);
    }
    task_["registry_auth"] = std::move(login);
    notes_.add_for_keys(
        *auth, {{"registryuri", "the registry is the one that 'image' begins with; add it if it is not there"}});
    return {};
  }

  Result<> convert_retry() {
    INSPAN_TRY(count, notes_.number(root_, "jobRetryCount", 0, openpai::kMaxAmount, 0));
    bj::array events{"interruption"};  // OpenPAI retries interruptions whatever the count is.
    if (count > 0) events.emplace_back("error");
    bj::object retry{{"on_events", std::move(events)}};
    if (count > 0) {
      retry["max_attempts"] = std::min(count + 1, config::kMostAttempts);
      notes_.add(*root_.given("jobRetryCount"), "errors are also retried only for a time; set 'retry.duration' (1h)");
    }
    task_["retry"] = std::move(retry);
    return {};
  }

  Result<> convert_extras() {
    INSPAN_CHECK(members_of(root_, "extras"));
    const std::optional<Field> extras = root_.given("extras");
    if (!extras) return {};
    INSPAN_TRY(is_gang, notes_.boolean(*extras, "gangAllocation", true));
    if (!is_gang)
      notes_.add(*extras->given("gangAllocation"), "a run's jobs start together; for ones that need not, use 'array'");
    constexpr std::string_view kStorage = "mount the storage on the nodes, and name its path in 'volumes'";
    notes_.add_for_keys(*extras, {{"storages", kStorage},
                                  {"submitFrom", "it is the portal's own record, and is not needed"},
                                  {"jobStatusChangeNotification", "use the server's 'webhooks'"}});
    INSPAN_TRY(plugins, mappings_in(*extras, "com.microsoft.pai.runtimeplugin"));
    for (const Field& plugin : plugins) {
      INSPAN_TRY(name, notes_.text(plugin, "plugin"));
      std::string_view advice = "there are no plugins; start it in 'commands', and list its port in 'ports'";
      if (name == "ssh") advice = "`inspan exec` gives a terminal in a job, and $INSPAN_RSH reaches the other jobs";
      if (name == "teamwise_storage") advice = kStorage;
      notes_.add(plugin, advice);
    }
    hived_ = extras->given("hivedScheduler") ? extras->given("hivedScheduler") : extras->given("hivedscheduler");
    return hived_ && hived_->given("jobPriorityClass") ? convert_priority(*hived_) : Result<>();
  }

  Result<> convert_priority(const Field& hived) {
    INSPAN_TRY(name, notes_.text(hived, "jobPriorityClass"));
    const Field location = *hived.given("jobPriorityClass");
    if (name == "oppo") {
      task_["preemptible"] = true;
    } else if (name == "prod" || name == "crit") {
      task_["priority"] = 100;
      notes_.add(location,
                 "'priority' passes others' runs only up to the project's 'max_priority', and evicts only "
                 "preemptible ones");
    } else if (name != "test") {
      return location.error("expected crit, prod, test or oppo");
    }
    return {};
  }

  Result<> convert_roles() {
    bj::array groups;
    int first_rank = 0;
    for (const Role& role : roles_) {
      bj::object group;
      if (roles_.size() > 1) group["name"] = sanitized_name(role.name(), "-", 40);
      if (role.instances > 1) group["nodes"] = role.instances;
      INSPAN_TRY(resources, resources_of(role));
      group["resources"] = std::move(resources);
      if (!role.ports.empty()) group["ports"] = bj::array(role.ports.begin(), role.ports.end());
      INSPAN_TRY(commands, commands_of(role, first_rank));
      group["commands"] = bj::array(commands.begin(), commands.end());
      groups.push_back(std::move(group));
      first_rank += role.instances;
    }
    if (groups.size() > 1) {
      task_["groups"] = std::move(groups);
    } else {
      task_.insert(groups[0].get_object().begin(), groups[0].get_object().end());
    }
    return {};
  }

  static std::optional<Field> part_for(const std::optional<Field>& parent, const Role& role) {
    const std::optional<Field> roles = parent ? parent->given("taskRoles") : std::nullopt;
    return roles ? roles->given(role.name()) : std::nullopt;
  }

  Result<bj::object> resources_of(const Role& role) {
    std::optional<std::string> model;
    if (const std::optional<Field> hived = part_for(hived_, role)) {
      if (hived->given("skuType")) {
        INSPAN_TRY(sku, notes_.text(*hived, "skuType"));
        const Field location = *hived->given("skuType");
        if (role.gpus > 0) model = gpu_of_sku(location, sku, notes_);
        if (role.gpus == 0) notes_.add(location, "the role has no GPU, so any node will do; to choose, use 'fleets'");
      }
      if (hived->given("skuNum") && notes_.text(*hived, "skuNum") != std::to_string(role.gpus))
        notes_.add(*hived->given("skuNum"), "there are no SKUs; the role gets its 'resourcePerInstance'");
      notes_.add_for_keys(*hived,
                          {{"pinnedCellId", "join those nodes as a fleet, and name it in 'fleets'"},
                           {"affinityGroupName", "a run's jobs start together; make a task of each such group"}});
    }
    bj::object resources{{"cpu", role.cpus}, {"memory", fmt::format("{}MB", role.memory_mb)}};
    if (role.gpus > 0) resources["gpu"] = model ? bj::value(fmt::format("{}:{}", *model, role.gpus)) : role.gpus;
    if (role.shm_mb > 0) resources["shm_size"] = fmt::format("{}MB", role.shm_mb);
    return resources;
  }

  Result<std::vector<std::string>> commands_of(const Role& role, int first_rank) {
    openpai::Scopes scopes{{"$parameters", root_.given("parameters")}};
    for (const std::string key : {"data", "script", "output"}) {
      if (!role.field.given(key)) continue;
      INSPAN_TRY(named, prerequisite(role, key));
      scopes["$" + key] = named;
    }
    INSPAN_TRY(own, required(role.field, "commands"));
    const std::optional<Field> around = part_for(deployment_, role);
    openpai::Commands expanded;
    for (const std::optional<Field>& list : {around ? around->given("preCommands") : std::nullopt, std::optional(own),
                                             around ? around->given("postCommands") : std::nullopt}) {
      if (!list) continue;
      notes_.mark_handled(*list);
      for (const Field& command : list->one_or_many()) {
        INSPAN_TRY(text, expander_.command(command, scopes));
        if (!is_blank(text)) expanded.emplace_back(command, std::move(text));
      }
    }
    std::vector<std::string> commands =
        openpai::exports_for(expanded, {root_, roles_, project_, role, first_rank}, notes_);
    for (const auto& [field, text] : expanded) commands.push_back(escape_template(text));
    return commands;
  }

  void note_unused_sections() {
    for (const auto& [key, text] : std::initializer_list<Notes::Advice>{
             {"parameters", "no command uses it, so it is left out"},
             {"secrets", "nothing in the task uses it, so it is left out"},
             {"prerequisites", "no role or command uses it, so it is left out; fetch data in 'commands'"}}) {
      if (const std::optional<Field> section = root_.given(key)) notes_.add_for_unhandled(*section, text);
    }
  }

  Field root_;
  Notes& notes_;
  openpai::Expander expander_;
  bj::object task_;
  std::vector<Role> roles_;  // The roles are in the order of the task's groups.
  std::map<std::pair<std::string, std::string>, Field> prerequisites_;  // The key is the type and the name.
  std::optional<std::string> project_;
  std::optional<Field> deployment_;
  std::optional<Field> hived_;
};

}  // namespace

Result<std::string> from_openpai_job(const Field& root, Notes& notes) {
  return OpenPaiConverter(root, notes).convert();
}

}  // namespace inspan::importing
