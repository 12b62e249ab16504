// Reads how to reach Kubernetes' API server, from a kubeconfig or from a pod's service account.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/fetch/fetch.h"

namespace inspan::kube {

// The address and credentials for Kubernetes' API server, like client-go's rest.Config.
struct ClientConfig {
  std::string server;
  std::string name_space = "default";
  fetch::Request::Tls tls;
  std::string token;
  std::string token_file;                 // A file with the token, which is replaced now and then.
  std::vector<std::string> exec_command;  // A credential plugin: a command that prints an ExecCredential.
  std::string proxy;
};

// Reads the kubeconfig at `path`. Without a path it reads the files of KUBECONFIG, merged as kubectl merges them, or
// else the service account, or else ~/.kube/config.
Result<ClientConfig> read_client_config(const std::optional<std::string>& path,
                                        const std::optional<std::string>& context);

}  // namespace inspan::kube
