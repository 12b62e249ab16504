#include "server/cloud/backends/aws/ec2.h"

#include <algorithm>
#include <cstdlib>
#include <thread>

#include "base/fetch/fetch.h"
#include "base/os/redaction.h"
#include "base/text/ascii.h"
#include "base/text/text.h"

namespace inspan::backends::aws {
namespace {

using Kind = BackendAnswer::Kind;
using Scope = BackendAnswer::Scope;

constexpr int kMaxTries = 4;
constexpr int kMaxPages = 1000;

bool is_among(std::string_view code, std::initializer_list<std::string_view> codes) {
  return std::ranges::count(codes, code) > 0;
}

BackendAnswer denial(Scope scope, std::string message) {
  return {.kind = Kind::denied, .message = std::move(message), .scope = scope};
}

// Classifies an error of EC2's: whether a retry can help, and how many offers the error holds for.
BackendAnswer ec2_result_of(int status, const std::string& code, const std::string& error_text) {
  if (code.empty()) return {Kind::unknown, fmt::format("EC2 answered with status {}", status)};
  const std::string message = printable(fmt::format("{} ({})", error_text.substr(0, 500), code));
  if (is_among(code, {"RequestLimitExceeded", "Throttling"})) return {Kind::busy, "throttled: " + message};
  if (is_among(code, {"InvalidClientTokenId", "SignatureDoesNotMatch", "ExpiredToken", "RequestExpired", "Blocked"}))
    return denial(Scope::backend, "AWS does not accept the credentials: " + message);
  if (is_among(code, {"AuthFailure", "OptInRequired", "PendingVerification"}))
    return denial(Scope::region, "AWS does not accept the credentials in this region: " + message);
  if (code == "AuthFailure.ServiceLinkedRoleCreationNotPermitted")
    return denial(Scope::spot, "the account's first spot machine takes iam:CreateServiceLinkedRole: " + message);
  if (code.ends_with("LimitExceeded") || code == "MaxSpotInstanceCountExceeded")
    return {Kind::unavailable, "the quota is used up: " + message};
  if (code.starts_with("Insufficient") ||
      is_among(code, {"Unsupported", "UnfulfillableCapacity", "SpotMaxPriceTooLow", "ReservationCapacityExceeded"}))
    return {Kind::unavailable, "no capacity: " + message};
  // EC2 gives these codes for an instance type that the region lacks, for example.
  if (is_among(code, {"InvalidParameterValue", "InvalidParameterCombination", "InvalidInstanceType"}))
    return {Kind::unavailable, message};
  if (status >= 500 || code == "IdempotentParameterMismatch") return {Kind::unknown, message};
  // Any other error may come from an IAM policy that allows only some instance types, so it holds for this offer alone.
  return denial(Scope::offer, message);
}

int next_index(const Parameters& parameters, std::string_view list, std::string_view part) {
  int index = 1;
  while (parameters.contains(fmt::format("{}.{}.{}", list, index, part))) ++index;
  return index;
}

}  // namespace

std::vector<Xml> Xml::items(const char* path) const {
  std::vector<Xml> all;
  for (const pugi::xml_node item : node.first_element_by_path(path).children("item")) all.push_back({document, item});
  return all;
}

void add_filter(Parameters& parameters, const std::string& name, const std::vector<std::string>& values) {
  const int index = next_index(parameters, "Filter", "Name");
  parameters[fmt::format("Filter.{}.Name", index)] = name;
  for (std::size_t at = 0; at < values.size(); ++at)
    parameters[fmt::format("Filter.{}.Value.{}", index, at + 1)] = values[at];
}

void add_tags(Parameters& parameters, const std::string& resource, const Tags& tags) {
  const std::string own =
      fmt::format("TagSpecification.{}", next_index(parameters, "TagSpecification", "ResourceType"));
  parameters[own + ".ResourceType"] = resource;
  int index = 0;
  for (const auto& [name, value] : tags) {
    parameters[fmt::format("{}.Tag.{}.Key", own, ++index)] = name;
    parameters[fmt::format("{}.Tag.{}.Value", own, index)] = value;
  }
}

tl::unexpected<Ec2Error> denied(std::string message, BackendAnswer::Scope scope) {
  return tl::unexpected(Ec2Error{"", denial(scope, std::move(message))});
}

Ec2Result<Xml> ignore_duplicate(Ec2Result<Xml> result) {
  return !result && result.error().code.ends_with(".Duplicate") ? Xml() : std::move(result);
}

Ec2Result<Xml> Ec2::call_once(const std::string& region, const Parameters& parameters) {
  // The region is validated because it comes from a catalog, and becomes part of a host name.
  if (!is_word(region, "-")) return denied(fmt::format("'{}' is not a region", printable(region)));
  const Result<AccessKeys> keys = credentials.keys();
  if (!keys) return denied("no credentials for AWS: " + keys.error().message, Scope::backend);
  fetch::Request request{.method = "POST",
                         .url = endpoint_.value_or(fmt::format("https://ec2.{}.amazonaws.com{}", region,
                                                               region.starts_with("cn-") ? ".cn" : "")) +
                                "/",
                         .headers = {{"Content-Type", "application/x-www-form-urlencoded"}},
                         .body = fetch::encoded(parameters),
                         .aws_scope = region + ":ec2",
                         .aws_keys = keys->id + ":" + keys->secret,
                         .stop = stop_};
  if (!keys->token.empty()) request.headers["X-Amz-Security-Token"] = keys->token;
  const Result<fetch::Response> response = fetch::send(request);
  if (!response) {
    return tl::unexpected(Ec2Error{"",
                                   {response.error().kind == ErrorKind::unavailable ? Kind::busy : Kind::unknown,
                                    "no answer from EC2: " + response.error().message}});
  }
  const auto document = std::make_shared<pugi::xml_document>();
  const bool is_whole = document->load_buffer(response->body.data(), response->body.size());
  Xml root{document, document->document_element()};
  if (response->status == 200 && is_whole && root.node.name() == parameters.at("Action") + "Response") return root;
  const std::string code = root.text("Errors/Error/Code");
  const std::string error_text = os::redacted(root.text("Errors/Error/Message"), {keys->id, keys->secret, keys->token});
  return tl::unexpected(Ec2Error{code, ec2_result_of(response->status, code, error_text)});
}

Ec2Result<Xml> Ec2::call(const std::string& region, const std::string& action, Parameters parameters) {
  parameters["Action"] = action;
  parameters["Version"] = "2016-11-15";
  Ec2Result<Xml> result = call_once(region, parameters);
  for (int tries = 1;
       tries < kMaxTries && !result && result.error().answer.kind == Kind::busy && !result.error().code.empty();
       ++tries) {
    if (stop_.stop_requested()) break;
    std::this_thread::sleep_for(Duration((100 + ::arc4random() % 100) << tries));
    result = call_once(region, parameters);
  }
  return result;
}

Ec2Result<std::vector<Xml>> Ec2::describe(const std::string& region, const std::string& action, Parameters parameters,
                                          const char* set) {
  std::vector<Xml> all;
  for (int page = 0; page < kMaxPages; ++page) {
    INSPAN_TRY_EC2(answer, call(region, action, parameters));
    std::ranges::move(answer.items(set), std::back_inserter(all));
    parameters["NextToken"] = answer.text("nextToken");
    if (parameters["NextToken"].empty()) return all;
  }
  return tl::unexpected(Ec2Error{"", {Kind::unknown, fmt::format("the answer to {} does not end", action)}});
}

}  // namespace inspan::backends::aws
