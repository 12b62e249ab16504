// Expands the <% NAME %> placeholders of an OpenPAI job. A parameter becomes its value, and a secret becomes a
// reference to one of inspan's secrets.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include <boost/json/value.hpp>

#include "base/text/ascii.h"
#include "config/import/notes.h"

namespace inspan::importing::openpai {

inline bool is_name_letter(char c) {
  return is_word({&c, 1}, "_");
}

// The key is the scope's name, such as $parameters.
using Scopes = std::map<std::string, std::optional<Field>, std::less<>>;

class Expander {
 public:
  Expander(std::optional<Field> secrets, Notes& notes) : given_secrets_(std::move(secrets)), notes_(notes) {}

  // Expands one command. A secret in the command becomes a variable, which is added to `env`.
  Result<std::string> command(const Field& field, const Scopes& scopes);

  // Returns a reference to a secret: the one that `text` names, or else a new one whose name is derived from `name`.
  std::string as_secret(const Field& source, std::string_view text, const std::string& name);

  const boost::json::object& env() const { return env_; }

 private:
  std::string new_secret(const Field& source, std::string name);
  std::optional<std::string> secret_named(std::string_view reference);

  std::optional<Field> given_secrets_;
  Notes& notes_;
  boost::json::object env_;
  std::map<std::string, std::string> secrets_;  // The secrets' names in inspan, by their names in OpenPAI.
  std::set<std::string> secret_names_;
};

}  // namespace inspan::importing::openpai
