// Describes a type of backend: its name in config.yml, its own settings, and how to make one. Each folder here defines
// one type, and registry.cpp lists them.
#pragma once

#include <any>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "config/cluster/server_settings.h"
#include "config/schema/table.h"
#include "server/cloud/backends/backend.h"

namespace inspan::backends {

using MadeBackend = Result<std::unique_ptr<Backend>>;

// What the server must know about a type of backend, apart from its settings.
struct TypeInfo {
  std::string name;  // The value of `type` in config.yml.
  // The catalog of a backend whose settings name none. If this is empty too, `Backend::catalog` gives the offers.
  std::string default_catalog;
  bool can_tunnel = false;     // Its machines can be reached through SSH, so its settings have the key `tunnel`.
  bool needs_ssh_key = false;  // It needs the server's SSH key even without a tunnel.
};

// A type of backend, with the C++ type of its own settings erased. Make one with `backend_type`.
struct BackendType {
  TypeInfo info;
  std::any default_settings;
  config::Table<config::BackendSettings> own_keys;
  std::function<MadeBackend(const config::BackendSettings&, const Context&)> make;

  // Reads an entry of `backends` in config.yml, which has the keys that all types share and this type's own.
  Result<config::BackendSettings> read(const config::Field& entry) const;
};

// Defines a type of backend whose own settings are a `Settings`. `keys` is their table, whose `required` may also name
// the keys that all types share. `make` gets both the shared settings and the type's own.
template <class Settings>
BackendType backend_type(TypeInfo info, const config::Table<Settings>& keys,
                         MadeBackend (*make)(const config::BackendSettings&, const Settings&, const Context&)) {
  BackendType type{std::move(info), Settings(), {.rejected = keys.rejected, .required = keys.required}};
  for (const config::Row<Settings>& each : keys.rows) {
    const auto read = [read_own = each.read](const config::Field& field, config::BackendSettings& whole) {
      return read_own(field, std::any_cast<Settings&>(whole.own));
    };
    type.own_keys.rows.push_back({each.key, each.description, each.schema, read, nullptr});
  }
  type.make = [make](const config::BackendSettings& whole, const Context& context) {
    return make(whole, std::any_cast<const Settings&>(whole.own), context);
  };
  return type;
}

// The types of backend that config.yml may name.
class Registry {
 public:
  explicit Registry(std::vector<BackendType> types) : types_(std::move(types)) {}

  // Reads config.yml, as `config::read_server_settings` does, with backends of these types.
  Result<config::ServerSettings> read_server_settings(const std::string& path) const;

  // Returns the type of a backend whose settings this registry has read.
  const BackendType& type_of(const config::BackendSettings& backend) const;

 private:
  Result<config::BackendSettings> read_backend(const config::Field& entry) const;

  std::vector<BackendType> types_;
};

// Returns the registry of all the types that inspan has.
const Registry& registry();

}  // namespace inspan::backends
