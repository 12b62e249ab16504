// The thread that writes jobs' samples, downsamples them as they age, and deletes them.
#pragma once

#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "base/os/mailbox.h"
#include "protocol/api/link.h"
#include "server/engine/waiters.h"
#include "server/store/samples.h"

namespace inspan::server {

// Any thread may deliver to it.
class SampleWriter {
 public:
  struct Delivery {
    std::string node;
    std::vector<api::SampleBatch> batches;
    std::function<void()> done;  // Is called on the writer's thread, even if the samples could not be written.
  };

  SampleWriter(store::Database samples, store::Database state, store::SampleRetention retention, Waiters& waiters);
  ~SampleWriter() { stop(); }
  SampleWriter(const SampleWriter&) = delete;
  SampleWriter& operator=(const SampleWriter&) = delete;

  void stop();

  // Queues samples. Those that cannot be written leave a gap rather than hold up a job's end, which carries its own
  // means and peaks.
  void deliver(Delivery delivery) { mailbox_.put(std::move(delivery)); }

 private:
  void run();
  Result<> write(std::vector<Delivery>& group);

  store::Database samples_;
  store::Database state_;
  store::SampleRetention retention_;
  Waiters& waiters_;
  os::Mailbox<Delivery> mailbox_;
  std::thread thread_;
};

}  // namespace inspan::server
