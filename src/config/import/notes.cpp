#include "config/import/notes.h"

#include <algorithm>

#include "config/schema/codecs.h"

namespace inspan::importing {
namespace {

// Returns "FILE:LINE: PATH: ", which identifies a field. The path tells apart the uses of one YAML anchor.
std::string place_of(const Field& field) {
  return field.error("").value().message;
}

}  // namespace

Result<Field> required(const Field& parent, std::string_view key) {
  if (!parent.is_mapping()) return parent.mismatch("a mapping");
  if (const std::optional<Field> field = parent.given(key)) return *field;
  return parent.error("'{}' is missing", key);
}

Result<std::vector<Field>> members_of(const Field& parent, std::string_view key) {
  const std::optional<Field> field = parent.given(key);
  if (!field) return {};
  if (!field->is_mapping()) return field->mismatch("a mapping");
  return field->children();
}

Result<std::vector<Field>> mappings_in(const Field& parent, std::string_view key) {
  const std::optional<Field> field = parent.given(key);
  if (!field) return {};
  if (!field->is_list()) return field->mismatch("a list");
  std::vector<Field> entries = field->children();
  for (const Field& entry : entries) {
    if (!entry.is_mapping()) return entry.mismatch("a mapping");
  }
  return entries;
}

void Notes::take(const Field& field) {
  settled_.insert(place_of(field));
}

Result<std::string> Notes::text(const Field& parent, std::string_view key) {
  INSPAN_TRY(field, required(parent, key));
  take(field);
  return field.text();
}

Result<int> Notes::number(const Field& parent, std::string_view key, int least, int most, std::optional<int> standard) {
  if (standard && !parent.given(key)) return *standard;
  INSPAN_TRY(field, required(parent, key));
  take(field);
  return config::read_integer(field, least, most);
}

Result<bool> Notes::is_on(const Field& parent, std::string_view key, bool standard) {
  const std::optional<Field> field = parent.given(key);
  if (!field) return standard;
  take(*field);
  return config::kSwitch.read(*field);
}

void Notes::add(const Field& field, std::string_view text) {
  take(field);
  remark(field, text);
}

void Notes::remark(const Field& field, std::string_view text) {
  std::string note = place_of(field).append(text);
  if (said_.insert(note).second) notes_.emplace_back(field.line(), std::move(note));
}

void Notes::advise(const Field& parent, std::initializer_list<Advice> advice) {
  for (const Advice& each : advice) {
    if (const std::optional<Field> field = parent.given(each.key)) add(*field, each.text);
  }
}

bool Notes::touched(const Field& field) const {
  return settled_.contains(place_of(field)) ||
         std::ranges::any_of(field.children(), [this](const Field& child) { return touched(child); });
}

void Notes::add_rest(const Field& field, std::string_view text) {
  if (settled_.contains(place_of(field))) return;
  for (const Field& child : field.children()) {
    if (touched(child)) {
      add_rest(child, text);
    } else if (child.is_scalar() || !child.children().empty()) {
      add(child, text);
    }
  }
}

std::vector<std::string> Notes::in_order() const {
  auto sorted = notes_;
  std::ranges::stable_sort(sorted, {}, [](const auto& note) { return note.first; });
  std::vector<std::string> texts;
  texts.reserve(sorted.size());
  for (auto& note : sorted) texts.push_back(std::move(note.second));
  return texts;
}

}  // namespace inspan::importing
