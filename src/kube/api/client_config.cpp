#include "kube/api/client_config.h"

#include <algorithm>

#include <boost/algorithm/string/split.hpp>
#include <boost/algorithm/string/trim.hpp>

#include "base/os/digest.h"
#include "base/os/file.h"
#include "base/os/system.h"
#include "config/schema/yaml.h"

namespace inspan::kube {
namespace {

using config::Field;

Result<std::string> text_in(const Field& entry, std::string_view key) {
  return entry.given(key) ? entry.given(key)->text() : std::string();
}

Result<std::string> path_in(const Field& entry, std::string_view key) {
  INSPAN_TRY(path, text_in(entry, key));
  return path.empty() || path.starts_with('/') ? path : fmt::format("{}/{}", entry.folder(), path);
}

// Reads a PEM text from the field KEY-data, or else from the file that the field KEY names.
Result<> read_pem(const Field& entry, const std::string& key, std::string& pem) {
  INSPAN_TRY(data, text_in(entry, key + "-data"));
  INSPAN_TRY(path, path_in(entry, key));
  const std::optional<std::string> decoded = os::from_base64(data);
  if (!decoded) return entry.given(key + "-data")->error("expected base64");
  INSPAN_TRY(bytes, !data.empty() || path.empty() ? *decoded : entry.given(key)->with_location(os::read_file(path)));
  pem = std::move(bytes);
  return {};
}

// Returns the named entry of a `kind`, which is cluster, user or context. The first file that has the name gives the
// whole entry.
Result<Field> entry_of(const std::vector<Field>& files, const std::string& kind, const std::string& name) {
  for (const Field& root : files) {
    for (const Field& each : root.given(kind + "s") ? root.given(kind + "s")->children() : std::vector<Field>()) {
      if (text_in(each, "name") == name && each.given(kind)) return *each.given(kind);
    }
  }
  return files.front().error("it has no {} named {}{}", kind, shown(name),
                             files.size() > 1 ? ", nor have the other files of KUBECONFIG" : "");
}

Result<std::string> proxy_of(const Field& cluster) {
  INSPAN_TRY(url, text_in(cluster, "proxy-url"));
  // kubectl lets a SOCKS proxy resolve the server's name, which libcurl calls socks5h.
  if (url.starts_with("socks5://")) return url.insert(url.find(':'), "h");
  if (url.empty() || url.starts_with("http://") || url.starts_with("https://")) return url;
  return cluster.given("proxy-url")->error("expected an address that begins with http://, https:// or socks5://");
}

Result<std::vector<std::string>> exec_command_of(const Field& exec) {
  INSPAN_TRY(version, text_in(exec, "apiVersion"));
  std::vector<std::string> argv{
      "env", fmt::format(
                 R"(KUBERNETES_EXEC_INFO={{"apiVersion":"{}","kind":"ExecCredential","spec":{{"interactive":false}}}})",
                 version)};
  const auto each_of = [&](const char* key) {
    return exec.given(key) ? exec.given(key)->children() : std::vector<Field>();
  };
  for (const Field& variable : each_of("env")) {
    INSPAN_TRY(name, text_in(variable, "name"));
    INSPAN_TRY(value, text_in(variable, "value"));
    argv.push_back(fmt::format("{}={}", name, value));
  }
  INSPAN_TRY(command, text_in(exec, "command"));
  if (command.empty()) return exec.error("it needs a command");
  argv.push_back(command.find('/') == std::string::npos ? command : *path_in(exec, "command"));
  for (const Field& argument : each_of("args")) {
    INSPAN_TRY(word, argument.text());
    argv.push_back(word);
  }
  return argv;
}

Result<> read_user(const Field& user, ClientConfig& access) {
  for (const char* key : {"auth-provider", "username", "as"}) {
    if (user.given(key)) return user.given(key)->error("this is not supported; give a token, a certificate or exec");
  }
  INSPAN_CHECK(read_pem(user, "client-certificate", access.tls.certificate));
  INSPAN_CHECK(read_pem(user, "client-key", access.tls.key));
  INSPAN_TRY(token, text_in(user, "token"));
  INSPAN_TRY(token_file, path_in(user, "tokenFile"));
  INSPAN_TRY(exec_command, user.given("exec") ? exec_command_of(*user.given("exec")) : std::vector<std::string>());
  std::tie(access.token, access.token_file, access.exec_command) = std::tie(token, token_file, exec_command);
  return {};
}

Result<ClientConfig> read_kubeconfig(const std::vector<std::string>& paths, const std::optional<std::string>& wanted) {
  std::vector<config::Document> documents;
  for (const std::string& path : paths) {
    INSPAN_TRY(document, config::read_yaml_file(path));
    documents.push_back(std::move(document));
  }
  std::vector<Field> files;
  std::string name = wanted.value_or("");
  for (const config::Document& document : documents) {
    INSPAN_TRY(current, text_in(files.emplace_back(document, nullptr), "current-context"));
    if (name.empty()) name = current;
  }
  if (name.empty()) return files.front().error("it has no current-context; name a context");
  INSPAN_TRY(context, entry_of(files, "context", name));
  INSPAN_TRY(cluster, text_in(context, "cluster").and_then([&](const std::string& own) {
    return entry_of(files, "cluster", own);
  }));
  INSPAN_TRY(user,
             text_in(context, "user").and_then([&](const std::string& own) { return entry_of(files, "user", own); }));
  INSPAN_TRY(server, text_in(cluster, "server"));
  INSPAN_TRY(name_space, text_in(context, "namespace"));
  if (!server.starts_with("http")) return cluster.error("it needs a server, such as https://HOST:6443");
  ClientConfig access{server.substr(0, server.find_last_not_of('/') + 1), name_space.empty() ? "default" : name_space};
  INSPAN_CHECK(read_pem(cluster, "certificate-authority", access.tls.authority));
  const auto skip_verify = cluster.given("insecure-skip-tls-verify");
  access.tls.skip_verify = skip_verify && skip_verify->as_boolean() == true;
  INSPAN_TRY(server_name, text_in(cluster, "tls-server-name"));
  INSPAN_TRY(proxy, proxy_of(cluster));
  std::tie(access.tls.server_name, access.proxy) = std::tie(server_name, proxy);
  return read_user(user, access).map([&] { return access; });
}

Result<ClientConfig> read_service_account(const std::string& host) {
  const std::string folder = "/var/run/secrets/kubernetes.io/serviceaccount/";
  INSPAN_TRY(authority, os::read_file(folder + "ca.crt"));
  INSPAN_TRY(name_space, os::read_file(folder + "namespace"));
  return ClientConfig{
      .server = fmt::format("https://{}:{}", host.find(':') == std::string::npos ? host : "[" + host + "]",
                            os::variable("KUBERNETES_SERVICE_PORT").value_or("443")),
      .name_space = boost::trim_copy(name_space),
      .tls = {authority},
      .token_file = folder + "token"};
}

}  // namespace

Result<ClientConfig> read_client_config(const std::optional<std::string>& path,
                                        const std::optional<std::string>& context) {
  if (path) return read_kubeconfig({*path}, context);
  if (const auto list = os::variable("KUBECONFIG")) {
    std::vector<std::string> paths;
    boost::split(paths, *list, [](char letter) { return letter == ':'; });
    std::erase_if(paths, [](const std::string& each) { return !os::exists(each); });
    if (paths.empty()) return fail(ErrorKind::invalid, "none of the files that KUBECONFIG names exists: {}", *list);
    return read_kubeconfig(paths, context);
  }
  if (const auto host = os::variable("KUBERNETES_SERVICE_HOST")) return read_service_account(*host);
  return read_kubeconfig({os::variable("HOME").value_or("") + "/.kube/config"}, context);
}

}  // namespace inspan::kube
