// A blocking client for the Docker Engine API, over the engine's Unix socket.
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

// A request to the engine. Paths have no API version, since no one version is accepted by both old and new engines.
struct Call {
  std::string method = "GET";
  std::string path;
  std::map<std::string, std::string> query;
  boost::json::value body;
  net::Headers headers;
  // How long the engine may stay silent.
  Duration timeout = std::chrono::minutes(2);
  // If set, this is asked several times a second whether to give up.
  std::function<bool()> should_cancel;
  std::function<void(const boost::json::value&)> on_line;  // Takes each line of an answer that comes as lines of JSON.
};

// Sends the request, and returns the answer's JSON. An engine that does not answer is an `unavailable` error. A refusal
// has the engine's own words, and is `not_found`, `conflict`, `no_space` or `failed`.
Result<boost::json::value> call(const std::string& socket, const Call& request);

Error engine_error(int status, std::string_view words);

// These functions return the value at a JSON pointer. A value that is missing or of another type is returned as empty.
std::string text_at(const boost::json::value& value, std::string_view pointer);
std::int64_t number_at(const boost::json::value& value, std::string_view pointer);
bool flag_at(const boost::json::value& value, std::string_view pointer);
boost::json::array list_at(const boost::json::value& value, std::string_view pointer);
std::vector<std::string> texts_at(const boost::json::value& value, std::string_view pointer);

// Removes a container with its anonymous volumes. A container that is already gone counts as removed.
Result<> remove_container(const std::string& socket, const std::string& name);

}  // namespace inspan::container
