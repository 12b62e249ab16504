#include "base/net/http_client.h"

#include <optional>

#include "base/net/http_server.h"
#include "unit/loopback.h"

namespace inspan::net {
namespace {

using namespace std::chrono_literals;

// A client, and a server whose every byte the test writes.
class HttpClients : public OnLoopback {
 protected:
  void ask(HttpClient& asker, Duration timeout = 1h) {
    outcome.reset();
    asker.send({"GET", {{"runs"}, {}}, {}, ""}, timeout, [this](Result<Response> got) { outcome = std::move(got); });
  }

  void await_request() {
    await([&] { return served && served->received.ends_with("\r\n\r\n"); });
  }

  std::string await_failure() {
    await([&] { return outcome.has_value(); });
    if (outcome->has_value()) return "no failure";
    EXPECT_EQ(outcome->error().kind, ErrorKind::unavailable);
    return outcome->error().message;
  }

  Address always_answering(const Response& response) {
    return listen([this, response](StreamPtr stream) {
      serve_http(loop, {std::move(stream)},
                 [response](const Result<Request>& /*unused*/, const Reply& reply) { reply.send(response); });
    });
  }

  std::shared_ptr<RawPeer> served;
  std::optional<Result<Response>> outcome;
  HttpClient client{loop, {listen([this](StreamPtr stream) { served = raw_peer(std::move(stream)); })}};
};

TEST_F(HttpClients, ASilentServerTimesOut) {
  ask(client, 20ms);
  EXPECT_EQ(await_failure(), "no answer in " + inspan::to_text(Duration(20ms)));
}

TEST_F(HttpClients, AResponseThatIsCutOffIsAFailureOfARequestThatMayHaveTakenEffect) {
  ask(client);
  await_request();
  send(*served, "HTTP/1.1 200 OK\r\ncontent-length: 10\r\n\r\nhalf");
  served->stream->close();
  EXPECT_EQ(await_failure(), "connection closed");
  EXPECT_TRUE(client.reached());
}

TEST_F(HttpClients, AnOversizeResponseNamesTheLimitForResponses) {
  ask(client);
  await_request();
  send(*served, "HTTP/1.1 200 OK\r\ncontent-length: 300000000\r\n\r\n");
  EXPECT_EQ(await_failure(), "the body is larger than the limit of 256MB");
}

TEST_F(HttpClients, ACancelledRequestHangsUpAndTheNextOneGetsANewConnection) {
  ask(client);
  await_request();
  client.cancel();
  EXPECT_EQ(await_failure(), "it was interrupted");
  read_to_end(std::exchange(served, nullptr));
  ask(client);
  await_request();
  send(*served, "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok");
  await([&] { return outcome.has_value(); });
  EXPECT_EQ(outcome->value().body, "ok");
}

TEST_F(HttpClients, AStandbysHintLeadsToTheLeader) {
  const Address leader = always_answering({200, {}, "the leader"});
  HttpClient other(loop, {always_answering({503, {{kStandbyHeader, "http://" + to_text(leader)}}, ""})});
  ask(other);
  await([&] { return outcome.has_value(); });
  EXPECT_EQ(outcome->value().body, "the leader");
}

}  // namespace
}  // namespace inspan::net
