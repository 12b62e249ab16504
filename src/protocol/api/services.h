// The API's views of services and dev environments.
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
  std::string state;  // One of pending, starting, ready, failing, unreachable, draining and stopping.
  std::optional<std::string> node;
  int attempts = 0;
  double gpus = 0;
  int in_flight = 0;
  std::optional<std::string> reason;
};
INSPAN_FIELDS(ReplicaView, name, group, version, state, node, attempts, gpus, in_flight, reason)

// A service's traffic over the last minute, or over the part of it that the proxy has seen. A latency is the time to
// the first byte of the answer.
struct TrafficView {
  Duration span_ms{};
  int requests = 0;
  int failures = 0;  // The requests that were answered with 5xx, or cut off.
  double requests_per_second = 0;
  std::optional<double> median_latency_ms;
  std::optional<double> p99_latency_ms;
  int in_flight = 0;  // This field and the next are the counts at present.
  int waiting = 0;
};
INSPAN_FIELDS(TrafficView, span_ms, requests, failures, requests_per_second, median_latency_ms, p99_latency_ms,
              in_flight, waiting)

struct ServiceView {
  std::optional<std::string> url;
  // The service's address with an origin of its own, which is the one for browsers.
  std::optional<std::string> own_url;
  bool auth = true;
  std::optional<std::string> model;
  std::optional<std::string> model_url;  // The base_url for an OpenAI client.
  int version = 0;
  // The rollout is complete: the service has the replicas that it wants, all ready and of `version`.
  bool settled = false;
  std::optional<std::string> setback;  // Why the rollout of the last version was abandoned.
  int wanted = 0;
  int ready = 0;
  std::vector<ReplicaView> replicas;
  TrafficView traffic;
};
INSPAN_FIELDS(ServiceView, url, own_url, auth, model, model_url, version, settled, setback, wanted, ready, replicas,
              traffic)

// How to get into a dev environment. `link` and `ssh` work once `inspan attach` has been run.
struct EnvironmentView {
  std::optional<Ide> ide;
  std::optional<std::string> link;
  std::string ssh;
  std::optional<std::string> folder;
  bool keeps_folder = false;
  std::optional<Duration> inactivity_duration_ms;
};
INSPAN_FIELDS(EnvironmentView, ide, link, ssh, folder, keeps_folder, inactivity_duration_ms)

// A short-lived URL that logs a browser in to a service. The route's path calls it an entrance.
struct LoginLink {
  std::string url;
};
INSPAN_FIELDS(LoginLink, url)

struct LoginLinkRequest {
  std::string path = "/";
};
INSPAN_FIELDS(LoginLinkRequest, path)

}  // namespace inspan::api
