// Samples the CPU, memory and GPU use of running attempts: often at first, so that short attempts are seen, and then
// once a second.
#pragma once

#include <functional>
#include <map>
#include <memory>

#include "agent/disk/blocking_queue.h"
#include "agent/gpu_watch/usage.h"
#include "agent/jobs/supervisors.h"

namespace inspan::agent {

// The sampler of all attempts on the node, which runs on the event loop. It saves each attempt's sum to usage.json,
// from which a later agent carries on.
class Sampler {
 public:
  Sampler(net::Loop& loop, const GpuUsage& gpus, std::function<void(const AttemptKey&, const Sample&)> on_sample);
  ~Sampler();

  // Begins to sample an attempt that has started. It does nothing if the attempt is being sampled already.
  void begin(const LocalAttempt& attempt);

  // Stops sampling the attempt, and returns its use over its whole life, from its samples and its supervisor's totals.
  std::optional<Sample> end(const LocalAttempt& attempt);

 private:
  struct SampledAttempt;

  void take_sample(SampledAttempt& sampled);
  std::vector<GpuSample> read_gpus(const LocalAttempt& attempt, Duration span) const;

  net::Loop& loop_;
  const GpuUsage& gpus_;
  std::function<void(const AttemptKey&, const Sample&)> on_sample_;
  std::map<AttemptKey, std::unique_ptr<SampledAttempt>> attempts_;
  BlockingQueue disk_;
};

}  // namespace inspan::agent
