// The <% NAME %> in an OpenPAI job's text: parameters become their values, and secrets become ours.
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

using Scopes = std::map<std::string, std::optional<Field>, std::less<>>;  // by their names, such as $parameters

class Expander {
 public:
  Expander(std::optional<Field> secrets, Notes& notes) : given_secrets_(std::move(secrets)), notes_(notes) {}

  // A secret in it becomes a variable of `env`.
  Result<std::string> command(const Field& field, const Scopes& scopes);

  // A reference to a secret: the one that the text names, or else a new one with about that `name`.
  std::string as_secret(const Field& source, std::string_view text, const std::string& name);

  const boost::json::object& env() const { return env_; }

 private:
  std::string new_secret(const Field& source, std::string name);
  std::optional<std::string> secret_named(std::string_view reference);

  std::optional<Field> given_secrets_;
  Notes& notes_;
  boost::json::object env_;
  std::map<std::string, std::string> secrets_;  // our names, by theirs
  std::set<std::string> secret_names_;
};

}  // namespace inspan::importing::openpai
