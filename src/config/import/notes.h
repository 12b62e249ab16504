// Reads a foreign file and remembers what became of each key, so that none is dropped in silence.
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

// What is under `key`, which may be left out.
Result<std::vector<Field>> members_of(const Field& parent, std::string_view key);
Result<std::vector<Field>> mappings_in(const Field& parent, std::string_view key);

class Notes {
 public:
  struct Advice {
    std::string_view key;
    std::string_view text;
  };

  // The field is carried over, with all that is under it.
  void take(const Field& field);

  // These take what they read. Without a `standard`, the key is required.
  Result<std::string> text(const Field& parent, std::string_view key);
  Result<int> number(const Field& parent, std::string_view key, int least, int most, std::optional<int> standard = {});
  Result<bool> is_on(const Field& parent, std::string_view key, bool standard);

  // `add` speaks for all that is under the field; after `remark`, that has still to be accounted for.
  void add(const Field& field, std::string_view text);
  void remark(const Field& field, std::string_view text);
  void advise(const Field& parent, std::initializer_list<Advice> advice);

  // Notes whatever under `field` has been neither taken nor noted.
  void add_rest(const Field& field, std::string_view text);

  std::vector<std::string> in_order() const;

 private:
  bool touched(const Field& field) const;

  std::set<std::string> settled_;
  std::set<std::string> said_;
  std::vector<std::pair<int, std::string>> notes_;
};

}  // namespace inspan::importing
