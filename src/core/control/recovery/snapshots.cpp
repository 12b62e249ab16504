#include "core/control/recovery/snapshots.h"

#include <algorithm>
#include <functional>
#include <map>
#include <utility>

#include "base/text/text.h"
#include "core/control/journal.h"

namespace inspan::control {
namespace {

constexpr std::size_t kMaxSavedStates = 2;
// A healthy job can be this many snapshots ahead of the last one that a dead peer delivered.
constexpr std::ptrdiff_t kMaxRecentSnapshots = 4;

using SnapshotsByJob = std::map<int, Snapshot>;

// Makes a change to the run's snapshots, and tells the server which bundles that has left unused.
void change_snapshots(State& state, Run& run, const std::function<void(Recovery&)>& change) {
  const std::set<std::string> before = snapshot_bundles(run.state);
  change(recovery_of(run));
  const std::set<std::string> after = snapshot_bundles(run.state);
  for (const std::string& bundle : before) {
    if (!after.contains(bundle))
      journal_of(state).signals.dropped_snapshots.push_back({run.id(), run.submission->project, bundle});
  }
  mark_changed(state, run);
}

// Returns the latest snapshots of these jobs that were all true at one moment, if there are such.
std::optional<SnapshotsByJob> latest_match(const std::vector<Snapshot>& recent, const std::set<int>& jobs) {
  std::map<int, std::vector<const Snapshot*>> candidates;
  for (const Snapshot& snapshot : recent) {
    if (jobs.contains(snapshot.job)) candidates[snapshot.job].push_back(&snapshot);
  }
  if (candidates.size() < jobs.size()) return std::nullopt;
  // A snapshot that began after another job's latest one was last checked can match nothing.
  for (bool has_dropped = true; std::exchange(has_dropped, false);) {
    Time known_until = Time::max();
    for (const auto& [job, own] : candidates) {
      if (!own.back()->is_final) known_until = std::min(known_until, own.back()->checked_at);
    }
    for (auto& [job, own] : candidates) {
      if (jobs.size() == 1 || own.back()->changed_at <= known_until) continue;
      own.pop_back();
      if (own.empty()) return std::nullopt;
      has_dropped = true;
    }
  }
  SnapshotsByJob match;
  for (const auto& [job, own] : candidates) match[job] = *own.back();
  return match;
}

// Returns whether a job of the running attempt has changed its checkpoint since it started.
bool has_saved(const Run& run, const Snapshot& snapshot) {
  return snapshot.attempt == run.jobs.front().key.number &&
         snapshot.changed_at > run.jobs.at(snapshot.job).progress.started_at.value_or(Time::max());
}

// Returns whether the attempt still has only the checkpoint that it was given, and that may be half of a save.
bool is_on_doubtful_state(const Run& run, const Recovery& recovery) {
  const auto is_new = [&](const Snapshot& snapshot) { return has_saved(run, snapshot); };
  return !recovery.saved.empty() && std::ranges::any_of(recovery.saved.front().jobs, &Snapshot::is_doubtful) &&
         std::ranges::none_of(recovery.saved.front().jobs, is_new) && std::ranges::none_of(recovery.recent, is_new);
}

void add_state(const Run& run, Recovery& recovery, const SnapshotsByJob& snapshots) {
  SavedState added;
  for (const auto& [job, snapshot] : snapshots) {
    if (!snapshot.bundle.empty()) added.jobs.push_back(snapshot);
  }
  // A change to the logs alone neither clears a doubt nor costs the run the state that it could go back to.
  if (is_on_doubtful_state(run, recovery)) {
    for (Snapshot& snapshot : added.jobs) snapshot.is_doubtful = true;
    recovery.saved.erase(recovery.saved.begin());
  } else if (run.spec().checkpoint && run.jobs.size() > 1 && recovery.saved.size() > 1 &&
             std::ranges::equal(recovery.saved.front().jobs, added.jobs, {}, &Snapshot::changed_at,
                                &Snapshot::changed_at)) {
    recovery.saved.erase(recovery.saved.begin());
  }
  std::erase_if(recovery.saved, [&](const SavedState& earlier) {
    return std::ranges::equal(earlier.jobs, added.jobs, {}, &Snapshot::bundle, &Snapshot::bundle);
  });
  if (!added.jobs.empty() || !recovery.saved.empty()) recovery.saved.insert(recovery.saved.begin(), std::move(added));
  if (recovery.saved.size() > kMaxSavedStates) recovery.saved.pop_back();
}

// Returns whether a job that has no files on record is known to write none, given the jobs that do have some.
bool writes_nothing(const Run& run, const Recovery& recovery, int job, const std::set<int>& writers) {
  const auto is_last_of = [&](const auto& whose) {
    return std::ranges::any_of(recovery.recent, [&](const Snapshot& each) { return each.is_final && whose(each.job); });
  };
  if (is_last_of([&](int other) { return other == job; })) return true;
  const bool only_master_writes = writers == std::set{0};
  if (only_master_writes && is_last_of([](int other) { return other > 0; })) return true;
  if (recovery.saved.empty() || recovery.saved.front().jobs.empty()) return false;
  // The latest state lacks the job, which says nothing of a job that its attempt did not have.
  const auto taken_in =
      std::ranges::find(recovery.history, recovery.saved.front().jobs.front().attempt, &AttemptSummary::attempt);
  const int size = taken_in == recovery.history.end() ? run.job_count() : taken_in->nodes;
  return job < size || (only_master_writes && size > 1);
}

// Returns the jobs whose files a state must have. Job 0 takes over those of jobs that a smaller attempt lacks. A job
// that may have died with a part of the checkpoint counts too, since the other parts could not be loaded without it.
std::set<int> writers_of(const Run& run, const Recovery& recovery) {
  std::set<int> writers;
  for (const Snapshot& snapshot : recovery.recent) {
    if (!snapshot.bundle.empty()) writers.insert(snapshot.job);
  }
  for (const Snapshot& snapshot : recovery.saved.empty() ? std::vector<Snapshot>() : recovery.saved.front().jobs)
    writers.insert(snapshot.job < std::ssize(run.jobs) ? snapshot.job : 0);
  const std::set<int> known = writers;
  for (int job = 0; run.spec().checkpoint && job < run.job_count(); ++job) {
    if (!known.contains(job) && !writes_nothing(run, recovery, job, known)) writers.insert(job);
  }
  return writers;
}

// Returns each job's latest snapshot, whether or not they match.
SnapshotsByJob latest_of_each(const Recovery& recovery) {
  SnapshotsByJob latest;
  for (const Snapshot& snapshot : recovery.saved.empty() ? std::vector<Snapshot>() : recovery.saved.front().jobs)
    latest[snapshot.job] = snapshot;
  for (const Snapshot& snapshot : recovery.recent) latest[snapshot.job] = snapshot;
  return latest;
}

// Returns whether the jobs write so constantly that their snapshots do not match, however many they take. That is not
// the case if a job has merely fallen behind, as when its node was cut off from the server before it died.
bool never_match(const Recovery& recovery, const std::set<int>& writers) {
  std::map<int, std::ptrdiff_t> counts;
  std::map<int, Time> known_until;
  std::optional<Time> full_since;  // The latest time to which the snapshots of a job that has its most reach back.
  std::map<int, Time> oldest;
  for (const Snapshot& snapshot : recovery.recent) {
    const Time since = oldest.try_emplace(snapshot.job, snapshot.changed_at).first->second;
    known_until[snapshot.job] = snapshot.is_final ? Time::max() : snapshot.checked_at;
    if (++counts[snapshot.job] == kMaxRecentSnapshots) full_since = std::max(full_since.value_or(since), since);
  }
  return full_since && std::ranges::all_of(writers, [&](int job) { return known_until[job] >= *full_since; });
}

// Returns why the files that the attempt had at its end were not all saved, or an empty string if they were.
std::string why_not_final(const Run& run, const Recovery& recovery, const std::set<int>& writers) {
  for (const Attempt& job : run.jobs) {
    const auto is_its_last = [&](const Snapshot& each) { return each.job == job.key.job && each.is_final; };
    if (!job.progress.started_at || (!writers.empty() && !writers.contains(job.key.job)) ||
        std::ranges::any_of(recovery.recent, is_its_last))
      continue;
    const std::string& problem = job.progress.save_problem;
    return fmt::format("what attempt {} last had on {} was not saved{}", job.key.number, job.node,
                       problem.empty() ? "" : " (" + printable(problem) + ")");
  }
  return "";
}

constexpr Duration kSpreadOfOneSave = std::chrono::seconds(1);

bool has_broken(const Run& run) {
  return std::ranges::any_of(run.jobs, [](const Attempt& job) {
    const ExitStatus& ending = *job.progress.ending;
    return !ending.is_clean() && ending.kind != ExitKind::stopped && ending.kind != ExitKind::max_duration;
  });
}

// Returns how far apart the jobs last changed their parts of the checkpoint.
Duration spread_of(const std::vector<Snapshot>& snapshots) {
  std::set<Time> changes;
  for (const Snapshot& snapshot : snapshots) changes.insert(snapshot.changed_at);
  changes.erase(Time());
  return changes.empty() ? Duration() : *changes.rbegin() - *changes.begin();
}

// Returns whether the latest state was taken while the gang waited for a job that never made its part of a save. The
// state before it shows that the jobs save together, unless it has only what they wrote as they started.
bool was_taken_in_mid_save(const Run& run, const Recovery& recovery) {
  if (recovery.saved.size() < 2 || !has_broken(run)) return false;
  const std::vector<Snapshot>& latest = recovery.saved[0].jobs;
  const std::vector<Snapshot>& before = recovery.saved[1].jobs;
  bool has_laggard = false;
  for (Snapshot earlier : before) {
    if (earlier.changed_at == Time()) continue;
    const auto now = std::ranges::find(latest, earlier.job, &Snapshot::job);
    has_laggard |= now != latest.end() && now->changed_at == earlier.changed_at;
    earlier.changed_at -= kSpreadOfOneSave;
    if (!has_saved(run, earlier)) return false;
  }
  // Where one job saves alone, the spread grows only by one save's share at a time.
  return has_laggard && spread_of(latest) > spread_of(before) * 3 + kSpreadOfOneSave;
}

// Returns whether a gang broke in the middle of a save, or some of its jobs saved after that. Jobs that have each saved
// a part before are taken to save together. A state from before the last attempt will not do instead, so that the run
// still advances if they do not.
bool is_save_of_only_some(const Run& run, const Recovery& recovery, const SnapshotsByJob& latest) {
  if (recovery.saved.empty() || !has_broken(run)) return false;
  std::vector<Snapshot> last;
  for (const auto& [job, snapshot] : latest) last.push_back(snapshot);
  // The jobs that were behind may have caught up.
  if (spread_of(last) <= spread_of(recovery.saved.front().jobs)) return false;
  std::vector<Duration> advances;  // These are known only for the jobs that have saved twice.
  std::set<bool> have_advanced;
  for (const Snapshot& before : recovery.saved.front().jobs) {
    if (before.attempt < run.jobs.front().key.number - 1 || !latest.contains(before.job)) return false;
    // A job that has only outputs takes no part in the saves.
    if (before.changed_at == Time()) continue;
    const Snapshot& now = latest.at(before.job);
    have_advanced.insert(has_saved(run, now) && now.changed_at > before.changed_at);
    if (has_saved(run, before)) advances.push_back(now.changed_at - before.changed_at);
  }
  return have_advanced.size() > 1 ||
         (!advances.empty() && std::ranges::max(advances) - std::ranges::min(advances) > kSpreadOfOneSave);
}

// Drops the states that a job could not read. Returns whether there were any.
bool drop_unreadable_states(const Run& run, Recovery& recovery) {
  bool has_dropped = false;
  for (const Attempt& job : run.jobs) {
    const std::optional<std::string>& bundle = job.progress.ending->unreadable_snapshot;
    const auto has_it = [&](const SavedState& each) {
      return std::ranges::count(each.jobs, *bundle, &Snapshot::bundle) > 0;
    };
    if (!bundle || job.progress.started_at || std::erase_if(recovery.saved, has_it) == 0) continue;
    recovery.caveat = printable(job.progress.ending->detail);
    has_dropped = true;
  }
  return has_dropped;
}

// Drops a state that was saved at a bad moment, if the job has then failed to load it. Returns whether it has.
bool drop_half_saved_state(Run& run, Recovery& recovery) {
  const auto failed_to_load = [](const Attempt& job) { return job.progress.ending->unreadable_snapshot.has_value(); };
  std::optional<Outcome>& verdict = run.state.verdict;
  if (!verdict || verdict->setback != RetryCause::error || std::ranges::none_of(run.jobs, failed_to_load) ||
      !is_on_doubtful_state(run, recovery))
    return false;
  recovery.saved.erase(recovery.saved.begin());
  recovery.caveat =
      fmt::format("attempt {} failed as if the later save had been cut short", run.jobs.front().key.number);
  verdict->setback = RetryCause::snapshot;
  return true;
}

}  // namespace

Recovery& recovery_of(Run& run) {
  return run.state.recovery ? *run.state.recovery : run.state.recovery.emplace();
}

std::set<std::string> snapshot_bundles(const RunState& run) {
  std::set<std::string> bundles;
  if (!run.recovery) return bundles;
  for (const Snapshot& snapshot : run.recovery->recent) bundles.insert(snapshot.bundle);
  for (const SavedState& saved : run.recovery->saved) {
    for (const Snapshot& snapshot : saved.jobs) bundles.insert(snapshot.bundle);
  }
  bundles.erase("");
  return bundles;
}

void on_snapshot(State& state, Run& run, const Attempt& attempt, Snapshot snapshot) {
  if (!run.spec().saves_files()) return;
  const int job = snapshot.job = attempt.key.job;
  snapshot.attempt = attempt.key.number;
  snapshot.is_doubtful &= has_saved(run, snapshot);
  change_snapshots(state, run, [&](Recovery& recovery) {
    std::vector<Snapshot>& recent = recovery.recent;
    std::erase_if(recent, [&](const Snapshot& each) { return each.job == job && each.bundle == snapshot.bundle; });
    if (std::ranges::count(recent, job, &Snapshot::job) == kMaxRecentSnapshots)
      recent.erase(std::ranges::find(recent, job, &Snapshot::job));
    recent.push_back(snapshot);
    // A gang's last snapshots are judged together, once it is known how each job ended.
    if (snapshot.is_final && run.jobs.size() > 1) return;
    // Peers of a job that could not start have saved only what they were given, which must not become a new state.
    if (std::ranges::any_of(run.jobs, [](const Attempt& each) { return !each.progress.started_at; })) return;
    std::set<int> all;
    for (const Attempt& each : run.jobs) all.insert(each.key.job);
    const std::optional<SnapshotsByJob> match = latest_match(recent, all);
    if (!match) return;
    add_state(run, recovery, *match);
    std::set<int> reached;
    std::erase_if(recent, [&](const Snapshot& each) {
      if (each == match->at(each.job)) reached.insert(each.job);
      return !reached.contains(each.job);
    });
  });
}

void settle_snapshots(State& state, Run& run) {
  if (!run.spec().saves_files()) return;
  const auto has_started = [](const Attempt& job) { return job.progress.started_at.has_value(); };
  const auto has_succeeded = [](const Attempt& job) { return job.progress.ending->is_success(); };
  if (!run.state.recovery && std::ranges::all_of(run.jobs, has_succeeded)) return;
  change_snapshots(state, run, [&](Recovery& recovery) {
    if (!drop_unreadable_states(run, recovery) && !drop_half_saved_state(run, recovery) &&
        std::ranges::any_of(run.jobs, has_started)) {
      const std::set<int> writers = writers_of(run, recovery);
      const bool was_behind = !std::exchange(recovery.caveat, why_not_final(run, recovery, writers)).empty();
      const std::optional<SnapshotsByJob> match = latest_match(recovery.recent, writers);
      if (match) {
        const bool is_partial = is_save_of_only_some(run, recovery, *match);
        if (!is_partial) add_state(run, recovery, *match);
        // A run that has just gone back does not do so again, so that it still advances if this is a mistake.
        const bool goes_back = !was_behind && was_taken_in_mid_save(run, recovery);
        if (goes_back) recovery.saved.erase(recovery.saved.begin());
        if (is_partial || goes_back) {
          recovery.caveat =
              fmt::format("attempt {} ended before all its jobs had made their last save", run.jobs.front().key.number);
        }
      } else if ((recovery.saved.empty() && !run.spec().checkpoint) || never_match(recovery, writers)) {
        add_state(run, recovery, latest_of_each(recovery));
        recovery.caveat += recovery.caveat.empty() ? "" : ", and ";
        recovery.caveat += "the jobs never saved at one moment, so their files may not match";
      }
    }
    recovery.recent.clear();
  });
}

void make_room_for_snapshot(State& state, RunId id) {
  const auto run = state.runs.find(id);
  if (run == state.runs.end() || !run->second.state.recovery || run->second.state.recovery->saved.size() < 2) return;
  change_snapshots(state, run->second, [](Recovery& recovery) { recovery.saved.resize(1); });
}

void drop_spare_snapshots(State& state, Run& run) {
  if (!run.state.recovery) return;
  change_snapshots(state, run, [&](Recovery& recovery) {
    recovery.recent.clear();
    recovery.saved.resize(std::min<std::size_t>(recovery.saved.size(), run.spec().checkpoint ? 1 : 0));
  });
}

void keep_needed_snapshots(const State& state, std::vector<DroppedSnapshot>& dropped) {
  std::map<RunId, std::set<std::string>> needed;
  std::erase_if(dropped, [&](const DroppedSnapshot& each) {
    const auto [bundles, is_new] = needed.try_emplace(each.run);
    if (is_new) bundles->second = snapshot_bundles(state.runs.at(each.run).state);
    return bundles->second.contains(each.bundle);
  });
}

std::string resumption_notice(const Run& run) {
  if (!run.state.recovery || !run.spec().saves_files()) return "";
  const Recovery& recovery = *run.state.recovery;
  const std::string since = recovery.caveat.empty() ? "" : ", since " + recovery.caveat;
  if (recovery.saved.empty() || recovery.saved.front().jobs.empty()) {
    if (!since.empty()) return "it starts with no saved files" + since;
    if (!run.spec().checkpoint || recovery.running == Duration()) return "";
    return fmt::format(
        "it starts with no saved files, since no earlier attempt left a whole one in its checkpoint '{}'",
        printable(run.spec().checkpoint->path));
  }
  const std::vector<Snapshot>& snapshots = recovery.saved.front().jobs;
  const Snapshot& latest = *std::ranges::max_element(snapshots, {}, &Snapshot::checked_at);
  const auto taken_in = std::ranges::find(recovery.history, latest.attempt, &AttemptSummary::attempt);
  std::string when = "earlier";
  if (latest.is_final) {
    when = "at its end";
  } else if (taken_in != recovery.history.end() && taken_in->started_at) {
    const Duration age = std::chrono::floor<std::chrono::seconds>(latest.checked_at - *taken_in->started_at);
    when = to_text(std::max(age, Duration())) + " after its start";
  }
  return fmt::format("it starts with the files that attempt {} saved {}{}", latest.attempt, when, since);
}

}  // namespace inspan::control
