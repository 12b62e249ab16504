// The Prometheus exporter behind `--metrics-listen`, which serves this node's part of the metrics.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/net/stream.h"

namespace inspan::agent {

struct ExporterOptions {
  net::Address address;
  std::optional<std::string> token;
};

// Serves GET /metrics for as long as the returned listener lives. An address off loopback needs a token.
Result<std::unique_ptr<net::Listener>> serve_metrics(net::Loop& loop, const ExporterOptions& options,
                                                     std::function<std::string()> page);

}  // namespace inspan::agent
