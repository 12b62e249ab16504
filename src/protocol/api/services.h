// Services and dev environments as the API shows them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/model/run.h"

namespace inspan::api {

struct ReplicaView {
  std::string name;
  std::string group;
  int version = 0;
  std::string state;  // pending, starting, ready, failing, unreachable, draining or stopping
  std::optional<std::string> node;
  int attempts = 0;
  double gpus = 0;
  int in_flight = 0;
  std::optional<std::string> reason;
};
INSPAN_FIELDS(ReplicaView, name, group, version, state, node, attempts, gpus, in_flight, reason)

// Over the last minute, or the part of it that has been seen. A latency is the time until an answer begins.
struct TrafficView {
  Duration span_ms{};
  int requests = 0;
  int failures = 0;  // answered with 5xx, or cut off
  double requests_per_second = 0;
  std::optional<double> median_latency_ms;
  std::optional<double> p99_latency_ms;
  int in_flight = 0;  // now, as is the next
  int waiting = 0;
};
INSPAN_FIELDS(TrafficView, span_ms, requests, failures, requests_per_second, median_latency_ms, p99_latency_ms,
              in_flight, waiting)

struct ServiceView {
  std::optional<std::string> url;
  std::optional<std::string> own_url;  // an origin of its own, which is where browsers go
  bool auth = true;
  std::optional<std::string> model;
  std::optional<std::string> model_url;  // the base_url of an OpenAI client
  int version = 0;
  bool settled = false;                // it has the replicas that it wants, all ready and of that version
  std::optional<std::string> setback;  // why the last version that it was given was given up
  int wanted = 0;
  int ready = 0;
  std::vector<ReplicaView> replicas;
  TrafficView traffic;
};
INSPAN_FIELDS(ServiceView, url, own_url, auth, model, model_url, version, settled, setback, wanted, ready, replicas,
              traffic)

// `link` and `ssh` work once `inspan attach` has been run.
struct EnvironmentView {
  std::optional<Ide> ide;
  std::optional<std::string> link;
  std::string ssh;
  std::optional<std::string> folder;
  bool keeps_folder = false;
  std::optional<Duration> inactivity_duration_ms;
};
INSPAN_FIELDS(EnvironmentView, ide, link, ssh, folder, keeps_folder, inactivity_duration_ms)

struct Entrance {
  std::string url;
};
INSPAN_FIELDS(Entrance, url)

struct EntranceRequest {
  std::string path = "/";
};
INSPAN_FIELDS(EntranceRequest, path)

}  // namespace inspan::api
