#include "server/http/views/live_run_views.h"

#include <algorithm>

#include <boost/algorithm/string/replace.hpp>

#include "base/text/text.h"
#include "core/control/nodes/leases.h"
#include "core/control/runs/child_runs.h"
#include "server/http/views/abridged_runs.h"
#include "server/http/views/service_view.h"
#include "server/store/runs.h"
#include "server/store/samples.h"

namespace inspan::server {
namespace {

using namespace std::chrono_literals;

constexpr Duration kMaxEngineReadDuration = 1ms;

Bytes memory_estimate_of(const std::vector<api::RunView>& views) {
  constexpr Bytes kNameMemoryEstimate{100};
  Bytes estimate;
  for (const api::RunView& view : views) {
    estimate += kJobViewMemoryEstimate * (1 + std::ssize(view.jobs) + std::ssize(view.attempts)) +
                kNameMemoryEstimate * std::ssize(view.env) +
                Bytes{std::ssize(view.command) + std::ssize(view.resources)};
  }
  return estimate;
}

}  // namespace

void LiveRunViews::add_live_facts(const control::State& state, api::RunView& view) const {
  const auto live = state.runs.find(view.id);
  if (is_final(view.status) || live == state.runs.end()) return;
  if (view.service) add_replicas(proxy_, state, live->second, *view.service);
  if (view.elements) view.reason = printable_or_null(control::children_text(state, live->second, os::now()));
  // Only the proxy knows what a replica's probes have found, so that is added to the reason here.
  for (const api::ReplicaView& replica : view.service ? view.service->replicas : std::vector<api::ReplicaView>()) {
    const std::string starting = replica.name + " is starting";
    if (view.reason && !replica.reason.value_or("").empty())
      boost::replace_first(*view.reason, starting, fmt::format("{} ({})", starting, *replica.reason));
  }
  if (view.elements) return;
  view.spares = state.scheduler.spares_of(view.id);
  if (view.status == Status::pending) {
    if (live->second.state.status == Status::pending)
      view.reason = control::why_pending(state, live->second, os::now());
    return;
  }
  for (api::JobView& job : view.jobs) {
    const auto node = state.nodes.find(job.node.value_or(""));
    if (is_final(job.status) || node == state.nodes.end() || node->second.connected) continue;
    job.reason = control::silence_text(live->second, job.job, node->second, os::now());
    job.status = Status::unknown;
    job.used = {};
    view.advice.clear();
    if (view.status != Status::terminating) view.status = Status::unknown;
  }
  std::vector<std::string> reasons;
  if (view.reason) reasons.push_back(*view.reason);
  const auto held =
      std::ranges::find_if(view.jobs, [](const api::JobView& job) { return !is_final(job.status) && job.reason; });
  if (held != view.jobs.end()) reasons.push_back(*held->reason);
  if (log_writer_.stalls(view.id)) reasons.emplace_back("its output waits until the server's disk can take it");
  view.held_up = reasons.size() > (view.reason ? 1 : 0);
  const auto is_delivering = [](const Attempt& job) { return !job.live() || job.progress.exit; };
  if (reasons.empty() && !live->second.jobs.empty() && view.status == Status::running &&
      std::ranges::all_of(live->second.jobs, is_delivering))
    reasons.emplace_back("its command has ended and its grant is free; its log and outputs are being saved");
  view.reason = printable_or_null(joined(reasons, "; "));
}

// Adds the live facts to the views from `first` on. A long list takes several reads, so that other work gets the engine
// in between.
void LiveRunViews::add_live_facts_from(Engine& engine, const std::shared_ptr<std::vector<api::RunView>>& views,
                                       std::size_t first, const std::function<void()>& then) const {
  engine.read([this, &engine, views, first, then](const control::State& state) {
    const auto until = os::Steady::now() + kMaxEngineReadDuration;
    std::size_t next = first;
    do {
      add_live_facts(state, views->at(next));
    } while (++next < views->size() && os::Steady::now() < until);
    next < views->size() ? add_live_facts_from(engine, views, next, then) : then();
  });
}

void LiveRunViews::with_live_facts(Call& call, std::vector<api::RunView> views,
                                   std::function<Result<>(StoreReaders&, std::vector<api::RunView>&)> then) const {
  const auto shared = std::make_shared<std::vector<api::RunView>>(std::move(views));
  const auto carry_on = [shared_call = call.shared_from_this(), shared, then = std::move(then)] {
    shared_call->resume([shared, then](StoreReaders& store) { return then(store, *shared); });
  };
  if (std::ranges::all_of(*shared, is_final, &api::RunView::status)) return carry_on();
  call.charge_memory(memory_estimate_of(*shared));
  add_live_facts_from(call.engine, shared, 0, carry_on);
}

Result<> LiveRunViews::answer_with_run(Call& call, StoreReaders& store, const Run& run) const {
  INSPAN_TRY(view, view_of(store, run));
  with_live_facts(call, {std::move(view)}, [&call](StoreReaders& /*unused*/, const std::vector<api::RunView>& views) {
    call.answer(views.front());
    return Result<>();
  });
  return {};
}

std::function<void(Result<RunId>)> LiveRunViews::answer_with_run_later(Call& call) const {
  return [this, shared_call = call.shared_from_this()](Result<RunId> id) {
    const control::State& state = shared_call->engine.committed();
    const auto found = id ? state.runs.find(*id) : state.runs.end();
    // The store has nothing to add about a run that has not begun, and a small answer costs less to make here than to
    // hand to a request thread.
    if (found != state.runs.end() && found->second.state.status <= Status::provisioning &&
        !found->second.spec().is_gang() && !found->second.state.elements && !is_large(*found->second.submission)) {
      api::RunView view = view_of(found->second);
      add_live_facts(state, view);
      return shared_call->answer(view);
    }
    auto live = found == state.runs.end() ? std::nullopt : std::optional(found->second);
    shared_call->resume([this, shared_call, id = std::move(id), live = std::move(live)](StoreReaders& store) {
      return id.and_then([&](RunId known) { return live ? Result<Run>(*live) : store::load_run(store.state, known); })
          .and_then([&](const Run& run) { return answer_with_run(*shared_call, store, run); });
    });
  };
}

Result<bool> LiveRunViews::wait_for_fresh_samples(Call& call, StoreReaders& store, const Run& run) const {
  bool stale = false;
  for (const Attempt& attempt : run.jobs) {
    if (!attempt.live()) continue;
    links_.watch_samples(attempt.node, attempt.key);
    INSPAN_TRY(sample, store::latest_sample(store.samples, attempt.key));
    stale |= !sample || os::now() - sample->time > 1500ms;
  }
  return stale && call.wait_for({Topic::Kind::samples, run.id()}, 400ms);
}

}  // namespace inspan::server
