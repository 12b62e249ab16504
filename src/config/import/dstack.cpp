// Converts dstack's server/config.yml into the config.yml of inspan's server.
#include <algorithm>
#include <map>

#include <boost/json/value.hpp>

#include "base/text/ascii.h"
#include "config/import/converters.h"
#include "config/schema/yaml.h"
#include "config/task/sourcing.h"

namespace inspan::importing {
namespace bj = boost::json;
namespace {

bool are_equal(const Field& a, const Field& b) {
  if (a.is_scalar() || b.is_scalar()) return a.text() && b.text() == *a.text();
  return std::ranges::equal(a.children(), b.children(),
                            [](const Field& x, const Field& y) { return x.key() == y.key() && are_equal(x, y); });
}

Result<> convert_name(const Field& from, std::string_view key, bj::value& to, Notes& notes) {
  INSPAN_TRY(field, required(from, key));
  INSPAN_TRY(name, config::kCloudName.read(field));
  notes.mark_handled(field);
  to = name;
  return {};
}

Result<> convert_image(const Field& images, bj::object& backend, Notes& notes) {
  notes.add_for_keys(images, {{"cpu", "a backend has one 'image', for machines with and without GPUs"}});
  const std::optional<Field> image = images.given("nvidia");
  if (!image) return {};
  INSPAN_TRY(name, notes.text(*image, "name"));
  backend["image"] = name;
  if (image->given("owner") && notes.text(*image, "owner") != "self")
    notes.add(*image->given("owner"), "only Amazon's images and yours are found by name; put the AMI's id in 'image'");
  notes.add_for_keys(*image, {{"user", "it is not needed, since a machine is set up by its user data"}});
  return {};
}

Result<> convert_aws(const Field& from, const std::string& name, bj::object& backend, Notes& notes) {
  if (!backend.contains("regions"))
    notes.add_shallow(from, "without 'regions', inspan rents only in the region of your AWS settings; list the others");
  if (const std::optional<Field> creds = from.given("creds")) {
    if (creds->given("access_key") || creds->given("secret_key") || notes.text(*creds, "type") != "default") {
      backend["profile"] = "inspan-" + name;
      notes.add(*creds, fmt::format("credentials are not copied; as the server's account, enter them with `aws "
                                    "configure --profile inspan-{}`",
                                    name));
    }
  }
  if (from.given("vpc_name")) INSPAN_CHECK(convert_name(from, "vpc_name", backend["vpc"], notes));
  INSPAN_TRY(vpcs, members_of(from, "vpc_ids"));
  const bj::value* const regions = backend.if_contains("regions");
  if (vpcs.size() == 1 && !backend.contains("vpc") && regions != nullptr && *regions == bj::array{vpcs[0].key()}) {
    INSPAN_CHECK(convert_name(*from.given("vpc_ids"), vpcs[0].key(), backend["vpc"], notes));
  } else if (!vpcs.empty()) {
    notes.add(*from.given("vpc_ids"),
              "a backend has one 'vpc', and without it uses the default VPC; give yours one name and put that in "
              "'vpc', or list a backend for each region");
  }
  INSPAN_TRY(default_vpcs, notes.boolean(from, "default_vpcs", true));
  if (!default_vpcs && !backend.contains("vpc"))
    notes.add(*from.given("default_vpcs"), "the default VPC is used unless you set 'vpc'");
  INSPAN_TRY(public_ips, notes.boolean(from, "public_ips", true));
  if (!public_ips) backend["public_ips"] = false;
  if (from.given("iam_instance_profile"))
    INSPAN_CHECK(convert_name(from, "iam_instance_profile", backend["iam_instance_profile"], notes));
  if (const std::optional<Field> images = from.given("os_images")) INSPAN_CHECK(convert_image(*images, backend, notes));
  notes.add_for_keys(
      from, {{"tags", "put them under 'tags' in each fleet's file"},
             {"security_group_id", "inspan makes a group for each fleet; narrow its port 22 with 'ssh_from'"}});
  return {};
}

Result<bj::object> backend_of(const Field& from, const std::string& type, const std::string& name, Notes& notes) {
  bj::object backend{{"type", type}};
  if (name != type) backend["name"] = name;
  if (const std::optional<Field> regions = from.given("regions")) {
    INSPAN_TRY(names, config::kCloudNames.read(*regions));
    backend["regions"] = bj::array(names.begin(), names.end());
    notes.mark_handled(*regions);
  }
  if (type == "aws") {
    INSPAN_CHECK(convert_aws(from, name, backend, notes));
  } else if (const std::optional<Field> creds = from.given("creds")) {
    const std::string file = fmt::format("~/.{}-key", name);
    backend["api_key_file"] = file;
    notes.add(*creds, fmt::format("credentials are not copied; as the server's account, put the API key in {}", file));
  }
  return backend;
}

// The backends converted so far. A backend belongs to a project in dstack and to the cluster in inspan, so identical
// backends become one.
struct Backends {
  std::map<std::string, Field> sources;  // Each backend's mapping in dstack's file, by its name in inspan.
  bj::array ours;

