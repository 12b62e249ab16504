#include "kube/api/client.h"

#include <boost/algorithm/string/trim.hpp>

#include "base/json/time.h"
#include "base/os/file.h"
#include "base/os/program.h"
#include "base/os/system.h"
#include "base/text/text.h"

namespace inspan::kube {

using namespace std::chrono_literals;
using json::text_at;

Error Reply::refusal() const {
  const std::string said = printable(text_at(body, "/message"));
  if (status == 401) return {ErrorKind::unauthorized, "Kubernetes does not accept the credentials"};
  if (status == 403) return {ErrorKind::forbidden, "Kubernetes refuses: " + said};
  const ErrorKind kind = status == 404 || status == 410 ? ErrorKind::not_found : ErrorKind::failed;
  return {kind, fmt::format("Kubernetes answers {}: {}", status, said)};
}

Result<> Client::run_credential_plugin() {
  INSPAN_TRY(ran, os::run_program(access_.exec_command, "", 1min, stop_));
  const Json said = json::parse(ran.output).value_or(Json());
  access_.token = text_at(said, "/status/token");
  if (const std::string certificate = text_at(said, "/status/clientCertificateData"); !certificate.empty())
    std::tie(access_.tls.certificate, access_.tls.key) = std::pair(certificate, text_at(said, "/status/clientKeyData"));
  if (ran.code != 0 || object_at(said, "/status").empty())
    return fail(ErrorKind::unavailable, "the kubeconfig's command gave no credentials: {}", ran.error_text);
  fresh_until_ = json::parse_time(text_at(said, "/status/expirationTimestamp")).value_or(os::now() + 1h) - 1min;
  return {};
}

Result<fetch::Request> Client::request_for(const std::string& path) {
  const std::scoped_lock lock(mutex_);
  if (os::now() >= fresh_until_ && !access_.token_file.empty()) {
    INSPAN_TRY(token, os::read_file(access_.token_file));
    access_.token = boost::trim_copy(token);
    fresh_until_ = os::now() + 1min;
  } else if (os::now() >= fresh_until_ && !access_.exec_command.empty()) {
    INSPAN_CHECK(run_credential_plugin());
  }
  fetch::Request request{.url = access_.server + path, .stop = stop_, .tls = access_.tls, .keeps_connection = true};
  request.proxy = access_.proxy;
  if (!access_.token.empty()) request.headers["Authorization"] = "Bearer " + access_.token;
  return request;
}

Result<Reply> Client::send(const fetch::Request& request) {
  const Result<fetch::Response> response = fetch::send(request);
  if (!response)
    return fail(response.error().kind, "cannot reach Kubernetes at {}: {}", access_.server, response.error().message);
  if (response->status == 401) {
    const std::scoped_lock lock(mutex_);
    fresh_until_ = {};
  }
  return Reply{response->status, json::parse(response->body).value_or(Json())};
}

Result<Reply> Client::call(const std::string& method, const std::string& path, const Json& body) {
  INSPAN_TRY(request, request_for(path).map_error(
                          [](const Error& error) { return Error{ErrorKind::unavailable, error.message}; }));
  request.method = method;
  request.headers["Content-Type"] = method == "PATCH" ? "application/merge-patch+json" : "application/json";
  if (!body.is_null()) request.body = json::compact(body);
  return send(request);
}

Result<std::string> Client::list(const std::string& path, Query query, const std::function<void()>& on_start,
                                 const std::function<void(const Json&)>& on_item) {
  constexpr int kMaxListStarts = 5;
  query["limit"] = "500";
  for (int starts = 0;;) {
    if (query["continue"].empty()) on_start();
    INSPAN_TRY(page, call("GET", path + "?" + fetch::encoded(query)));
    query["continue"] = page.ok() ? text_at(page.body, "/metadata/continue") : "";
    if (page.status == 410 && ++starts < kMaxListStarts) continue;
    if (!page.ok()) return fail(page.refusal());
    if (!page.body.is_object() || !page.body.get_object().contains("items"))
      return fail(ErrorKind::failed, "what answers at {} is not Kubernetes", access_.server);
    for (const Json& item : array_at(page.body, "/items")) on_item(item);
    if (query["continue"].empty()) return text_at(page.body, "/metadata/resourceVersion");
  }
}

Result<> Client::watch(const std::string& path, std::string& version,
                       const std::function<void(const Json&, bool)>& on_item) {
  const Query query{
      {"watch", "1"}, {"resourceVersion", version}, {"allowWatchBookmarks", "true"}, {"timeoutSeconds", "300"}};
  INSPAN_TRY(request, request_for(path + "?" + fetch::encoded(query)));
  bool expired = false;
  request.timeout = 320s;
  request.on_line = [&](std::string_view line) {
    const Json event = json::parse(line).value_or(Json());
    const std::string type = text_at(event, "/type");
    expired |= type == "ERROR";
    if (expired || object_at(event, "/object").empty()) return;
    version = text_at(event, "/object/metadata/resourceVersion");
    if (type != "BOOKMARK") on_item(event.at("object"), type == "DELETED");
  };
  INSPAN_TRY(reply, send(request));
  if (expired) return fail(ErrorKind::not_found, "the watch has expired");
  return reply.ok() ? Result<>() : fail(reply.refusal());
}

}  // namespace inspan::kube
