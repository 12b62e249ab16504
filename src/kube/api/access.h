// How Kubernetes' API server is reached: from a kubeconfig, or from a pod's service account.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/fetch/fetch.h"

namespace inspan::kube {

struct Access {
  std::string server;
  std::string name_space = "default";
  fetch::Request::Tls tls;
  std::string token;
  std::string token_file;           // which is replaced now and then
  std::vector<std::string> helper;  // a command that prints an ExecCredential
  std::string proxy;
};

// With no path: the files of KUBECONFIG, merged as kubectl merges them, or else the service account, or else
// ~/.kube/config.
Result<Access> read_access(const std::optional<std::string>& path, const std::optional<std::string>& context);

}  // namespace inspan::kube
