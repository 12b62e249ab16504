// What a service asks for, beside what any run does.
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

// The url, the body and the headers' values are templates. An answer of 2xx is a success.
struct Probe {
  std::string url = "/";
  std::string method = "GET";
  std::vector<Header> headers;
  std::optional<std::string> body;
  Duration timeout = std::chrono::seconds(10);
  Duration interval = std::chrono::seconds(15);
  int ready_after = 1;  // successes in a row
  bool until_ready = false;
  Duration fail_after = std::chrono::minutes(1);  // of failing, after which a replica that was ready is replaced

  friend bool operator==(const Probe&, const Probe&) = default;
};
INSPAN_FIELDS(Probe, url, method, headers, body, timeout, interval, ready_after, until_ready, fail_after)

struct RateLimit {
  std::string prefix = "/";
  std::optional<std::string> header;  // whose value tells callers apart; absent, their address does
  double per_second = 0;
  int burst = 0;

  friend bool operator==(const RateLimit&, const RateLimit&) = default;
};
INSPAN_FIELDS(RateLimit, prefix, header, per_second, burst)

enum class ScalingMetric : std::uint8_t { rps, in_flight, gpu_utilization };
INSPAN_VALUES(ScalingMetric, rps, in_flight, gpu_utilization)

struct Scaling {
  ScalingMetric metric = ScalingMetric::rps;
  double target = 0;  // for each replica
  Duration window = std::chrono::minutes(1);
  Duration up_delay = std::chrono::minutes(5);  // since the last change, as is the next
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

// Replicas that are alike. What is absent is as the service has it.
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
  std::string prefix = "/v1";  // of its OpenAI-compatible paths

  friend bool operator==(const ServedModel&, const ServedModel&) = default;
};
INSPAN_FIELDS(ServedModel, name, prefix)

struct Service {
  std::optional<int> port;  // absent: a free one for each replica
  bool auth = true;
  bool strip_prefix = true;
  std::optional<ServedModel> model;
  ReplicaCount replicas;
  std::optional<Scaling> scaling;
  std::vector<ReplicaGroup> groups;  // in place of those two
  std::optional<std::vector<Probe>> probes;
  std::vector<RateLimit> rate_limits;
  Duration start_timeout = std::chrono::hours(1);        // for a replica that has started to become ready
  Duration wait_timeout = std::chrono::minutes(10);      // for a request to get a replica
  Duration response_timeout = std::chrono::minutes(10);  // for a replica to send more of its answer
  Duration drain_timeout = std::chrono::minutes(10);     // for a replica that is to go to finish its requests

  // Its groups, or the one that its own fields amount to.
  std::vector<ReplicaGroup> all_groups() const;

  // Those that were given or else, for a model, a request for one token.
  std::vector<Probe> all_probes() const;

  friend bool operator==(const Service&, const Service&) = default;
};
INSPAN_FIELDS(Service, port, auth, strip_prefix, model, replicas, scaling, groups, probes, rate_limits, start_timeout,
              wait_timeout, response_timeout, drain_timeout)

std::string to_text(const ReplicaCount& count);  // 2, 0..4

}  // namespace inspan
