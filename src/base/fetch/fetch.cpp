#include "base/fetch/fetch.h"

#define CURL_DISABLE_DEPRECATION
#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <memory>

#include <boost/url/encode.hpp>
#include <boost/url/parse.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>
#include <boost/url/url.hpp>

#include "base/os/library.h"

namespace inspan::fetch {
namespace {

constexpr Bytes kMaxResponseBytes = kMegabyte * 256;

// The functions of libcurl, looked up at run time.
struct Curl {
  os::Library library{"libcurl.so.4"};

#define INSPAN_CURL(name) decltype(&::curl_##name) name = library.find<decltype(::curl_##name)>("curl_" #name)
  INSPAN_CURL(easy_init);
  INSPAN_CURL(easy_cleanup);
  INSPAN_CURL(easy_reset);
  INSPAN_CURL(easy_setopt);
  INSPAN_CURL(easy_getinfo);
  INSPAN_CURL(easy_perform);
  INSPAN_CURL(easy_strerror);
  INSPAN_CURL(slist_append);
  INSPAN_CURL(slist_free_all);
  INSPAN_CURL(global_init);
#undef INSPAN_CURL
  bool is_ready = library.is_complete() && global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
};

struct Receiver {
  const Request& request;
  Response& response;
  std::function<long()> status;
};

std::size_t on_bytes(const char* bytes, std::size_t /*one*/, std::size_t count, void* to) {
  const auto& receiver = *static_cast<const Receiver*>(to);
  std::string& text = receiver.response.body.append(bytes, count);
  if (receiver.request.on_line && receiver.status() == 200) {
    std::size_t start = 0;
    for (std::size_t end = 0; (end = text.find('\n', start)) != std::string::npos; start = end + 1)
      receiver.request.on_line(std::string_view(text).substr(start, end - start));
    text.erase(0, start);
  }
  return std::ssize(text) <= kMaxResponseBytes.value ? count : 0;
}

int on_progress(void* stop, curl_off_t /*unused*/, curl_off_t /*unused*/, curl_off_t /*unused*/,
                curl_off_t /*unused*/) {
  return static_cast<const std::stop_token*>(stop)->stop_requested() ? 1 : 0;
}

}  // namespace

Result<Response> send(const Request& request) {
  static const Curl curl;
  if (!curl.is_ready) return fail(ErrorKind::unavailable, "libcurl.so.4 cannot be loaded; install libcurl4");
  thread_local std::shared_ptr<CURL> kept;
  const auto handle =
      request.keeps_connection && kept ? kept : std::shared_ptr<CURL>(curl.easy_init(), curl.easy_cleanup);
  if (request.keeps_connection) kept = handle;
  // The handle is reset on return, so that a kept handle has no pointers to this call's variables.
  const std::unique_ptr<CURL, decltype(curl.easy_reset)> cleared(handle.get(), curl.easy_reset);
  std::unique_ptr<curl_slist, decltype(curl.slist_free_all)> headers(nullptr, curl.slist_free_all);
  for (const auto& [name, value] : request.headers) {
    if (value.find_first_of("\r\n") != std::string::npos)
      return fail(ErrorKind::unavailable, "its {} has a line break", name);
    headers.reset(curl.slist_append(headers.release(), fmt::format("{}: {}", name, value).c_str()));
  }
  Response response;
  std::array<char, CURL_ERROR_SIZE> cause{};
  const auto set = [&](CURLoption option, auto value) { return curl.easy_setopt(handle.get(), option, value); };
  set(CURLOPT_URL, request.url.c_str());
  decltype(headers) connect_to_list(nullptr, curl.slist_free_all);
  if (!request.tls.server_name.empty()) {
    // libcurl takes the certificate's name from the URL, so the URL gets that name and the connection is redirected.
    const auto parsed = boost::urls::parse_uri(request.url);
    if (!parsed) return fail(ErrorKind::unavailable, "{} is not a URL", request.url);
    const std::string connect_to_rule = fmt::format("::{}:", std::string(parsed->encoded_host()));
    const std::string host_header = fmt::format("Host: {}", std::string(parsed->encoded_host_and_port()));
    connect_to_list.reset(curl.slist_append(nullptr, connect_to_rule.c_str()));
    headers.reset(curl.slist_append(headers.release(), host_header.c_str()));
    set(CURLOPT_CONNECT_TO, connect_to_list.get());
    set(CURLOPT_URL, boost::urls::url(*parsed).set_host(request.tls.server_name).c_str());
  }
  // The successor of this option needs libcurl 7.85.
  set(CURLOPT_PROTOCOLS, static_cast<long>(CURLPROTO_HTTP | CURLPROTO_HTTPS));
  set(CURLOPT_USERAGENT, "inspan/" INSPAN_VERSION);
  set(CURLOPT_HTTPHEADER, headers.get());
  set(CURLOPT_FOLLOWLOCATION, request.follow_redirects ? 1L : 0L);
  set(CURLOPT_MAXREDIRS, 5L);
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_TIMEOUT_MS, static_cast<long>(request.timeout.count()));
  set(CURLOPT_CONNECTTIMEOUT, 10L);
  set(CURLOPT_ERRORBUFFER, cause.data());
  set(CURLOPT_WRITEFUNCTION, on_bytes);
  Receiver receiver{request, response, [&] {
                      long status = 0;
                      curl.easy_getinfo(handle.get(), CURLINFO_RESPONSE_CODE, &status);
                      return status;
                    }};
  set(CURLOPT_WRITEDATA, &receiver);
  set(CURLOPT_TCP_KEEPALIVE, 1L);
  const Request::Tls& tls = request.tls;
  for (const auto& [option, pem] : {std::pair(CURLOPT_CAINFO_BLOB, &tls.authority),
                                    {CURLOPT_SSLCERT_BLOB, &tls.certificate},
                                    {CURLOPT_SSLKEY_BLOB, &tls.key}}) {
    std::string bytes = *pem;
    curl_blob blob{bytes.data(), bytes.size(), CURL_BLOB_COPY};
    if (!bytes.empty()) set(option, &blob);
  }
  if (!tls.authority.empty()) set(CURLOPT_CAPATH, nullptr);
  set(CURLOPT_SSL_VERIFYPEER, tls.skip_verify ? 0L : 1L);
  set(CURLOPT_SSL_VERIFYHOST, tls.skip_verify ? 0L : 2L);
  set(CURLOPT_NOPROGRESS, 0L);
  set(CURLOPT_XFERINFOFUNCTION, on_progress);
  set(CURLOPT_XFERINFODATA, &request.stop);
  if (!request.proxy.empty()) {
    set(CURLOPT_PROXY, request.proxy.c_str());
    set(CURLOPT_NOPROXY, "");
  }
  if (request.bypass_proxy) set(CURLOPT_NOPROXY, "*");
  if (request.method != "GET") {
    set(CURLOPT_CUSTOMREQUEST, request.method.c_str());
    set(CURLOPT_POSTFIELDSIZE, static_cast<long>(request.body.size()));
    set(CURLOPT_POSTFIELDS, request.body.c_str());
  }
  if (!request.aws_scope.empty()) {
    // Without SigV4 support, libcurl would send the keys as a password.
    if (set(CURLOPT_AWS_SIGV4, ("aws:amz:" + request.aws_scope).c_str()) != CURLE_OK)
      return fail(ErrorKind::unavailable, "this libcurl cannot sign requests for AWS; that takes 7.75 or later");
    set(CURLOPT_USERPWD, request.aws_keys.c_str());
  }
  const CURLcode code = curl.easy_perform(handle.get());
  response.status = static_cast<int>(receiver.status());
  if (code == CURLE_OK) return response;
  constexpr std::array kBeforeSending{CURLE_URL_MALFORMAT,        CURLE_COULDNT_RESOLVE_PROXY,
                                      CURLE_COULDNT_RESOLVE_HOST, CURLE_COULDNT_CONNECT,
                                      CURLE_SSL_CONNECT_ERROR,    CURLE_PEER_FAILED_VERIFICATION};
  return fail(std::ranges::count(kBeforeSending, code) > 0 ? ErrorKind::unavailable : ErrorKind::failed, "{}",
              cause.front() != '\0' ? cause.data() : curl.easy_strerror(code));
}

Result<std::string> body_of(const Request& request) {
  INSPAN_TRY(response, send(request));
  if (response.status != 200) return fail(ErrorKind::failed, "it answered with status {}", response.status);
  return std::move(response.body);
}

std::string encoded(const std::map<std::string, std::string>& fields) {
  namespace urls = boost::urls;
  std::string text;
  for (const auto& [name, value] : fields) {
    text += fmt::format("{}{}={}", text.empty() ? "" : "&", urls::encode(name, urls::unreserved_chars),
                        urls::encode(value, urls::unreserved_chars));
  }
  return text;
}

}  // namespace inspan::fetch
