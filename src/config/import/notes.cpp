#include "config/import/notes.h"

#include <algorithm>

#include "config/schema/codecs.h"

namespace inspan::importing {
namespace {

// Returns "FILE:LINE: PATH: ", which identifies a field. The path tells apart the uses of one YAML anchor.
std::string location_of(const Field& field) {
  return field.error("").value().message;
}

}  // namespace

Result<Field> required(const Field& parent, std::string_view key) {
  if (!parent.is_mapping()) return parent.type_error("a mapping");
  if (const std::optional<Field> field = parent.given(key)) return *field;
  return parent.error("'{}' is missing", key);
}

Result<std::vector<Field>> members_of(const Field& parent, std::string_view key) {
  const std::optional<Field> field = parent.given(key);
  if (!field) return {};
  if (!field->is_mapping()) return field->type_error("a mapping");
  return field->children();
}

Result<std::vector<Field>> mappings_in(const Field& parent, std::string_view key) {
  const std::optional<Field> field = parent.given(key);
  if (!field) return {};
  if (!field->is_list()) return field->type_error("a list");
  std::vector<Field> entries = field->children();
  for (const Field& entry : entries) {
    if (!entry.is_mapping()) return entry.type_error("a mapping");
  }
  return entries;
}

void Notes::mark_handled(const Field& field) {
  handled_.insert(location_of(field));
}

Result<std::string> Notes::text(const Field& parent, std::string_view key) {
  INSPAN_TRY(field, required(parent, key));
  mark_handled(field);
  return field.text();
}

Result<int> Notes::number(const Field& parent, std::string_view key, int min, int max,
                          std::optional<int> default_value) {
  if (default_value && !parent.given(key)) return *default_value;
  INSPAN_TRY(field, required(parent, key));
  mark_handled(field);
  return config::read_integer(field, min, max);
}

Result<bool> Notes::boolean(const Field& parent, std::string_view key, bool default_value) {
  const std::optional<Field> field = parent.given(key);
  if (!field) return default_value;
  mark_handled(*field);
  return config::kBoolean.read(*field);
}

void Notes::add(const Field& field, std::string_view text) {
  mark_handled(field);
  add_shallow(field, text);
}

void Notes::add_shallow(const Field& field, std::string_view text) {
  std::string note = location_of(field).append(text);
  if (distinct_notes_.insert(note).second) notes_.emplace_back(field.line(), std::move(note));
}

void Notes::add_for_keys(const Field& parent, std::initializer_list<Advice> advice) {
  for (const Advice& each : advice) {
    if (const std::optional<Field> field = parent.given(each.key)) add(*field, each.text);
  }
}

bool Notes::has_handled_part(const Field& field) const {
  return handled_.contains(location_of(field)) ||
         std::ranges::any_of(field.children(), [this](const Field& child) { return has_handled_part(child); });
}

void Notes::add_for_unhandled(const Field& field, std::string_view text) {
  if (handled_.contains(location_of(field))) return;
  for (const Field& child : field.children()) {
    if (has_handled_part(child)) {
      add_for_unhandled(child, text);
    } else if (child.is_scalar() || !child.children().empty()) {
      add(child, text);
    }
  }
}

std::vector<std::string> Notes::sorted_by_line() const {
  auto sorted = notes_;
  std::ranges::stable_sort(sorted, {}, [](const auto& note) { return note.first; });
  std::vector<std::string> texts;
  texts.reserve(sorted.size());
  for (auto& note : sorted) texts.push_back(std::move(note.second));
  return texts;
}

}  // namespace inspan::importing
