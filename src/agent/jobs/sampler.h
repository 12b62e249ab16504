// Measures running attempts: quickly at first, so that short ones are seen, and then once a second.
#pragma once

#include <functional>
#include <map>
#include <memory>

#include "agent/disk/blocking_queue.h"
#include "agent/gpu_watch/usage.h"
#include "agent/jobs/supervisors.h"

namespace inspan::agent {

class Sampler {
 public:
  Sampler(net::Loop& loop, const GpuUsage& gpus, std::function<void(const AttemptKey&, const Sample&)> on_sample);
  ~Sampler();

  // Does nothing for one that it is measuring already.
  void begin(const Supervised& attempt);

  // Stops measuring, and gives the use over the attempt's whole life: its samples, and its supervisor's totals.
  std::optional<Sample> end(const Supervised& attempt);

 private:
  struct Subject;

  void take(Subject& subject);
  std::vector<GpuSample> read_gpus(const Supervised& attempt, Duration span) const;

  net::Loop& loop_;
  const GpuUsage& gpus_;
  std::function<void(const AttemptKey&, const Sample&)> on_sample_;
  std::map<AttemptKey, std::unique_ptr<Subject>> subjects_;
  BlockingQueue disk_;
};

}  // namespace inspan::agent
