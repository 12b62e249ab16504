#include "server/http/listen_config.h"

#include "base/os/file.h"
#include "base/os/network.h"
#include "base/os/system.h"
#include "base/text/text.h"
#include "server/auth/identity.h"

namespace inspan::server {
namespace {

// Returns the subject alternative names of the server's certificate. They are for curl and browsers that are given
// ca.pem, since inspan's own programs go by the fingerprint.
std::vector<std::string> own_names(const ListenConfig& listen_config) {
  std::vector<std::string> names = os::own_addresses();
  names.insert(names.end(), {"localhost", "127.0.0.1", "::1", os::host_name()});
  for (const net::Address& address :
       net::parse_server_urls(listen_config.public_url).value_or(std::vector<net::Address>())) {
    names.push_back(address.host);
  }
  return names;
}

Result<net::Credentials> read_credentials(const std::string& chain_path, const std::string& key_path) {
  INSPAN_TRY(chain, os::read_file(chain_path));
  INSPAN_TRY(key, os::read_file(key_path));
  return net::Credentials{chain, key};
}

}  // namespace

Result<std::shared_ptr<net::TlsServer>> open_tls(const ListenConfig& listen_config, const std::string& folder,
                                                 const config::ServerSettings& settings) {
  if (!listen_config.tls) return nullptr;
  std::vector<std::string> names = own_names(listen_config);
  if (settings.service_domain) names.push_back("*." + *settings.service_domain);
  INSPAN_TRY(authority, open_certificate_authority(folder, false));
  INSPAN_TRY(own, net::issue_certificate(authority, names));
  std::optional<net::Credentials> given;
  std::optional<net::Wildcard> wildcard;
  if (settings.tls_certificate && !listen_config.only_cluster_certificate) {
    INSPAN_TRY(read, read_credentials(*settings.tls_certificate, *settings.tls_key));
    given = std::move(read);
  }
  if (settings.service_certificate) {
    INSPAN_TRY(read, read_credentials(*settings.service_certificate, *settings.service_key));
    wildcard = {*settings.service_domain, std::move(read)};
  }
  return net::TlsServer::make(own, given, wildcard);
}

ListenConfig listen_config_of(const net::Listener& listener, const config::ServerSettings& settings) {
  const bool tls = !listener.on_loopback() || settings.tls_certificate || settings.service_certificate;
  const net::Address bound = listener.address();
  const auto url = [&](const std::string& host) {
    return (tls ? "https://" : "http://") + to_text(net::Address{host, bound.port});
  };
  const bool is_wildcard = bound.host == "0.0.0.0" || bound.host == "::";
  const std::string local = !is_wildcard ? bound.host : bound.host == "::" ? "::1" : "127.0.0.1";
  // The URL has an IP address, since a machine's name often means nothing to other machines.
  const std::vector<std::string> addresses = is_wildcard ? os::own_addresses() : std::vector<std::string>();
  const std::string own = url(addresses.empty() ? local : addresses.front());
  return {tls, url(local), settings.url.value_or(own), false, bound.host, own};
}

Result<> check_service_domain(const ListenConfig& listen_config, const config::ServerSettings& settings,
                              const std::string& folder) {
  const std::optional<std::string>& domain = settings.service_domain;
  for (const net::Address& own :
       net::parse_server_urls(listen_config.public_url).value_or(std::vector<net::Address>())) {
    if (!domain || !equals_ignore_case(own.host.substr(own.host.find('.') + 1), *domain) ||
        equals_ignore_case(own.host, *domain))
      continue;
    return fail(
        ErrorKind::invalid,
        "{}/config.yml: services.domain: the server's own name, {}, would be a service's; choose one such as apps.{}",
        folder, own.host, *domain);
  }
  return {};
}

void accept_requests(net::Loop& loop, net::Listener& listener, const std::shared_ptr<net::TlsServer>& tls,
                     const std::function<void(net::StreamPtr)>& serve) {
  listener.accept([&loop, serve, tls](net::StreamPtr stream) {
    if (!tls) return serve(std::move(stream));
    tls->secure(loop, std::move(stream), [serve](Result<net::StreamPtr> secured) {
      if (secured) serve(std::move(*secured));
    });
  });
}

}  // namespace inspan::server