  Result<> add(const Field& from, const std::string& project, Notes& notes) {
    INSPAN_TRY(type, notes.text(from, "type").map(lower_case));
    if (type != "aws" && type != "lambda") {
      notes.add(from, fmt::format("inspan has no backend for {}; join its machines as a fleet over SSH, or rent them "
                                  "with a program of yours and 'type: command'",
                                  shown(type)));
      return {};
    }
    for (const auto& [name, source] : sources) {
      if (!are_equal(source, from)) continue;
      notes.add(from, fmt::format("it is the same as the backend {}, which serves every project", name));
      return {};
    }
    const std::string name = sources.contains(type) ? type + "-" + sanitized_name(project, "-", 40) : type;
    if (!sources.emplace(name, from).second) return from.error("the project has two backends of this type; keep one");
    if (name != type) {
      notes.add_shallow(from,
                        fmt::format("it is named {0}, and every project can use it; write 'backends: [{0}]' in the "
                                    "fleets that should",
                                    name));
    }
    INSPAN_TRY(backend, backend_of(from, type, name, notes));
    ours.push_back(std::move(backend));
    return {};
  }
};

}  // namespace

Result<std::string> from_dstack_server(const Field& root, Notes& notes) {
  Backends backends;
  std::set<std::string> names;
  INSPAN_TRY(projects, mappings_in(root, "projects"));
  for (const Field& project : projects) {
    if (const std::optional<Field> token = project.given("token"))
      return token->error(
          "this is the file of dstack's CLI; import server/config.yml, and use `inspan login` for this");
    INSPAN_TRY(typed, notes.text(project, "name"));
    const std::string name = sanitized_project_name(typed);
    if (!names.insert(name).second) return project.error("this too would be the project {}; rename one", name);
    if (name != "main") notes.add(*project.given("name"), fmt::format("run `inspan project add {}`", name));
    INSPAN_TRY(listed, mappings_in(project, "backends"));
    for (const Field& backend : listed) INSPAN_CHECK(backends.add(backend, name, notes));
  }
  notes.add_for_keys(root,
                     {{"encryption",
                       "keys are not copied, since the server encrypts with a 'secret-key' of its own; enter each "
                       "secret again with `inspan secret set NAME`"},
                      {"default_permissions",
                       "only administrators manage projects and fleets, and only managers secrets; give roles with "
                       "`inspan user add NAME --role ROLE` or `--admin`"},
                      {"plugins", "inspan has none; put rules for runs under 'limits' in a project's file"}});
  bj::object settings;
  if (!backends.ours.empty()) settings["backends"] = std::move(backends.ours);
  return config::yaml_text(settings);
}

}  // namespace inspan::importing
