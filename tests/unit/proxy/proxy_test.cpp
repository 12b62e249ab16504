// Runs the proxy on its own thread. The test's thread plays the clients, the replicas and the rest of the server.
#include "server/proxy/proxy.h"

#include <mutex>

#include <gmock/gmock.h>

#include "base/os/digest.h"
#include "unit/ids.h"
#include "unit/loopback.h"
#include "unit/proxy/fake_job.h"

namespace inspan::proxy {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::EndsWith;
using testing::HasSubstr;
using testing::StartsWith;

constexpr TokenId kGoodToken(42);

class Proxies : public OnLoopback {
 protected:
  void TearDown() override { proxy->stop(); }

  Hooks fake_hooks() {
    Hooks hooks;
    hooks.authorize = [this](const Credential& credential, const std::function<void(Result<Token>)>& done) {
      loop.post([this, credential, done] {
        if (is_store_stalled) return stalled_lookups.push_back(done);
        credential.token == kGoodToken ? done(Token{.id = kGoodToken})
                                       : done(fail(ErrorKind::unauthorized, "no token"));
      });
    };
    hooks.rights_version = [] { return 1; };
    hooks.sign = [](const std::string& text) { return os::hmac_hex("key", text); };
    hooks.join_session = [this](const ReplicaInfo& replica, os::Fd socket) {
      loop.post([this, name = replica.name, shared = std::make_shared<os::Fd>(std::move(socket))] {
        jobs[name].attach(loop, std::move(*shared));
      });
    };
    hooks.report = [this](ProxyEvent event) {
      const std::scoped_lock lock(mutex);
      events.push_back(std::move(event));
    };
    return hooks;
  }

  ReplicaInfo& add_replica(const std::string& name) {
    const AttemptKey key{service.id, static_cast<int>(service.replicas.size()), 1};
    return service.replicas.emplace_back(
        ReplicaInfo{.key = key, .name = name, .port = 8000, .ready = true, .start_timeout = 1h});
  }

  // Tells the proxy of `service`, and waits until it has acted on that. The proxy takes its calls in order, so it has
  // done so once it describes a service that was put later.
  void put_service() {
    proxy->put(service);
    proxy->put({.id = (marker = marker.next()), .project = "lab", .name = "marker"});
    await([&] {
      api::ServiceView view;
      proxy->describe(marker, view);
      return view.url.has_value();
    });
    proxy->remove(marker);
  }

  api::ServiceView described() const {
    api::ServiceView view;
    for (const ReplicaInfo& replica : service.replicas)
      view.replicas.push_back({.name = replica.name, .state = "ready"});
    proxy->describe(service.id, view);
    return view;
  }

  template <class Event>
  std::optional<Event> latest() {
    const std::scoped_lock lock(mutex);
    std::optional<Event> found;
    for (const ProxyEvent& event : events) {
      if (const auto* each = std::get_if<Event>(&event)) found = *each;
    }
    return found;
  }

  void await_unhealthy(const std::string& reason) {
    await([&] { return latest<ReplicaUnhealthy>().value_or(ReplicaUnhealthy()).reason.ends_with(reason); });
  }

  std::shared_ptr<RawPeer> request(const std::string& start = "GET /", const std::string& headers = "") {
    return call(front, start + " HTTP/1.1\r\nhost: web.services.test\r\nconnection: close\r\n" + headers + "\r\n");
  }

  // Waits for the next request to reach a replica, and returns its stream.
  std::uint32_t next_request_at(const std::string& name) {
    await([&] { return !jobs[name].requests.empty(); });
    return std::exchange(jobs[name].requests, {}).front();
  }

  void expect_served_by(const std::string& name, const std::shared_ptr<RawPeer>& client) {
    await([&] { return !jobs[name].requests.empty() || client->is_closed; });
    if (!client->is_closed) jobs[name].answer(next_request_at(name), 200, "from " + name);
    EXPECT_THAT(read_to_end(client), AllOf(StartsWith("HTTP/1.1 200"), EndsWith("from " + name)));
  }

