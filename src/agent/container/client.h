// Calls to a container engine.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <boost/json/value.hpp>

#include "base/net/http.h"

namespace inspan::container {

// Paths have no version, since no one version is taken by both old and new engines.
struct Call {
  std::string method = "GET";
  std::string path;
  std::map<std::string, std::string> query;
  boost::json::value body;
  net::Headers headers;
  Duration patience = std::chrono::minutes(2);
  std::function<bool()> abandon;
  std::function<void(const boost::json::value&)> on_line;  // for an answer that comes as lines of JSON
};

// An engine that does not answer is `unavailable`. A refusal has the engine's own words, and is `not_found`,
// `conflict`, `no_space` or `failed`.
Result<boost::json::value> call(const std::string& socket, const Call& request);

Error refusal(int status, std::string_view words);

// At a JSON pointer. Whatever is missing or of another type is empty.
std::string text_at(const boost::json::value& value, std::string_view pointer);
std::int64_t number_at(const boost::json::value& value, std::string_view pointer);
bool flag_at(const boost::json::value& value, std::string_view pointer);
boost::json::array list_at(const boost::json::value& value, std::string_view pointer);
std::vector<std::string> texts_at(const boost::json::value& value, std::string_view pointer);

// With its anonymous volumes. One that is already gone is no failure.
Result<> remove_container(const std::string& socket, const std::string& name);

}  // namespace inspan::container
