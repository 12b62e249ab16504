// The parts of a running server, gathered for the routes, the agents' links and the background workers to use.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "base/net/loop.h"
#include "config/cluster/server_settings.h"
#include "server/agents/agent_links.h"
#include "server/agents/gauge_cache.h"
#include "server/auth/auth_cache.h"
#include "server/auth/caller_cache.h"
#include "server/auth/crypto.h"
#include "server/cloud/provisioner.h"
#include "server/engine/engine.h"
#include "server/engine/forecaster.h"
#include "server/engine/request_coalescer.h"
#include "server/engine/waiters.h"
#include "server/http/proxy_adapter.h"
#include "server/http/request_pool.h"
#include "server/http/views/abridged_runs.h"
#include "server/http/views/pod_watch_cache.h"
#include "server/store/schema.h"
#include "server/workers/accountant.h"
#include "server/workers/disk_budget.h"
#include "server/workers/file_store.h"
#include "server/workers/idle_monitor.h"
#include "server/workers/janitor.h"
#include "server/workers/log_writer.h"
#include "server/workers/sample_writer.h"
#include "server/workers/webhook.h"

namespace inspan::server {

// Exists only while this process is the leader. `open_server` makes it, and `stop_threads` must be called before it is
// destroyed. The header of each part says which threads may call that part.
struct Server {
  net::Loop& loop;
  store::Store store;
  std::string folder;
  config::ServerSettings settings;
  // The cluster's id.
  std::string cluster;
  // This server's leader number, which is the fencing token for the store and for agents.
  std::int64_t leader = 0;
  Sealer sealer;
  std::string fingerprint;  // The fingerprint of the cluster's certificate authority.
  std::string public_url;   // The address at which other machines reach the server.

  // This is false until the local agent has connected, if the server has one.
  std::atomic<bool> ready = false;

  // This is true while the cluster is paused after a restore. Nothing may be deleted then.
  std::atomic<bool> paused = false;

  Time started_at = os::now();
  AuthCache auth_cache;
  CallerCache caller_cache;
  AbridgedRuns abridged;
  RequestCoalescer coalescer;
  DiskBudget budget{store, settings};
  GaugeCache gauges;
  PodWatchCache pods;
  Waiters waiters{loop};
  AgentLinks links{*this};
  std::unique_ptr<RequestPool> request_pool;
  std::unique_ptr<LogWriter> logs;
  std::unique_ptr<SampleWriter> samples;
  std::unique_ptr<Provisioner> provisioner;
  std::unique_ptr<Accountant> accountant;
  std::unique_ptr<IdleMonitor> idle_monitor;
  std::vector<std::unique_ptr<Webhook>> webhooks;
  std::unique_ptr<ProxyAdapter> services;
  std::unique_ptr<Engine> engine;
  std::unique_ptr<Forecaster> forecaster;
  std::unique_ptr<FileStore> files;
  std::unique_ptr<Janitor> janitor;

  Result<store::Database> open_reader() const { return store.open(store::state_format(), store::OpenMode::read); }

  // Returns the warnings about the server process itself. Those about the cluster come from the engine's state.
  std::vector<std::string> warnings() const {
    std::vector<std::string> all;
    if (const auto cause = logs->stalled()) all.push_back("logs wait on their nodes: " + *cause);
    for (const auto& hook : webhooks) {
      if (auto last_error = hook->last_error()) all.push_back(std::move(*last_error));
    }
    return all;
  }
};

}  // namespace inspan::server
