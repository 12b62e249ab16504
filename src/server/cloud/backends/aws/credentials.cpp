#include "server/cloud/backends/aws/credentials.h"

#include <map>
#include <pugixml.hpp>
#include <sstream>

#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <boost/property_tree/ini_parser.hpp>

#include "base/fetch/fetch.h"
#include "base/json/text.h"
#include "base/os/file.h"
#include "base/os/program.h"
#include "base/os/system.h"
#include "base/text/encoding.h"
#include "base/text/text.h"

namespace inspan::backends::aws {
namespace {

using namespace std::chrono_literals;
using Profile = std::map<std::string, std::string>;

Result<> read_section(const char* variable, const char* name, const std::string& section, Profile& profile) {
  const std::string path =
      os::variable(variable).value_or(fmt::format("{}/.aws/{}", os::variable("HOME").value_or(""), name));
  if (!os::exists(path)) return {};
  INSPAN_TRY(bytes, os::read_file(path));
  INSPAN_TRY(text, decode_text(bytes, path));
  boost::property_tree::ptree sections;
  try {
    std::istringstream stream(text);
    boost::property_tree::read_ini(stream, sections);
  } catch (const boost::property_tree::ini_parser_error& error) {
    return fail(ErrorKind::invalid, "{}:{}: {}", path, error.line(), error.message());
  }
  if (const auto found = sections.find(section); found != sections.not_found()) {
    for (const auto& [key, value] : found->second) profile[key] = value.data();
  }
  return {};
}

Result<Profile> read_profile(const std::string& name) {
  Profile profile;
  INSPAN_CHECK(read_section("AWS_CONFIG_FILE", "config", name == "default" ? name : "profile " + name, profile));
  INSPAN_CHECK(read_section("AWS_SHARED_CREDENTIALS_FILE", "credentials", name, profile));
  return profile;
}

Result<AccessKeys> keys_in(const std::string& text, const char* source) {
  const boost::json::value parsed = json::parse(text).value_or(boost::json::value());
  AccessKeys keys{json::text_at(parsed, "/AccessKeyId"), json::text_at(parsed, "/SecretAccessKey"),
                  json::text_at(parsed, "/SessionToken") + json::text_at(parsed, "/Token")};
  if (keys.id.empty() || keys.secret.empty()) return fail(ErrorKind::failed, "{} gave no credentials", source);
  return keys;
}

Result<AccessKeys> from_program(const std::vector<std::string>& argv, const char* what, const std::stop_token& stop) {
  const Result<os::ProgramResult> ran = os::run_program(argv, "", 30s, stop);
  if (ran && ran->code == 0) return keys_in(ran->output, what);
  return fail(ErrorKind::failed, "{} failed: {}", what, ran ? ran->error_text : ran.error().message);
}

Result<AccessKeys> from_web_identity(const std::string& token_file, const std::string& region,
                                     const std::stop_token& stop) {
  INSPAN_TRY(token, os::read_file(token_file));
  INSPAN_TRY(
      response,
      fetch::send(
          {.method = "POST",
           .url = os::variable("AWS_ENDPOINT_URL_STS").value_or(fmt::format("https://sts.{}.amazonaws.com", region)),
           .body = fetch::encoded({{"Action", "AssumeRoleWithWebIdentity"},
                                   {"Version", "2011-06-15"},
                                   {"RoleArn", os::variable("AWS_ROLE_ARN").value_or("")},
                                   {"RoleSessionName", os::variable("AWS_ROLE_SESSION_NAME").value_or("inspan")},
                                   {"WebIdentityToken", boost::trim_copy(token)}}),
           .stop = stop}));
  pugi::xml_document document;
  document.load_buffer(response.body.data(), response.body.size());
  const pugi::xml_node given =
      document.document_element().child("AssumeRoleWithWebIdentityResult").child("Credentials");
  if (!given)
    return fail(ErrorKind::failed, "STS refused the web identity: {}",
                printable(document.document_element().child("Error").child_value("Message")));
  return AccessKeys{given.child_value("AccessKeyId"), given.child_value("SecretAccessKey"),
                    given.child_value("SessionToken")};
}

Result<AccessKeys> from_container(const std::string& url, const std::stop_token& stop) {
  const auto file = os::variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
  INSPAN_TRY(token, file ? os::read_file(*file) : os::variable("AWS_CONTAINER_AUTHORIZATION_TOKEN").value_or(""));
  INSPAN_TRY(body, fetch::body_of({.url = url,
                                   .headers = {{"Authorization", boost::trim_copy(token)}},
                                   .timeout = 5s,
                                   .bypass_proxy = true,
                                   .stop = stop}));
  return keys_in(body, "the container's endpoint");
}

Result<AccessKeys> from_instance(const std::stop_token& stop) {
  const std::string base =
      boost::trim_right_copy_if(os::variable("AWS_EC2_METADATA_SERVICE_ENDPOINT").value_or("http://169.254.169.254"),
                                [](char c) { return c == '/'; });
  INSPAN_TRY(token, fetch::body_of({.method = "PUT",
                                    .url = base + "/latest/api/token",
                                    .headers = {{"X-aws-ec2-metadata-token-ttl-seconds", "60"}},
                                    .timeout = 1s,
                                    .bypass_proxy = true,
                                    .stop = stop}));
  fetch::Request request{.url = base + "/latest/meta-data/iam/security-credentials/",
                         .headers = {{"X-aws-ec2-metadata-token", token}},
                         .timeout = 2s,
                         .bypass_proxy = true,
                         .stop = stop};
  INSPAN_TRY(role, fetch::body_of(request));
  request.url += boost::trim_copy(role);
  INSPAN_TRY(body, fetch::body_of(request));
  return keys_in(body, "the instance's role");
}

}  // namespace

std::string Credentials::default_region() const {
  for (const char* name : {"AWS_REGION", "AWS_DEFAULT_REGION"}) {
    if (const auto region = os::variable(name)) return *region;
  }
  Profile profile =
      read_profile(profile_.value_or(os::variable("AWS_PROFILE").value_or("default"))).value_or(Profile());
  return profile["region"].empty() ? "us-east-1" : profile["region"];
}

Result<AccessKeys> Credentials::find() const {
  if (const auto id = os::variable("AWS_ACCESS_KEY_ID"); id && !profile_)
    return AccessKeys{*id, os::variable("AWS_SECRET_ACCESS_KEY").value_or(""),
                      os::variable("AWS_SESSION_TOKEN").value_or("")};
  if (const auto file = os::variable("AWS_WEB_IDENTITY_TOKEN_FILE"); file && !profile_)
    return from_web_identity(*file, default_region(), stop_);

  const std::optional<std::string> named = profile_ ? profile_ : os::variable("AWS_PROFILE");
  INSPAN_TRY(profile, read_profile(named.value_or("default")));
  const auto needs_sign_in = [](const auto& entry) {
    return entry.first == "role_arn" || entry.first.starts_with("sso_") || entry.first == "login_session";
  };
  if (std::ranges::any_of(profile, needs_sign_in)) {
    return from_program(
        {"aws", "configure", "export-credentials", "--format", "process", "--profile", named.value_or("default")},
        "`aws configure export-credentials`", stop_);
  }
  if (profile.contains("aws_access_key_id"))
    return AccessKeys{profile["aws_access_key_id"], profile["aws_secret_access_key"], profile["aws_session_token"]};
  if (profile.contains("credential_process"))
    return from_program({"sh", "-c", profile["credential_process"]}, "credential_process", stop_);
  if (named) return fail(ErrorKind::not_found, "~/.aws has no credentials for the profile {}", printable(*named));

  if (const auto path = os::variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"))
    return from_container("http://169.254.170.2" + *path, stop_);
  if (const auto url = os::variable("AWS_CONTAINER_CREDENTIALS_FULL_URI")) return from_container(*url, stop_);
  if (!boost::iequals(os::variable("AWS_EC2_METADATA_DISABLED").value_or(""), "true")) {
    if (Result<AccessKeys> keys = from_instance(stop_)) return keys;
  }
  return fail(ErrorKind::not_found, "the server finds none in its environment, in ~/.aws, or as a role of its machine");
}

Result<AccessKeys> Credentials::keys() {
  const std::scoped_lock lock(mutex_);
  if (std::chrono::abs(os::now() - found_at_) < 1min) return keys_;
  INSPAN_TRY(found, find());
  found_at_ = os::now();
  return keys_ = std::move(found);
}

}  // namespace inspan::backends::aws
