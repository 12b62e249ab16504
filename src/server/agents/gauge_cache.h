// Each node's latest GPU gauges. They go from the agents' links to /metrics and the overview, and neither the engine
// nor the store sees them.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/os/system.h"
#include "protocol/api/link.h"

namespace inspan::server {

// Any thread may use it.
class GaugeCache {
 public:
  using Gauges = std::shared_ptr<const std::vector<GpuGauges>>;

  void put(const std::string& node, std::vector<GpuGauges> gauges,
           Duration sample_interval = api::kDefaultSampleInterval) {
    Entry entry{os::Steady::now() + 4 * sample_interval,
                std::make_shared<const std::vector<GpuGauges>>(std::move(gauges))};
    const std::scoped_lock lock(mutex_);
    std::swap(nodes_[node], entry);
  }

  void forget(const std::string& node) {
    const std::scoped_lock lock(mutex_);
    nodes_.erase(node);
  }

  // Returns the node's gauges, or null if there are none from the last four sample intervals.
  Gauges of(const std::string& node) const {
    const std::scoped_lock lock(mutex_);
    const auto entry = nodes_.find(node);
    const bool fresh = entry != nodes_.end() && os::Steady::now() < entry->second.fresh_until;
    return fresh ? entry->second.gauges : nullptr;
  }

 private:
  struct Entry {
    os::Steady::time_point fresh_until;
    Gauges gauges;
  };

  mutable std::mutex mutex_;
  std::map<std::string, Entry> nodes_;
};

}  // namespace inspan::server
