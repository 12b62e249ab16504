#include "kube/plugin/cdi.h"

#include <unistd.h>

#include "base/json/text.h"
#include "base/os/file.h"
#include "config/schema/yaml.h"
#include "kube/plugin/host_driver.h"

namespace inspan::kube {
namespace {

namespace bj = boost::json;
using config::Field;

constexpr const char* kManagementSpec = "/management.nvidia.com-gpu.yaml";
constexpr const char* kOwnSpec = "/inspan.io-driver.json";
constexpr const char* kOwnKind = "inspan.io/driver";
constexpr const char* kOwnDevice = "nvidia";

// Converts a spec's YAML to JSON. Every scalar of a spec's variables, mounts and hooks is a string, except a hook's
// timeout.
bj::value json_of(const Field& field) {
  if (field.is_null()) return nullptr;
  if (field.is_scalar()) {
    const std::string text = field.text().value_or("");
    return field.key() == "timeout" ? json::parse(text).value_or(nullptr) : bj::value(text);
  }
  bj::value whole = field.is_list() ? bj::value(bj::array()) : bj::value(bj::object());
  for (const Field& child : field.children())
    (field.is_list() ? whole.get_array().emplace_back(nullptr) : whole.get_object()[child.key()]) = json_of(child);
  return whole;
}

Result<std::optional<bj::object>> read_driver_edits(const std::string& host, const std::string& path) {
  if (!os::exists(path)) return std::nullopt;
  INSPAN_TRY(document, config::read_yaml_file(path));
  const std::optional<Field> common = Field(document, nullptr).given("containerEdits");
  if (!common || !common->given("mounts")) return std::nullopt;
  for (const Field& mount : common->given("mounts")->children()) {
    // A spec that has outlived its driver would keep every container from starting.
    if (!resolve_in_root(host, json::text_at(json_of(mount), "/hostPath"))) return std::nullopt;
  }
  bj::object edits;
  for (const char* key : {"env", "mounts", "hooks"}) {
    if (const std::optional<Field> part = common->given(key)) edits[key] = json_of(*part);
  }
  return edits;
}

}  // namespace

Result<std::optional<std::string>> publish_driver_device(const std::string& host, const std::string& cdi_folder) {
  const std::string path = cdi_folder + kOwnSpec;
  INSPAN_TRY(edits, read_driver_edits(host, cdi_folder + kManagementSpec));
  if (!edits) {
    ::unlink(path.c_str());
    return std::nullopt;
  }
  bj::object spec{{"cdiVersion", "0.5.0"}, {"kind", kOwnKind}};
  spec["devices"].emplace_array().emplace_back(bj::object{{"name", kOwnDevice}, {"containerEdits", *edits}});
  if (const std::string text = json::indented(spec); os::read_file(path).value_or("") != text)
    INSPAN_CHECK(os::replace_file(path, text, os::Durability::process_crash));
  return fmt::format("{}={}", kOwnKind, kOwnDevice);
}

}  // namespace inspan::kube