  // Follows a login link to a service that needs a token, and returns the session cookie as NAME=VALUE.
  std::string log_in() {
    service.spec.auth = true;
    add_replica("a");
    put_service();
    const std::string link = proxy->login_link(service.id, kGoodToken, "/").value();
    const std::string response = read_to_end(request("GET " + link.substr(link.find("/.inspan"))));
    const std::string header = "set-cookie: ";
    const std::string cookie = response.substr(response.find(header) + header.size());
    return cookie.substr(0, cookie.find(';'));
  }

  ServiceInfo service{.id = 7_run, .project = "lab", .name = "web", .spec = {.auth = false}};
  RunId marker{100};
  std::map<std::string, FakeJob> jobs;
  bool is_store_stalled = false;
  std::vector<std::function<void(Result<Token>)>> stalled_lookups;
  std::mutex mutex;  // The mutex guards `events`, which the proxy's thread adds to.
  std::vector<ProxyEvent> events;
  std::unique_ptr<Proxy> proxy =
      Proxy::start({.public_url = "http://server.test", .domain = "services.test"}, fake_hooks());
  net::Address front = listen([this](net::StreamPtr stream) { proxy->take_connection({std::move(stream)}); });
};

TEST_F(Proxies, ARequestForAReplicaThatNeverConnectsFailsAtTheWaitTimeout) {
  service.spec.wait_timeout = 1s;
  jobs["a"].is_reachable = false;
  add_replica("a");
  put_service();
  EXPECT_THAT(read_to_end(request()), AllOf(StartsWith("HTTP/1.1 503"), HasSubstr("within its wait_timeout of 1s")));
  EXPECT_EQ(described().replicas[0].state, "unreachable");
  EXPECT_FALSE(latest<ReplicaUnhealthy>());
}

TEST_F(Proxies, AWaitingRequestIsServedOnceTheReplicaConnects) {
  jobs["a"].is_reachable = false;
  add_replica("a");
  put_service();
  const auto client = request();
  await([&] { return described().traffic.waiting == 1 && jobs["a"].is_attached(); });
  jobs["a"].open_tunnel();
  expect_served_by("a", client);
}

TEST_F(Proxies, ARequestThatOneReplicaRefusesGoesToAnother) {
  jobs["a"].is_listening = false;
  jobs["b"].is_reachable = false;
  add_replica("a");
  add_replica("b");
  put_service();
  const auto client = request("POST /");
  await([&] { return described().replicas[0].reason == "nothing listens on port 8000"; });
  EXPECT_EQ(described().replicas[0].state, "failing");
  jobs["b"].open_tunnel();
  expect_served_by("b", client);
}

TEST_F(Proxies, AStartingReplicaIsUnhealthyAfterItsStartTimeoutAndReadyOnlyOnceItListens) {
  jobs["a"].is_listening = false;
  ReplicaInfo& replica = add_replica("a");
  replica.ready = false;
  replica.start_timeout = 1s;
  put_service();
  await_unhealthy("it was not ready within its start_timeout of 1s; nothing listens on port 8000");
  EXPECT_FALSE(latest<ReplicaReady>());
  jobs["a"].is_listening = true;
  await([&] { return latest<ReplicaReady>().has_value(); });
  EXPECT_EQ(latest<ReplicaReady>()->key, replica.key);
}

TEST_F(Proxies, AReplicaThatFailsItsProbeIsReportedAndGetsNoRequestUntilItPasses) {
  jobs["a"].health_status = 500;
  add_replica("a").probes = {{.url = "/health", .fail_after = 0s}};
  put_service();
  await_unhealthy("probe 1: it answers 500");
  const auto client = request();
  await([&] { return described().traffic.waiting == 1; });
  EXPECT_TRUE(jobs["a"].requests.empty());
  jobs["a"].health_status = 200;
  expect_served_by("a", client);
}

TEST_F(Proxies, ADrainingReplicaFinishesItsRequestTakesNoOtherAndIsThenReportedDrained) {
  add_replica("a");
  put_service();
  const auto early = request();
  const std::uint32_t stream = next_request_at("a");
  service.replicas[0].is_draining = true;
  put_service();
  const auto late = request();
  await([&] { return described().traffic.waiting == 1; });
  EXPECT_FALSE(latest<ReplicaDrained>());

  jobs["a"].answer(stream, 200, "done");
  EXPECT_THAT(read_to_end(early), EndsWith("done"));
  await([&] { return latest<ReplicaDrained>().has_value(); });
  EXPECT_EQ(latest<ReplicaDrained>()->key, service.replicas[0].key);
  add_replica("b");
  put_service();
  expect_served_by("b", late);
}

TEST_F(Proxies, AReplicaWhoseRequestNeverEndsIsReportedDrainedAtTheDrainTimeout) {
  service.spec.drain_timeout = 1s;
  add_replica("a");
  put_service();
  const auto client = request();
  next_request_at("a");
  service.replicas[0].is_draining = true;
  put_service();
  await([&] { return latest<ReplicaDrained>().has_value(); });
  EXPECT_EQ(described().replicas[0].in_flight, 1);
}

TEST_F(Proxies, WhenTheTunnelIsLostAGetIsTriedAgainAndAPostIsNot) {
  add_replica("a");
  put_service();
  const auto get = request("GET /");
  next_request_at("a");
  const auto post = request("POST /");
  next_request_at("a");
  jobs["a"].hang_up();
  EXPECT_THAT(read_to_end(post), AllOf(StartsWith("HTTP/1.1 502"), HasSubstr("the connection to a was lost")));
  expect_served_by("a", get);
}

TEST_F(Proxies, AClientThatHangsUpEndsItsRequestAtTheReplica) {
  add_replica("a");
  put_service();
  const auto client = request();
  const std::uint32_t stream = next_request_at("a");
  client->stream->close();
  await([&] { return !jobs["a"].open_streams.contains(stream); });
}

TEST_F(Proxies, ARequestForAServiceWithNoReplicasAsksForOne) {
  service.spec.replicas = {0, 2};
  service.spec.scaling = Scaling{.target = 1000};
  service.desired_replicas[service.spec.all_groups().front().name] = 0;
  put_service();
  const auto client = request();
  await([&] { return latest<ReplicasWanted>().has_value(); });
  EXPECT_EQ(latest<ReplicasWanted>()->service, service.id);
  EXPECT_EQ(latest<ReplicasWanted>()->count, 1);
}

TEST_F(Proxies, WaitingRequestsAreRefusedWhenTheirServiceStops) {
  put_service();
  const auto client = request();
  await([&] { return described().traffic.waiting == 1; });
  service.is_stopping = true;
  put_service();
  EXPECT_THAT(read_to_end(client), AllOf(StartsWith("HTTP/1.1 503"), HasSubstr("web is being stopped")));
}

TEST_F(Proxies, StoppingTheProxyEndsRequestsThatWaitForAnAnswerAReplicaOrTheStore) {
  add_replica("a");
  put_service();
  const auto for_answer = request();
  next_request_at("a");
  service.replicas[0].is_draining = true;
  put_service();
  const auto for_replica = request();
  await([&] { return described().traffic.waiting == 1; });
  service.spec.auth = is_store_stalled = true;
  put_service();
  const auto for_store = request();
  await([&] { return !stalled_lookups.empty(); });

  proxy->stop();
  stalled_lookups.front()(Token());
  for (const auto& client : {for_answer, for_replica, for_store}) EXPECT_EQ(read_to_end(client), "");
  await([&] { return !jobs["a"].is_attached(); });
}

TEST_F(Proxies, TheSessionCookieCountsAfterACookieWhoseNameEndsWithItsName) {
  const std::string cookie = log_in();
  const std::string name = cookie.substr(0, cookie.find('='));
  expect_served_by("a", request("GET /", fmt::format("cookie: my_{}=1; {}\r\n", name, cookie)));
  EXPECT_THAT(read_to_end(request("GET /", fmt::format("cookie: my_{}\r\n", cookie))), StartsWith("HTTP/1.1 401"));
}

TEST_F(Proxies, TheSessionCookieCountsAfterABadCookieOfTheSameName) {
  const std::string cookie = log_in();
  const std::string bad = cookie.substr(0, cookie.size() - 1) + "x";
  expect_served_by("a", request("GET /", fmt::format("cookie: {}; {}\r\n", bad, cookie)));
  EXPECT_THAT(read_to_end(request("GET /", fmt::format("cookie: {}\r\n", bad))), StartsWith("HTTP/1.1 401"));
}

}  // namespace
}  // namespace inspan::proxy
