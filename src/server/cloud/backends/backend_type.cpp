#include "server/cloud/backends/backend_type.h"

#include <algorithm>

#include "base/text/ascii.h"
#include "base/text/text.h"
#include "config/schema/codecs.h"
#include "config/task/names.h"
#include "config/task/paths.h"
#include "config/task/sourcing.h"

namespace inspan::backends {
namespace {

using config::BackendSettings;

Result<std::string> read_catalog_source(const config::Field& field) {
  INSPAN_TRY(source, field.text("a file or a URL"));
  if (source.starts_with("gpuhunt:") || source.starts_with("skypilot:")) return source;
  return contains(source, "://") ? config::kWebAddress.read(field) : config::kLocalPath.read(field);
}

std::vector<config::Row<BackendSettings>> shared_rows() {
  constexpr config::Codec<std::string> kCatalog = {read_catalog_source, config::write_text, config::text_schema};
  return {
      row("name", &BackendSettings::name, config::kName, "What fleets call it; its type when left out"),
      config::ignored_row<BackendSettings>("type", config::kText, "Its type"),
      row("catalog", &BackendSettings::catalog, kCatalog, "Its price list, as in 'catalog: ./lab.csv'"),
      row("regions", &BackendSettings::regions, config::kCloudNames, "The only regions to rent in"),
      row("listing_lag", &BackendSettings::listing_lag, config::kDuration,
          "The longest that a new machine can be missing from its lists"),
      row("boot_timeout", &BackendSettings::boot_timeout, config::kDurationAboveZero, "How long a machine has to join"),
  };
}

}  // namespace

Result<BackendSettings> BackendType::read(const config::Field& entry) const {
  config::Table<BackendSettings> keys = own_keys;
  const std::vector<config::Row<BackendSettings>> shared = shared_rows();
  keys.rows.insert(keys.rows.begin(), shared.begin(), shared.end());
  BackendSettings defaults{
      .name = info.name, .type = info.name, .catalog = info.default_catalog, .own = default_settings};
  if (info.can_tunnel) {
    keys.rows.push_back(row("tunnel", &BackendSettings::tunnel, config::kBoolean,
                            "Whether nodes reach the server through SSH; true unless it has a url"));
    defaults.tunnel.reset();
  }
  return keys.read(entry, std::move(defaults));
}

Result<BackendSettings> Registry::read_backend(const config::Field& entry) const {
  if (!entry.is_mapping()) return entry.type_error("a mapping such as {type: aws}");
  std::vector<std::string> names;
  names.reserve(types_.size());
  for (const BackendType& each : types_) names.push_back(each.info.name);
  const std::optional<config::Field> type = entry.given("type");
  if (!type) return config::missing_key(entry, "type", "one of " + listed(names));
  INSPAN_TRY(index, config::read_choice(*type, names));
  INSPAN_TRY(backend, types_[index].read(entry));
  if (backend.name == kOwnBackend || backend.name == "ssh")
    return entry.error("'{}' stands for your own machines; choose another name", backend.name);
  return std::move(backend);
}

Result<config::ServerSettings> Registry::read_server_settings(const std::string& path) const {
  return config::read_server_settings(path, [this](const config::Field& entry) { return read_backend(entry); });
}

const BackendType& Registry::type_of(const BackendSettings& backend) const {
  const auto found = std::ranges::find(types_, backend.type, [](const BackendType& type) { return type.info.name; });
  invariant(found != types_.end(), "a backend's settings name a type of the registry that read them");
  return *found;
}

}  // namespace inspan::backends
