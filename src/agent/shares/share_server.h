// The agent's server for the processes of jobs that hold shares. It gives them their time slices, and tells them how
// much memory NVML says that they hold.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "agent/gpus/vendor.h"
#include "agent/shares/time_slicer.h"
#include "base/net/loop.h"
#include "base/os/file.h"

namespace inspan::shares {

// The sockets and timers around a `TimeSlicer`, with a listening socket in each job's share folder. The agent owns it,
// and calls it only on the event loop.
class ShareServer {
 public:
  // `ListProcesses` asks the driver which processes are on the GPU with a UUID, and answers later.
  using Processes = std::vector<gpus::Process>;
  using ListProcesses = std::function<void(const std::string&, std::function<void(const Processes&)>)>;

  ShareServer(net::Loop& loop, ListProcesses list_processes);
  ~ShareServer();

  // These start and stop serving a job. Both are safe to repeat.
  Result<> open(const AttemptKey& key, const std::string& folder, const std::vector<DeviceGrant>& devices,
                bool spans_nodes);
  void close(const AttemptKey& key);

 private:
  struct Socket;
  struct JobListener;
  struct Client;

  void accept(const AttemptKey& key);
  void read(ClientId id);
  void drop(ClientId id);
  void decide();
  void measure();
  void send_measurements(const std::vector<ClientId>& askers, const Processes& processes) const;

  net::Loop& loop_;
  ListProcesses list_processes_;
  std::map<AttemptKey, std::unique_ptr<JobListener>> jobs_;
  std::map<ClientId, std::unique_ptr<Client>> clients_;
  TimeSlicer time_slicer_;
  // The clients that wait for a measurement, by the GPU's UUID.
  std::map<std::string, std::vector<ClientId>> measuring_;
  ClientId last_client_;
  net::Timer tick_;
  std::optional<SteadyTime> tick_at_;
  net::Timer measure_;
  SteadyTime measured_at_;
};

}  // namespace inspan::shares
