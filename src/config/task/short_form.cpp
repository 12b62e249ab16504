// Writes a task as a person would: `short_form_yaml` of task.h.
#include "config/schema/yaml.h"
#include "config/task/task.h"
#include "config/task/task_table.h"

namespace inspan::config {
namespace {

// Replaces the value at a JSON Pointer with `text`. Such text is rounded, so it is kept only if it reads back as the
// same value.
void shorten(bj::value& task, const RunSpec& blank, const char* pointer, const std::string& text) {
  const bj::value exact = std::exchange(task.at_pointer(pointer), bj::string_view(text));
  const Result<RunSpec> read = document_from_json(task).and_then([&](const Document& document) {
    return table_for(blank).read(Field(document, [] { return task_table().schema(); }), blank);
  });
  if (!read || long_form(*read).at_pointer(pointer) != exact) task.at_pointer(pointer) = exact;
}

bj::object without_defaults(const bj::object& task, const bj::object& defaults) {
  bj::object kept;
  for (const auto& [key, value] : task) {
    const bj::value* usual = defaults.if_contains(key);
    if (usual != nullptr && *usual == value && key != "type" && key != "port") continue;
    kept[key] = key == "resources" ? without_defaults(value.get_object(), usual->get_object()) : value;
  }
  return kept;
}

}  // namespace

std::string short_form_yaml(const RunSpec& spec) {
  RunSpec blank{.priority = 0, .preemptible = false};
  if (spec.service) blank.service.emplace();
  if (spec.dev) blank.dev.emplace();
  bj::value task = without_defaults(long_form(spec).get_object(), long_form(blank).get_object());
  // With groups, the long form has the resources in each group instead.
  const Resources asked = task.get_object().contains("resources") && spec.groups.empty() ? spec.resources : Resources();
  if (asked.gpu) shorten(task, blank, "/resources/gpu", to_text(*asked.gpu));
  if (asked.cpu) shorten(task, blank, "/resources/cpu", to_text(asked.cpu->count));
  if (asked.memory) shorten(task, blank, "/resources/memory", to_text(*asked.memory));
  if (asked.disk) shorten(task, blank, "/resources/disk", to_text(*asked.disk));
  if (spec.max_duration) shorten(task, blank, "/max_duration", to_text(*spec.max_duration));
  if (spec.retry && !spec.retry->max_attempts) task.at("retry").get_object().erase("max_attempts");
  return yaml_text(task);
}

}  // namespace inspan::config
