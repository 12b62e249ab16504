// The parts of a spec that only a service has.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/types/describe.h"
#include "core/model/offer.h"
#include "core/model/resources.h"

namespace inspan {

struct Header {
  std::string name;
  std::string value;

  friend bool operator==(const Header&, const Header&) = default;
};
INSPAN_FIELDS(Header, name, value)

// An HTTP readiness and liveness probe. The URL, the body and the headers' values are templates. A 2xx response is a
// success.
struct Probe {
  std::string url = "/";
  std::string method = "GET";
  std::vector<Header> headers;
  std::optional<std::string> body;
  Duration timeout = std::chrono::seconds(10);
  Duration interval = std::chrono::seconds(15);
  int ready_after = 1;  // The number of successes in a row that make a replica ready.
  bool until_ready = false;
  // A replica that was ready is replaced once the probe has failed for this long.
  Duration fail_after = std::chrono::minutes(1);

  friend bool operator==(const Probe&, const Probe&) = default;
};
INSPAN_FIELDS(Probe, url, method, headers, body, timeout, interval, ready_after, until_ready, fail_after)

struct RateLimit {
  std::string prefix = "/";
  // The header whose value tells callers apart. If this is absent, their address does.
  std::optional<std::string> header;
  double per_second = 0;
  int burst = 0;

  friend bool operator==(const RateLimit&, const RateLimit&) = default;
};
INSPAN_FIELDS(RateLimit, prefix, header, per_second, burst)

enum class ScalingMetric : std::uint8_t { rps, in_flight, gpu_utilization };
INSPAN_VALUES(ScalingMetric, rps, in_flight, gpu_utilization)

struct Scaling {
  ScalingMetric metric = ScalingMetric::rps;
  double target = 0;  // The target value of the metric for each replica.
  Duration window = std::chrono::minutes(1);
  Duration up_delay = std::chrono::minutes(5);  // Both delays count from the last change.
  Duration down_delay = std::chrono::minutes(10);

  friend bool operator==(const Scaling&, const Scaling&) = default;
};
INSPAN_FIELDS(Scaling, metric, target, window, up_delay, down_delay)

struct ReplicaCount {
  int least = 1;
  int most = 1;

  friend bool operator==(const ReplicaCount&, const ReplicaCount&) = default;
};
INSPAN_FIELDS(ReplicaCount, least, most)

// Replicas that are alike. An absent field takes the service's value.
struct ReplicaGroup {
  std::string name;
  ReplicaCount replicas;
  std::optional<Scaling> scaling;
  std::optional<Resources> resources;
  std::vector<std::string> commands;
  std::optional<std::string> image;
  std::optional<std::string> python;
  std::optional<bool> nvcc;
  std::optional<bool> docker;
  std::optional<bool> privileged;
  std::optional<SpotPolicy> spot;

  friend bool operator==(const ReplicaGroup&, const ReplicaGroup&) = default;
};
INSPAN_FIELDS(ReplicaGroup, name, replicas, scaling, resources, commands, image, python, nvcc, docker, privileged, spot)

struct ServedModel {
  std::string name;
  std::string prefix = "/v1";  // The prefix of the model's OpenAI-compatible paths.

  friend bool operator==(const ServedModel&, const ServedModel&) = default;
};
INSPAN_FIELDS(ServedModel, name, prefix)

struct Service {
  std::optional<int> port;  // If this is absent, each replica gets a free port.
  bool auth = true;
  bool strip_prefix = true;
  std::optional<ServedModel> model;
  ReplicaCount replicas;
  std::optional<Scaling> scaling;
  std::vector<ReplicaGroup> groups;  // Groups take the place of `replicas` and `scaling`.
  std::optional<std::vector<Probe>> probes;
  std::vector<RateLimit> rate_limits;
  Duration start_timeout = std::chrono::hours(1);    // How long a replica that has started may take to become ready.
  Duration wait_timeout = std::chrono::minutes(10);  // How long a request may wait for a replica.
  Duration response_timeout = std::chrono::minutes(10);  // How long a replica may take to send more of its response.
  Duration drain_timeout = std::chrono::minutes(10);     // How long a draining replica may take to finish its requests.

  // Returns the service's groups, or the one group that its own fields amount to.
  std::vector<ReplicaGroup> all_groups() const;

  // Returns the probes that were given or else, for a model, a probe that requests one token.
  std::vector<Probe> all_probes() const;

  friend bool operator==(const Service&, const Service&) = default;
};
INSPAN_FIELDS(Service, port, auth, strip_prefix, model, replicas, scaling, groups, probes, rate_limits, start_timeout,
              wait_timeout, response_timeout, drain_timeout)

std::string to_text(const ReplicaCount& count);  // Returns text such as "2" or "0..4".

}  // namespace inspan
