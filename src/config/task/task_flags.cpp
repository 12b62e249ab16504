// Lists a task's command-line flags and applies them: `task_flags` and `with_flags` of task.h. Each flag is declared on
// a row of the task's table.
#include <algorithm>

#include "config/task/process.h"
#include "config/task/rules.h"
#include "config/task/task.h"
#include "config/task/task_table.h"

namespace inspan::config {
namespace {

struct DeclaredFlag {
  const Row<RunSpec>* row;
  const RowFlag<RunSpec>* on_row;
};

std::vector<DeclaredFlag> declared_flags() {
  std::vector<DeclaredFlag> all;
  for (const Row<RunSpec>& each : task_table().rows) {
    for (const RowFlag<RunSpec>& on_row : each.flags) all.push_back({&each, &on_row});
  }
  std::ranges::stable_sort(all, {}, [](const DeclaredFlag& each) { return each.on_row->flag.group; });
  return all;
}

// Returns a flag's value as a field, which a row reads just as it reads a value in a file.
Field field_of(const Flag& flag, const FlagValue& value) {
  std::string name(flag.long_name());
  if (const auto* const list = std::get_if<std::vector<std::string>>(&value))
    return Field::from_repeated_flag(std::move(name), *list);
  const auto* const text = std::get_if<std::optional<std::string>>(&value);
  return Field::from_flag(std::move(name), text == nullptr ? std::string(flag.switch_value) : text->value());
}

// Fails if more than one of the flags that replace the row's whole value is given.
Result<> check_alternatives(const Row<RunSpec>& key_row, const FlagValues& values) {
  std::vector<std::string> names;
  for (const RowFlag<RunSpec>& each : key_row.flags) {
    if (each.replaces_value) names.emplace_back(each.flag.long_name());
  }
  if (std::ranges::count_if(names, [&](const std::string& name) { return is_given(values, name); }) <= 1) return {};
  if (names.size() == 2) return fail(ErrorKind::invalid, "give {}, not both", listed(names, "or"));
  return fail(ErrorKind::invalid, "give only one of {}", listed(names));
}

Result<> apply_flag(const DeclaredFlag& declared, const FlagValues& values, RunSpec& spec, KeyLocations& locations) {
  const auto& [key_row, on_row] = declared;
  const std::string_view name = on_row->flag.long_name();
  if (!is_given(values, name)) return {};
  const Field value = field_of(on_row->flag, values.find(name)->second);
  // A row's first flag stands for its key in the errors about rules between keys.
  if (on_row == &key_row->flags.front()) locations.keys.insert_or_assign(std::string(key_row->key), value);
  if (on_row->replaces_value) {
    if (table_for(spec).find(key_row->key) == nullptr) return value.error("this is not for a {}", spec.type());
    INSPAN_CHECK(check_alternatives(*key_row, values));
  }
  return on_row->apply(value, values, spec);
}

// Gives the caller's value to each variable that has none.
Result<> fill_in_variables(const VariableLookup& lookup, Variables& variables) {
  const Field location = Field::from_flag("--env", "");
  for (auto& [name, value] : variables) {
    if (value || !lookup) continue;
    INSPAN_TRY(found, location.with_location(look_up_variable(name, lookup)));
    value = std::move(found);
  }
  return location.with_location(check_sizes(variables));
}

}  // namespace

std::vector<Flag> task_flags() {
  std::vector<Flag> all;
  for (const DeclaredFlag& each : declared_flags()) all.push_back(each.on_row->flag);
  return all;
}

Result<RunSpec> with_flags(RunSpec spec, const TaskFlags& flags, const VariableLookup& lookup) {
  KeyLocations locations{Field::from_flag("", "")};
  locations.keys.emplace("args", Field::from_flag("after --", ""));
  for (const DeclaredFlag& each : declared_flags()) INSPAN_CHECK(apply_flag(each, flags.values, spec, locations));
  INSPAN_CHECK(fill_in_variables(lookup, spec.env));
  INSPAN_CHECK(finalize_spec(spec, flags.args, locations));
  return spec;
}

}  // namespace inspan::config
