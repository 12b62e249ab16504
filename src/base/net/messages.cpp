#include "base/net/messages.h"

#include <algorithm>

#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/status.hpp>

#include "base/net/http.h"

namespace inspan::net {
namespace {

namespace http = boost::beast::http;
using boost::beast::error_code;
using Text = boost::beast::string_view;

// The limit is generous, because browsers send every cookie that any program on the host has set.
constexpr Bytes kMaxHeadBytes = kMaxHeaderSize * 4;

template <bool IsRequest>
class Reader final : public MessageReader, private http::basic_parser<IsRequest> {
  using Parser = http::basic_parser<IsRequest>;

 public:
  explicit Reader(bool has_no_body) {
    Parser::header_limit(kMaxHeadBytes.value);
    Parser::body_limit(UINT64_MAX);
    Parser::skip(has_no_body);
    head.fields.reserve(16);
  }

  Result<> read(std::string_view& bytes, std::string& body) override {
    body_ = &body;
    const bool had_head = has_head();
    error_code code;
    while (!bytes.empty() && !is_done() && !code && has_head() == had_head) {
      const std::size_t used = Parser::put(boost::asio::buffer(bytes), code);
      bytes.remove_prefix(used);
      head_size_ += had_head ? 0 : used;
    }
    // The parser has no limit of its own on a chunk's header or on trailers.
    const bool overflows = code == http::error::need_more && std::ssize(bytes) > kMaxHeadBytes.value;
    if (overflows || code == http::error::header_limit || std::cmp_greater(head_size_, kMaxHeadBytes.value))
      return fail(ErrorKind::too_large, "the headers are larger than the limit of {}", to_text(kMaxHeadBytes));
    if (code && code != http::error::need_more) return fail(ErrorKind::invalid, "not valid HTTP: {}", code.message());
    if (!had_head && has_head()) {
      head.chunked = Parser::chunked();
      head.keep_alive = Parser::keep_alive();
      if (const auto length = Parser::content_length()) head.length = *length;
    }
    return {};
  }

  bool has_head() const override { return Parser::is_header_done(); }
  bool is_done() const override { return Parser::is_done(); }
  bool ends_with_connection() const override { return has_head() && Parser::need_eof(); }

 private:
  void on_request_impl(http::verb /*unused*/, Text method, Text target, int version, error_code& /*unused*/) override {
    head.method = method;
    head.target = target;
    head.is_http_1_0 = version < 11;
  }

  void on_response_impl(int status, Text reason, int version, error_code& /*unused*/) override {
    head.status = status;
    head.reason = reason;
    head.is_http_1_0 = version < 11;
  }

  void on_field_impl(http::field /*unused*/, Text name, Text value, error_code& /*unused*/) override {
    if (has_head()) return;  // Trailers are dropped.
    std::string& lower = head.fields.emplace_back(Head::Field{name, value}).name;
    std::ranges::transform(lower, lower.begin(), boost::beast::detail::ascii_tolower);
  }

  std::size_t on_body_impl(Text bytes, error_code& /*unused*/) override {
    body_->append(bytes);
    return bytes.size();
  }

  std::size_t on_chunk_body_impl(std::uint64_t /*unused*/, Text bytes, error_code& code) override {
    return on_body_impl(bytes, code);
  }

  void on_header_impl(error_code& /*unused*/) override {}
  void on_body_init_impl(const boost::optional<std::uint64_t>& /*unused*/, error_code& /*unused*/) override {}
  void on_chunk_header_impl(std::uint64_t /*unused*/, Text /*unused*/, error_code& /*unused*/) override {}
  void on_finish_impl(error_code& /*unused*/) override {}

  std::string* body_ = nullptr;
  std::size_t head_size_ = 0;
};

}  // namespace

std::string_view Head::operator[](std::string_view name) const {
  const auto found = std::ranges::find(fields, name, &Field::name);
  return found == fields.end() ? std::string_view() : found->value;
}

std::unique_ptr<MessageReader> MessageReader::make(Kind kind) {
  if (kind == Kind::request) return std::make_unique<Reader<true>>(false);
  return std::make_unique<Reader<false>>(kind == Kind::response_to_head);
}

std::string_view reason_phrase(int status) {
  return http::obsolete_reason(http::int_to_status(status));
}

}  // namespace inspan::net
