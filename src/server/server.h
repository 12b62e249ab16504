// The parts of a running server, for its routes and agent links to use.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "base/net/loop.h"
#include "config/cluster/server_settings.h"
#include "server/agents/agent_links.h"
#include "server/agents/gauge_board.h"
#include "server/auth/auth_cache.h"
#include "server/auth/callers.h"
#include "server/auth/crypto.h"
#include "server/cloud/provisioner.h"
#include "server/engine/engine.h"
#include "server/engine/forecaster.h"
#include "server/engine/shared_answers.h"
#include "server/engine/waiters.h"
#include "server/http/request_pool.h"
#include "server/http/service_link.h"
#include "server/http/views/abridged_runs.h"
#include "server/http/views/pod_board.h"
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

struct Server {
  net::Loop& loop;
  store::Store store;
  std::string folder;
  config::ServerSettings settings;
  std::string cluster;
  std::int64_t leader = 0;
  Sealer sealer;
  std::string fingerprint;  // of its certificate authority
  std::string public_url;   // where other machines reach it

  // False until this machine's agent has connected, if it has one.
  std::atomic<bool> ready = false;

  // While nothing may be deleted, after a restore.
  std::atomic<bool> paused = false;

  Time started_at = os::now();
  Admissions admissions;
  Callers callers;
  AbridgedRuns abridged;
  SharedAnswers shared_answers;
  DiskBudget budget{store, settings};
  GaugeBoard gauges;
  PodBoard pods;
  Waiters waiters{loop};
  AgentLinks links{*this};
  std::unique_ptr<Workers> workers;
  std::unique_ptr<LogKeeper> logs;
  std::unique_ptr<SampleKeeper> samples;
  std::unique_ptr<Renter> renter;
  std::unique_ptr<Bookkeeper> books;
  std::unique_ptr<Watcher> watcher;
  std::vector<std::unique_ptr<Webhook>> webhooks;
  std::unique_ptr<ServiceLink> services;
  std::unique_ptr<Engine> engine;
  std::unique_ptr<Forecaster> forecaster;
  std::unique_ptr<FileKeeper> files;
  std::unique_ptr<Janitor> janitor;

  Result<store::Database> open_reader() const { return store.open(store::state_format(), store::Mode::read); }

  // Of its own, and not of the cluster's.
  std::vector<std::string> warnings() const {
    std::vector<std::string> all;
    if (const auto cause = logs->stalled()) all.push_back("logs wait on their nodes: " + *cause);
    for (const auto& hook : webhooks) {
      if (auto trouble = hook->trouble()) all.push_back(std::move(*trouble));
    }
    return all;
  }
};

}  // namespace inspan::server
