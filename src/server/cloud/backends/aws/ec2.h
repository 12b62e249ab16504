// A client for EC2's Query API.
#pragma once

#include <map>
#include <memory>
#include <pugixml.hpp>
#include <string>
#include <vector>

#include <tl/expected.hpp>

#include "server/cloud/backends/aws/credentials.h"
#include "server/cloud/backends/aws/settings.h"
#include "server/cloud/backends/backend.h"

namespace inspan::backends::aws {

using Parameters = std::map<std::string, std::string>;

// A failed call to EC2, with the answer that the backend gives for it.
struct Ec2Error {
  std::string code;  // EC2's error code, which is empty if EC2 gave none.
  BackendAnswer answer;
};

template <class T>
using Ec2Result = tl::expected<T, Ec2Error>;

// An element of an XML response. It keeps the whole document alive.
struct Xml {
  std::shared_ptr<const pugi::xml_document> document;
  pugi::xml_node node;

  std::string text(const char* path) const { return node.first_element_by_path(path).child_value(); }
  int number(const char* path) const { return node.first_element_by_path(path).text().as_int(); }
  std::vector<Xml> items(const char* path) const;
};

void add_filter(Parameters& parameters, const std::string& name, const std::vector<std::string>& values);
void add_tags(Parameters& parameters, const std::string& resource, const Tags& tags);
tl::unexpected<Ec2Error> denied(std::string message, BackendAnswer::Scope scope = BackendAnswer::Scope::region);

// Turns a "Duplicate" error into success, for a call that creates something which may exist already.
Ec2Result<Xml> ignore_duplicate(Ec2Result<Xml> result);

// Signs and sends calls to EC2. Calls block, and any thread may make them.
class Ec2 {
 public:
  Ec2(const Settings& settings, const std::stop_token& stop)
      : credentials(settings.profile, stop), endpoint_(settings.endpoint), stop_(stop) {}

  // Makes one call. A throttled call is retried a few times, with exponential backoff and jitter.
  Ec2Result<Xml> call(const std::string& region, const std::string& action, Parameters parameters);

  // Makes a paginated call, and returns the items under `set` of every page.
  Ec2Result<std::vector<Xml>> describe(const std::string& region, const std::string& action, Parameters parameters,
                                       const char* set);

  Credentials credentials;

 private:
  Ec2Result<Xml> call_once(const std::string& region, const Parameters& parameters);

  std::optional<std::string> endpoint_;
  std::stop_token stop_;
};

}  // namespace inspan::backends::aws

// Works like INSPAN_TRY, for an `Ec2Result`.
#define INSPAN_TRY_EC2(name, expression)                              \
  auto name##_outcome = (expression);                                 \
  if (!name##_outcome) return tl::unexpected(name##_outcome.error()); \
  [[maybe_unused]] auto& name = *name##_outcome
