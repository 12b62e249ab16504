#include "agent/container/client.h"

#include <ranges>
#include <thread>

#include "base/json/text.h"
#include "base/net/local_http.h"
#include "base/text/text.h"

namespace inspan::container {
namespace {

namespace bj = boost::json;

const bj::value& value_at(const bj::value& value, std::string_view pointer) {
  static const bj::value kNothing;
  bj::error_code ignored;
  const bj::value* found = value.find_pointer(pointer, ignored);
  return found == nullptr ? kNothing : *found;
}

}  // namespace

Error engine_error(int status, std::string_view words) {
  constexpr std::size_t kMaxLength = 600;
  const std::string message = printable(words.substr(0, std::min(words.find_last_not_of(" \n") + 1, kMaxLength)));
  if (words.find("no space left on device") != std::string_view::npos) {
    return {ErrorKind::no_space, "the disk of the node's container engine is full: " + message};
  }
  if (status == 404) return {ErrorKind::not_found, message};
  return {status == 409 ? ErrorKind::conflict : ErrorKind::failed, message};
}

Result<bj::value> call(const std::string& socket, const Call& request) {
  net::LocalCall local{
      socket, {request.method, {{}, request.query}, request.headers}, request.timeout, request.should_cancel};
  for (const auto step : std::views::split(request.path, '/'))
    local.request.target.path.emplace_back(step.begin(), step.end());
  if (!request.body.is_null()) {
    local.request.headers["content-type"] = "application/json";
    local.request.body = json::compact(request.body);
  }
  std::string unread;
  const auto take_lines = [&](std::string_view piece) {
    unread += piece;
    for (std::size_t end = 0; (end = unread.find('\n')) != std::string::npos; unread.erase(0, end + 1)) {
      if (const auto line = json::parse(std::string_view(unread).substr(0, end))) request.on_line(*line);
    }
  };
  if (request.on_line) local.on_body = take_lines;

  const Result<net::Response> response = net::call_local(local);
  if (!response) {
    return fail(
        ErrorKind::unavailable, "the container engine at {} does not answer: {}{}", socket, response.error().message,
        response.error().kind == ErrorKind::forbidden ? "; run the agent as root or in the socket's group" : "");
  }
  if (request.on_line) take_lines("\n");
  bj::value body = json::parse(response->body).value_or(nullptr);
  if (response->status < 400) return body;
  return fail(engine_error(response->status, body.is_object() ? text_at(body, "/message") : response->body));
}

std::string text_at(const bj::value& value, std::string_view pointer) {
  const bj::string* text = value_at(value, pointer).if_string();
  return text == nullptr ? "" : std::string(*text);
}

std::int64_t number_at(const bj::value& value, std::string_view pointer) {
  const std::int64_t* number = value_at(value, pointer).if_int64();
  return number == nullptr ? 0 : *number;
}

bool flag_at(const bj::value& value, std::string_view pointer) {
  const bool* flag = value_at(value, pointer).if_bool();
  return flag != nullptr && *flag;
}

bj::array list_at(const bj::value& value, std::string_view pointer) {
  const bj::array* list = value_at(value, pointer).if_array();
  return list == nullptr ? bj::array() : *list;
}

std::vector<std::string> texts_at(const bj::value& value, std::string_view pointer) {
  std::vector<std::string> texts;
  for (const bj::value& item : list_at(value, pointer)) texts.push_back(text_at(item, ""));
  return texts;
}

Result<> remove_container(const std::string& socket, const std::string& name) {
  // An engine refuses while it is still dealing with the container's end, or with an earlier removal.
  constexpr int kTries = 25;
  for (int tried = 1;; ++tried) {
    const auto removed =
        call(socket, {.method = "DELETE", .path = "containers/" + name, .query = {{"force", "1"}, {"v", "1"}}});
    if (removed || removed.error().kind == ErrorKind::not_found) return {};
    if (removed.error().kind == ErrorKind::unavailable || tried == kTries) return fail(removed.error());
    std::this_thread::sleep_for(std::chrono::milliseconds(10 * tried));
  }
}

}  // namespace inspan::container
