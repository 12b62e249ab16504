// Blocking calls to Kubernetes' API server, from any threads.
#pragma once

#include <mutex>

#include "kube/api/access.h"
#include "kube/api/values.h"

namespace inspan::kube {

using Query = std::map<std::string, std::string>;

struct Reply {
  int status = 0;
  Json body;

  bool ok() const { return status / 100 == 2; }

  // With the server's own words, which for a missing right name the account, the verb and the resource.
  Error refusal() const;
};

class Client {
 public:
  Client(Access access, std::stop_token stop) : access_(std::move(access)), stop_(std::move(stop)) {}

  const std::string& name_space() const { return access_.name_space; }

  // Fails as fetch::send does. A PATCH is a merge patch.
  Result<Reply> call(const std::string& method, const std::string& path, const Json& body = {});

  // Page by page, and from the start again if that takes too long. Gives the list's version.
  Result<std::string> list(const std::string& path, Query query, const std::function<void()>& on_start,
                           const std::function<void(const Json&)>& on_item);

  // For some minutes, moving `version` on. Fails as `not_found` if that is too old, and then it takes a new list.
  Result<> watch(const std::string& path, std::string& version,
                 const std::function<void(const Json&, bool gone)>& on_item);

 private:
  Result<fetch::Request> request_for(const std::string& path);
  Result<Reply> send(const fetch::Request& request);
  Result<> ask_helper();

  Access access_;
  std::stop_token stop_;
  std::mutex mutex_;
  Time fresh_until_;  // of the credentials
};

}  // namespace inspan::kube
