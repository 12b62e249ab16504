#include "config/task/container.h"

#include "base/text/ascii.h"
#include "config/schema/codecs.h"
#include "config/task/names.h"
#include "config/task/paths.h"
#include "config/task/references.h"

namespace inspan::config {
namespace {

constexpr std::size_t kMaxImageLength = 512;
constexpr std::size_t kMaxUserLength = 255;
constexpr Bytes kMaxLoginBytes = kKilobyte * 16;  // Some registries take a whole key file as the password.

Result<std::string> read_image(const Field& field) {
  INSPAN_TRY(image, field.text("an image such as python:3.12"));
  INSPAN_CHECK(field.with_location(check_image(image)));
  return image;
}

Result<std::string> read_python(const Field& field) {
  const std::vector<std::string> versions = {"3.9", "3.10", "3.11", "3.12", "3.13", "3.14"};
  // 3.1 is what is left of 3.10 once JSON or another program's YAML parser has taken it for a number.
  if (field.text() == "3.1") return "3.10";
  INSPAN_TRY(index, read_choice(field, versions));
  return versions[index];
}

bj::object python_schema() {
  bj::object schema = schema_of({"string", "number"});
  schema["pattern"] = "^3\\.(9|1[0-4])$";
  return schema;
}

Result<std::string> read_user(const Field& field) {
  INSPAN_TRY(user, field.text("USER or USER:GROUP"));
  const auto valid = [](std::string_view part) { return is_word(part, "._-@") && !part.starts_with('-'); };
  const std::size_t colon = user.find(':');
  if (user.size() <= kMaxUserLength && valid(user.substr(0, colon)) &&
      (colon == std::string::npos || valid(user.substr(colon + 1)))) {
    return user;
  }
  return field.error("{} is not USER or USER:GROUP, as names or ids", shown(user));
}

Result<std::string> read_login_part(const Field& field) {
  INSPAN_TRY(text, field.text());
  if (Bytes{std::ssize(text)} > kMaxLoginBytes)
    return field.error("it is longer than the limit of {}", to_text(kMaxLoginBytes));
  INSPAN_CHECK(field.with_location(check_names_in_login(text)));
  return text;
}

const Table<RegistryAuth>& login_table() {
  constexpr Codec<std::string> kPart = {read_login_part, write_text, any_scalar_schema};
  static const Table<RegistryAuth> table = {
      .rows = {row("username", &RegistryAuth::username, kPart, "The user's name at the registry"),
               row("password", &RegistryAuth::password, kPart, "The password or token, best as ${{ secrets.NAME }}")},
      .required = {"username", "password"},
  };
  return table;
}

// Validates and normalizes one path of a mount. The path may have no colon, because container engines put one between a
// mount's paths and before its options.
Result<std::string> mount_path(std::string_view typed, const Field& location) {
  if (!typed.starts_with('/') || has_dot_dot(typed) || contains(typed, ":")) {
    return location.error("{} is not an absolute path without '..' or ':'", shown(typed));
  }
  INSPAN_CHECK(location.with_location(check_path(typed)));
  return normalized_path(std::string(typed));
}

Result<std::string> read_mount_path(const Field& field) {
  INSPAN_TRY(typed, field.text("an absolute path"));
  return mount_path(typed, field);
}

constexpr const char* kVolumeNameError =
    "a volume has one plain name, with no alternatives and no ${{ }}; name one, and its jobs run where it is";

Result<std::string> read_volume_name(const Field& field) {
  return field.is_list() || contains(field.text().value_or(""), "${{") ? field.error("{}", kVolumeNameError)
                                                                       : kName.read(field);
}

const Table<Volume>& volume_table() {
  constexpr Codec<std::string> kPath = {read_mount_path, write_text, [] { return pattern_schema("^/"); }};
  static const Table<Volume> table = {
      .rows = {{"instance_path", "The absolute path on the node", kPath.schema,
                [](const Field& field, Volume& volume) {
                  return read_mount_path(field).map([&](std::string path) { volume.instance_path = std::move(path); });
                },
                [](const Volume& volume) { return volume.name ? bj::value() : write_text(volume.instance_path); }},
               row("name", &Volume::name, Codec<std::string>{read_volume_name, write_text, kName.schema},
                   "In place of that: one of the project's volumes"),
               row("path", &Volume::path, kPath, "The absolute path in the container"),
               row("optional", &Volume::optional, kBoolean, "Leave it out on a node that lacks the path")},
      .required = {"path"},
  };
  return table;
}

Result<Volume> read_short_volume(const Field& field) {
  INSPAN_TRY(typed, field.text("/ON/NODE:/IN/CONTAINER"));
  if (contains(typed, "${{")) return field.error("{}", kVolumeNameError);
  const std::vector<std::string_view> parts = split(typed, ":");
  if (parts.size() != 2 || parts[0].empty()) {
    return field.error("{} is not /ON/NODE:/IN/CONTAINER{}", shown(typed),
                       parts.size() > 2 ? ", which takes no options" : "");
  }
  INSPAN_TRY(path, mount_path(parts[1], field));
  if (kName.read(Field::from_flag("", std::string(parts[0]))))
    return Volume{.path = path, .name = std::string(parts[0])};
  INSPAN_TRY(instance_path, mount_path(parts[0], field));
  return Volume{instance_path, path};
}

Result<Volume> read_volume(const Field& field) {
  INSPAN_TRY(volume, field.is_mapping() ? volume_table().read(field) : read_short_volume(field));
  if (volume.name.has_value() != volume.instance_path.empty())
    return field.error("give one of 'instance_path' and 'name'");
  if (volume.name && volume.optional) return field.error("only a path of the node can be optional");
  if (volume.path == "/") return field.error("nothing can be mounted over the container's /; name a folder in it");
  return std::move(volume);
}

constexpr Codec<Volume> kVolume = {
    read_volume,
    [](const Volume& volume) { return volume_table().write(volume); },
    [] { return volume_table().schema({"string", "object"}); },
};

using Volumes = ListOf<Volume, kVolume, 100>;

Result<std::vector<Volume>> read_volumes(const Field& field) {
  INSPAN_TRY(volumes, Volumes::read(field));
  INSPAN_CHECK(check_distinct(field, volumes, [](const Volume& volume) { return "the path " + shown(volume.path); }));
  return std::move(volumes);
}

}  // namespace

const Codec<std::string> kImage = {read_image, write_text, text_schema};
const Codec<std::string> kPython = {read_python, write_text, python_schema};
const Codec<std::string> kUser = {read_user, write_text, [] { return schema_of({"string", "integer"}); }};
const Codec<RegistryAuth> kRegistryAuth = kMapping<RegistryAuth, login_table>;
const Codec<std::vector<Volume>> kVolumes = {read_volumes, Volumes::write, Volumes::schema};

Result<> check_image(std::string_view image) {
  if (contains(image, "://"))
    return fail(ErrorKind::invalid, "an image has no scheme; remove all up to and with '://'");
  if (is_word(image, "._-/:@") && is_word(image.substr(0, 1), "") && is_word(image.substr(image.size() - 1), "._-") &&
      !has_dot_dot(image) && !contains(image, "//") && image.size() <= kMaxImageLength) {
    return {};
  }
  return fail(ErrorKind::invalid, "{} is not an image such as python:3.12 or ghcr.io/team/train:v2", shown(image));
}

}  // namespace inspan::config
