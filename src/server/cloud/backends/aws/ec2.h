// Calls to EC2's query API.
#pragma once

#include <map>
#include <memory>
#include <pugixml.hpp>
#include <string>
#include <vector>

#include <tl/expected.hpp>

#include "config/cluster/server_settings.h"
#include "server/cloud/backends/aws/credentials.h"
#include "server/cloud/backends/backend.h"

namespace inspan::backends::aws {

using Fields = std::map<std::string, std::string>;

struct Refusal {
  std::string code;  // EC2's; empty where it did not answer
  Answer answer;
};

template <class T>
using Outcome = tl::expected<T, Refusal>;

// A part of an answer, which keeps the whole alive.
struct Xml {
  std::shared_ptr<const pugi::xml_document> document;
  pugi::xml_node node;

  std::string text(const char* path) const { return node.first_element_by_path(path).child_value(); }
  int number(const char* path) const { return node.first_element_by_path(path).text().as_int(); }
  std::vector<Xml> items(const char* path) const;
};

void add_filter(Fields& fields, const std::string& name, const std::vector<std::string>& values);
void add_tags(Fields& fields, const std::string& resource, const Tags& tags);
tl::unexpected<Refusal> denied(std::string message, Answer::Scope scope = Answer::Scope::region);

// For a call that makes something, which may exist already.
Outcome<Xml> unless_duplicate(Outcome<Xml> outcome);

class Ec2 {
 public:
  Ec2(const config::BackendSettings& settings, const std::stop_token& stop)
      : credentials(settings.profile, stop), endpoint_(settings.endpoint), stop_(stop) {}

  // A throttled call is tried a few times more.
  Outcome<Xml> call(const std::string& region, const std::string& action, Fields fields);

  // The items of every page.
  Outcome<std::vector<Xml>> describe(const std::string& region, const std::string& action, Fields fields,
                                     const char* set);

  Credentials credentials;

 private:
  Outcome<Xml> call_once(const std::string& region, const Fields& fields);

  std::optional<std::string> endpoint_;
  std::stop_token stop_;
};

}  // namespace inspan::backends::aws

// As INSPAN_TRY, for an Outcome.
#define INSPAN_ASK(name, expression)                                  \
  auto name##_outcome = (expression);                                 \
  if (!name##_outcome) return tl::unexpected(name##_outcome.error()); \
  [[maybe_unused]] auto& name = *name##_outcome
