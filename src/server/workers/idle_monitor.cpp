#include "server/workers/idle_monitor.h"

#include "server/server.h"
#include "server/store/samples.h"

namespace inspan::server {

using namespace std::chrono_literals;

void Watcher::start() {
  thread_ = std::thread([this] { run(); });
  server_.engine->look([this](const control::State& state) {
    for (const auto& [id, run] : state.runs) consider(state, id);
  });
}

void Watcher::stop() {
  mailbox_.close();
  if (thread_.joinable()) thread_.join();
}

void Watcher::consider(const control::State& state, RunId id) {
  const auto run = state.runs.find(id);
  auto vigil = run == state.runs.end() ? std::nullopt : control::Vigil::over(state, run->second, os::now());
  if (!vigil) {
    if (watched_.erase(id) > 0) mailbox_.put([this, id] { watches_.erase(id); });
    return;
  }
  watched_.insert(id);
  mailbox_.put([this, id, fresh = std::move(*vigil)] {
    const auto known = watches_.find(id);
    if (known == watches_.end() || !known->second.vigil.has_same_terms(fresh))
      watches_.insert_or_assign(id, Watch{fresh});
  });
}

void Watcher::on_committed(const control::State& state, const Changes& changes) {
  for (const auto& [id, changed] : changes.runs) consider(state, id);
  for (const Event& event : changes.events) {
    // Every detector starts again. Otherwise the jump would count as time without output or users.
    if (event.kind == "cluster.clock_jumped") {
      mailbox_.put([this] { watches_.clear(); });
      for (const auto& [id, run] : state.runs) consider(state, id);
    }
    if (event.kind == "project.applied") {
      for (const auto& [id, run] : state.runs)
        if (run.submission->project == event.project) consider(state, id);
    }
    const auto node = event.kind == "node.connected" ? state.nodes.find(*event.node) : state.nodes.end();
    for (const AttemptKey& key : node == state.nodes.end() ? std::set<AttemptKey>() : node->second.attempts) {
      mailbox_.put([this, key] {
        if (watches_.contains(key.run)) watches_.at(key.run).vigil.on_doubt(os::now());
      });
    }
  }
}

std::shared_ptr<void> Watcher::presence_at(RunId run) {
  auto presence = std::make_shared<bool>();
  mailbox_.put([this, run, weak = std::weak_ptr<void>(presence)] {
    present_.emplace(run, weak);
    if (watches_.contains(run)) watches_.at(run).vigil.on_presence(os::now());
  });
  return presence;
}

void Watcher::look_at(Watch& watch, Time now) {
  control::Vigil& vigil = watch.vigil;
  const Run& run = vigil.run();
  watch.due = now + vigil.look_every();
  if (present_.contains(run.id())) vigil.on_presence(now);
  if (server_.logs->stalled()) vigil.on_doubt(now);
  std::int64_t written = 0;
  for (const Attempt& job : run.jobs) {
    const Result<std::int64_t> length = run.spec().progress_timeout ? server_.logs->of(job.key)->length() : 0;
    if (!length) return vigil.on_doubt(now);
    written += *length;
    const std::optional<Time> since = vigil.sampled_until(job.key.job);
    if (!since) continue;
    for (const Sample& sample : store::read_samples(samples_, job.key, *since).value_or(std::vector<Sample>()))
      vigil.on_sample(job.key.job, sample);
  }
  vigil.on_output(written, now);
  // At a longer sample interval, the newest samples are that much older.
  if (auto finding = vigil.judge(now - (server_.links.pace() - api::kUsualPace))) {
    server_.engine->tell([key = run.jobs.front().key, found = std::move(*finding)](Step& step) {
      control::on_finding(step.state, key.run, key.number, found, step.now);
    });
  }
}

void Watcher::run() {
  // This pause keeps the scan of all monitored runs to a few times a second, however many there are.
  constexpr Duration kPause = 200ms;
  Time next = Time::max();
  Time last;
  while (const auto work = mailbox_.take(1024, std::clamp<Duration>(next - os::now(), 0s, 1h))) {
    for (const auto& each : *work) each();
    const Time now = os::now();
    next = last + kPause;
    if (now >= last && now < next) continue;
    last = now;
    next = Time::max();
    for (auto& [id, watch] : watches_) {
      if (watch.due <= now) look_at(watch, now);
      next = std::min(next, watch.due);
    }
    std::erase_if(present_, [&](const auto& entry) {
      // A handle that has expired was still held at some time since the last scan.
      if (watches_.contains(entry.first)) watches_.at(entry.first).vigil.on_presence(now);
      return entry.second.expired();
    });
  }
}

}  // namespace inspan::server
