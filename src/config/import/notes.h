// Tracks what became of each key of a foreign file, so that an import drops none silently.
#pragma once

#include <initializer_list>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "config/schema/document.h"

namespace inspan::importing {

using config::Field;

Result<Field> required(const Field& parent, std::string_view key);

// These return the members of the mapping, or the mappings in the list, under `key`. A missing key gives none.
Result<std::vector<Field>> members_of(const Field& parent, std::string_view key);
Result<std::vector<Field>> mappings_in(const Field& parent, std::string_view key);

// The notes for the user about one imported file. A field counts as handled once it has been converted or has a note.
class Notes {
 public:
  struct Advice {
    std::string_view key;
    std::string_view text;
  };

  // Records that the field has been converted, with everything under it.
  void mark_handled(const Field& field);

  // These read the value under `key` and mark it as handled. Without a `default_value`, the key is required.
  Result<std::string> text(const Field& parent, std::string_view key);
  Result<int> number(const Field& parent, std::string_view key, int min, int max,
                     std::optional<int> default_value = {});
  Result<bool> boolean(const Field& parent, std::string_view key, bool default_value);

  // `add` adds a note and marks the field as handled, with everything under it. `add_shallow` only adds the note, so
  // the field has still to be handled. `add_for_keys` calls `add` for each of the keys that `parent` has.
  void add(const Field& field, std::string_view text);
  void add_shallow(const Field& field, std::string_view text);
  void add_for_keys(const Field& parent, std::initializer_list<Advice> advice);

  // Adds a note for everything under `field` that has not been handled.
  void add_for_unhandled(const Field& field, std::string_view text);

  std::vector<std::string> sorted_by_line() const;

 private:
  bool has_handled_part(const Field& field) const;

  std::set<std::string> handled_;
  std::set<std::string> distinct_notes_;
  std::vector<std::pair<int, std::string>> notes_;
};

}  // namespace inspan::importing
