// A blocking client for Kubernetes' API server. Any threads may call it at the same time.
#pragma once

#include <mutex>

#include "kube/api/client_config.h"
#include "kube/api/values.h"

namespace inspan::kube {

using Query = std::map<std::string, std::string>;

struct Reply {
  int status = 0;
  Json body;

  bool ok() const { return status / 100 == 2; }

  // Returns the error of a failed call. It has the API server's own message, which for a missing RBAC right names the
  // account, the verb and the resource.
  Error refusal() const;
};

class Client {
 public:
  Client(ClientConfig access, std::stop_token stop) : access_(std::move(access)), stop_(std::move(stop)) {}

  const std::string& name_space() const { return access_.name_space; }

  // Makes one request. It fails as fetch::send does, so an HTTP error is a Reply and no failure. A PATCH is a JSON
  // merge patch.
  Result<Reply> call(const std::string& method, const std::string& path, const Json& body = {});

  // Lists objects page by page, and returns the list's resourceVersion. If the continue token expires, it calls
  // `on_start` again and starts over.
  Result<std::string> list(const std::string& path, Query query, const std::function<void()>& on_start,
                           const std::function<void(const Json&)>& on_item);

  // Watches objects for some minutes, and advances `version` as it goes. It fails with `not_found` if that
  // resourceVersion is too old, and the caller must then list again.
  Result<> watch(const std::string& path, std::string& version,
                 const std::function<void(const Json&, bool gone)>& on_item);

 private:
  Result<fetch::Request> request_for(const std::string& path);
  Result<Reply> send(const fetch::Request& request);
  Result<> run_credential_plugin();

  ClientConfig access_;
  std::stop_token stop_;
  // The mutex guards the credentials in `access_`, and their expiry.
  std::mutex mutex_;
  Time fresh_until_;  // The time at which the credentials must be renewed.
};

}  // namespace inspan::kube
