#include "config/schema/table.h"

#include <map>

#include "base/text/ascii.h"
#include "base/text/text.h"

namespace inspan::config {
namespace {

// An error lists all the keys of a mapping only if they fit on a line or two.
constexpr std::size_t kMaxKeysListed = 16;
constexpr std::ptrdiff_t kFirstKeysListed = 5;

// A map from each key in a document's schema to the shallowest mappings that accept it, in words such as "under
// 'resources'".
using KeyParents = std::map<std::string, std::vector<std::string>>;

KeyParents key_parents_in(const bj::object& schema) {
  using Level = std::vector<std::pair<std::string, const bj::object*>>;
  KeyParents parents;
  for (Level level = {{"", &schema}}; !level.empty();) {
    KeyParents found;
    Level deeper;
    for (const auto& [path, mapping] : level) {
      const bj::value* const properties = mapping->if_contains("properties");
      if (properties == nullptr) continue;
      for (const bj::key_value_pair& property : properties->get_object()) {
        const std::string key = property.key();
        found[key].push_back(path.empty() ? "at the top level" : fmt::format("under '{}'", path));
        deeper.emplace_back(path.empty() ? key : fmt::format("{}.{}", path, key), &property.value().get_object());
      }
    }
    parents.merge(found);
    level = std::move(deeper);
  }
  return parents;
}

const RejectedKeys* rejection_of(const std::string& key, const std::vector<RejectedKeys>& rejected) {
  const auto found = std::find_if(rejected.begin(), rejected.end(), [&key](const RejectedKeys& some) {
    return std::count(some.keys.begin(), some.keys.end(), key) > 0;
  });
  return found == rejected.end() ? nullptr : &*found;
}

// Returns the second half of the error for an unknown key: the key that was probably meant, or where the key belongs.
std::string suggestion_for(const std::string& key, const std::vector<std::string>& keys,
                           const std::vector<RejectedKeys>& rejected, const KeyParents& parents) {
  // Among equally close keys the first wins, so the keys of this mapping go first.
  std::vector<std::string> candidates = keys;
  for (const RejectedKeys& some : rejected) candidates.insert(candidates.end(), some.keys.begin(), some.keys.end());
  // A typo and a wrong level at once are unlikely, so a key of another mapping must also begin with the same two
  // letters.
  for (const auto& parent : parents) {
    if (parent.first.starts_with(lower_case(key.substr(0, 2)))) candidates.push_back(parent.first);
  }

  if (const std::optional<std::string> meant = closest_match(key, candidates)) {
    if (std::count(keys.begin(), keys.end(), *meant) > 0) return fmt::format("did you mean '{}'?", *meant);
    if (const RejectedKeys* const rejection = rejection_of(*meant, rejected)) {
      return fmt::format("the nearest, '{}', {}", *meant, rejection->reason);
    }
    return fmt::format("{} goes {}", *meant == key ? "it" : shown(*meant), listed(parents.at(*meant), "or"));
  }
  if (keys.size() <= kMaxKeysListed) return fmt::format("the keys here are {}", listed(keys));
  return fmt::format("it is like none of the {} keys here, which the manual lists; the first are {}", keys.size(),
                     listed({keys.begin(), keys.begin() + kFirstKeysListed}));
}

}  // namespace

bj::object schema_of(std::initializer_list<const char*> types) {
  bj::object schema;
  schema["type"] = bj::array(types.begin(), types.end());
  return schema;
}

tl::unexpected<Error> missing_key(const Field& mapping, std::string_view key, std::string_view description) {
  return mapping.error("'{}' is missing; add {}{}", key, lower_case(description.substr(0, 1)), description.substr(1));
}

void add_property(bj::object& schema, std::string_view key, std::string_view description, bj::object property) {
  property["description"] = description;
  if (bj::value* const types = property.if_contains("type")) types->as_array().emplace_back("null");
  if (!schema.contains("properties")) {
    schema["additionalProperties"] = false;
    schema["properties"].emplace_object();
  }
  schema["properties"].as_object()[key] = std::move(property);
}

tl::unexpected<Error> unknown_key(const Field& mapping, const Field& child, const std::vector<std::string>& keys,
                                  const std::vector<RejectedKeys>& rejected) {
  const Field location = mapping.at(child);
  if (const RejectedKeys* const rejection = rejection_of(child.key(), rejected)) {
    return location.error("{} {}", shown(child.key()), rejection->reason);
  }
  if (contains(child.key(), "\u00a0")) {
    return location.error("this line has a no-break space, as text copied from a web page may; use ordinary spaces");
  }
  // The text after a '=' is not echoed, because it may be the value of a variable that is in the wrong place.
  if (const std::size_t end = child.key().find_first_of("=:"); end != std::string::npos) {
    return location.error("unknown key {}; write 'key: value', with a space after the colon",
                          shown(child.key().substr(0, end + 1) + "..."));
  }
  const KeyParents parents = key_parents_in(mapping.document_schema()());
  return location.error("unknown key {}; {}", shown(child.key()), suggestion_for(child.key(), keys, rejected, parents));
}

}  // namespace inspan::config
