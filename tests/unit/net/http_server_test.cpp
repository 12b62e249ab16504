#include "base/net/http_server.h"

#include <thread>

#include <gmock/gmock.h>

#include "unit/loopback.h"

namespace inspan::net {
namespace {

using testing::AllOf;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

constexpr const char* kLastRequest = "GET /last HTTP/1.1\r\nconnection: close\r\n\r\n";

// A server that echoes each request's path and body, except that it leaves the answer to /hold to the test.
class HttpServers : public OnLoopback {
 protected:
  void handle(const Result<Request>& request, const Reply& reply) {
    if (!request)
      return reply.send({request.error().kind == ErrorKind::too_large ? 413 : 400, {}, request.error().message});
    const std::string path = to_text(request->target);
    handled.push_back(path);
    path == "/hold" ? held.push_back(reply) : reply.send({200, {}, path + request->body});
  }

  std::vector<std::string> handled;
  std::vector<Reply> held;
  std::vector<std::weak_ptr<Stream>> accepted;
  Address server = listen([this](const StreamPtr& stream) {
    accepted.push_back(stream);
    serve_http(loop, {stream},
               with_bodies([this](const Result<Request>& request, const Reply& reply) { handle(request, reply); }));
  });
};

TEST_F(HttpServers, ClientsThatStallInAHeadOrABodyHoldUpNobodyAndCanGoOn) {
  const auto in_head = call(server, "GET /head HTTP/1.1\r\nconnec");
  const auto in_body = call(server, "PUT /body HTTP/1.1\r\nconnection: close\r\ncontent-length: 4\r\n\r\nab");
  EXPECT_THAT(read_to_end(call(server, kLastRequest)), EndsWith("/last"));
  EXPECT_EQ(handled, std::vector<std::string>{"/last"});
  send(*in_head, "tion: close\r\n\r\n");
  send(*in_body, "cd");
  EXPECT_THAT(read_to_end(in_head), EndsWith("/head"));
  EXPECT_THAT(read_to_end(in_body), EndsWith("/bodyabcd"));
}

TEST_F(HttpServers, ARequestThatIsCutOffIsNotHandledAndItsConnectionIsFreed) {
  for (const char* start : {"GET / HT", "PUT / HTTP/1.1\r\ncontent-length: 4\r\n\r\nab",
                            "PUT / HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n2\r\nab\r\n"}) {
    const auto client = call(server, start);
    client->stream->end_output();
    EXPECT_EQ(read_to_end(client), "");
    EXPECT_TRUE(accepted.back().expired());
  }
  EXPECT_TRUE(handled.empty());
}

TEST_F(HttpServers, AnOversizeOrMalformedRequestIsRefusedWithTheReasonAndEndsTheConnection) {
  std::string many_headers;
  for (int number = 0; number < 101; ++number) many_headers += fmt::format("h{}: x\r\n", number);
  const std::vector<std::array<std::string, 3>> cases{
      {"big: " + std::string(20'000, 'x') + "\r\n\r\n", "413", "the headers are larger than the limit of 16KB"},
      {many_headers + "\r\n", "413", "there are more headers than the limit of 100"},
      {"content-length: 9000000\r\n\r\n", "413", "the body is larger than the limit of 8MB"},
      {"transfer-encoding: chunked\r\n\r\n900000\r\n", "413", "the body is larger than the limit of 8MB"},
      {"content-length: many\r\n\r\n", "400", "not valid HTTP"}};
  for (const auto& [rest, status, reason] : cases) {
    EXPECT_THAT(read_to_end(call(server, "PUT / HTTP/1.1\r\n" + rest)),
                AllOf(StartsWith("HTTP/1.1 " + status), HasSubstr("connection: close"), HasSubstr(reason)));
  }
  EXPECT_TRUE(handled.empty());
}

TEST_F(HttpServers, AnyThreadMayReplyAndOnlyTheFirstReplyCounts) {
  const auto client = call(server, std::string("GET /hold HTTP/1.1\r\n\r\n") + kLastRequest);
  await([&] { return !held.empty(); });
  const std::jthread worker([reply = held.front()] {
    reply.send({200, {}, "first"});
    reply.send({200, {}, "second"});
  });
  EXPECT_THAT(read_to_end(client), AllOf(HasSubstr("firstHTTP/1.1 200"), Not(HasSubstr("second")), EndsWith("/last")));
}

TEST_F(HttpServers, AReplyToAClientThatHasGoneFreesTheConnection) {
  const auto client = call(server, "GET /hold HTTP/1.1\r\n\r\n");
  await([&] { return !held.empty(); });
  client->stream->close();
  std::exchange(held, {}).front().send({200, {}, std::string(1 << 20, 'x')});
  await([&] { return accepted.front().expired(); });
}

}  // namespace
}  // namespace inspan::net
