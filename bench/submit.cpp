// inspan-bench-submit URL TOKEN COUNT EACH_SECOND TASK: submits the task so many times, with 64 requests in flight at
// most. A `#` in it stands for the submission's number. With a rate of 0 they go as fast as they are answered. With
// another they are due at that rate, have idempotency keys, and are timed from when they were due. Prints the seconds
// that it took, how many were placed, and the 50th, 99th and 100th percentile in milliseconds.
#include <algorithm>
#include <cstdio>
#include <deque>

#include <boost/algorithm/string/replace.hpp>

#include "base/net/http_client.h"
#include "base/os/system.h"
#include "protocol/api/routes.h"
#include "protocol/api/token.h"

namespace inspan {
namespace {

using namespace std::chrono_literals;

constexpr int kInFlight = 64;

struct Submitter {
  std::string token;
  int count = 0;
  int each_second = 0;
  std::string task;

  net::Loop loop;
  std::deque<net::HttpClient> clients;
  net::Target target = api::target_of(api::kSubmit, "{}");
  os::Steady::time_point began = os::Steady::now();
  int taken = 0;
  int placed = 0;
  std::vector<double> milliseconds;

  void take_next(net::HttpClient& client) {
    if (taken == count) return;
    const int number = taken++;
    if (each_second == 0) return send(client, number, os::Steady::now());
    const auto due = began + std::chrono::microseconds(1s) * number / each_second;
    loop.after(std::chrono::floor<Duration>(due - os::Steady::now()),
               [this, &client, number, due] { send(client, number, std::min(due, os::Steady::now())); });
  }

  void send(net::HttpClient& client, int number, os::Steady::time_point due) {
    net::Request request{"POST",
                         target,
                         {{"authorization", "Bearer " + token}},
                         boost::replace_all_copy(task, "#", std::to_string(number))};
    if (each_second > 0) request.headers["idempotency-key"] = os::random_hex(16);
    client.send(std::move(request), 1min, [this, &client, due](const Result<net::Response>& answer) {
      if (!answer || answer->status != 200) {
        fmt::print(stderr, "cannot submit: {}\n", answer ? answer->body : answer.error().message);
        return loop.stop();
      }
      milliseconds.push_back(std::chrono::duration<double, std::milli>(os::Steady::now() - due).count());
      placed += answer->body.find(R"("node":"node-)") == std::string::npos ? 0 : 1;
      std::ssize(milliseconds) == count ? loop.stop() : take_next(client);
    });
  }
};

}  // namespace
}  // namespace inspan

int main(int argc, char** argv) {
  using namespace inspan;
  const auto servers = net::parse_server_urls(argc == 6 ? argv[1] : "");
  if (!servers) return 2;
  Submitter all{argv[2], std::stoi(argv[3]), std::stoi(argv[4]), argv[5]};
  for (int client = 0; client < kInFlight; ++client)
    all.take_next(all.clients.emplace_back(all.loop, *servers, api::fingerprint_in(all.token)));
  all.loop.run();
  const std::chrono::duration<double> took = os::Steady::now() - all.began;
  std::vector<double>& times = all.milliseconds;
  if (std::ssize(times) < all.count) return 1;
  std::ranges::sort(times);
  fmt::print("{} {} {} {} {}\n", took.count(), all.placed, times[times.size() / 2], times[times.size() * 99 / 100],
             times.back());
  return 0;
}
