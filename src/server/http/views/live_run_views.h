// Completes the views of runs with what the store does not know: what the engine, the proxy and the log writer do.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "server/agents/agent_links.h"
#include "server/http/views/run_view.h"
#include "server/proxy/proxy.h"
#include "server/workers/log_writer.h"

namespace inspan::server {

// Any thread may use it.
class LiveRunViews {
 public:
  LiveRunViews(const proxy::Proxy& proxy, const LogWriter& log_writer, AgentLinks& links)
      : proxy_(proxy), log_writer_(log_writer), links_(links) {}

  const proxy::Proxy& service_proxy() const { return proxy_; }

  // Adds to the views what only the engine knows, such as why a run waits and whether its node is silent. It then calls
  // `then` on a request thread.
  void with_live_facts(Call& call, std::vector<api::RunView> views,
                       std::function<Result<>(StoreReaders&, std::vector<api::RunView>&)> then) const;

  Result<> answer_with_run(Call& call, StoreReaders& store, const Run& run) const;

  // Returns a `done` callback for Engine::commit, which answers the call with the run whose id the change returned.
  std::function<void(Result<RunId>)> answer_with_run_later(Call& call) const;

  // Asks the nodes of a running run for their latest samples, and parks the call briefly if those in the store are old.
  // Returns whether the call was parked.
  Result<bool> wait_for_fresh_samples(Call& call, StoreReaders& store, const Run& run) const;

 private:
  void add_live_facts(const control::State& state, api::RunView& view) const;
  void add_live_facts_from(Engine& engine, const std::shared_ptr<std::vector<api::RunView>>& views, std::size_t first,
                           const std::function<void()>& then) const;

  const proxy::Proxy& proxy_;
  const LogWriter& log_writer_;
  AgentLinks& links_;
};

}  // namespace inspan::server
