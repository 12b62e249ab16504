// The route that deletes a finished run's logs, files and working folders.
#include <map>
#include <memory>
#include <set>
#include <utility>

#include "core/control/runs/purge.h"
#include "protocol/api/purge.h"
#include "server/backup_lock.h"
#include "server/http/routes/routes.h"
#include "server/store/history.h"
#include "server/store/runs.h"
#include "server/workers/cleanup.h"

namespace inspan::server {
namespace {

constexpr int kMaxChildRunsPerPurge = 500;

// The deletion that one request asks for: a run and a bounded number of its child runs. It runs on the janitor's
// thread.
class Purge {
 public:
  Purge(CleanupContext& cleanup, std::string actor)
      : cleanup_(cleanup), actor_(std::move(actor)), cause_(actor_ + " purged the run") {}

  Result<api::PurgeResult> run(const Run& top, RunId after) {
    const Submission& submission = *top.submission;
    INSPAN_TRY(ids, store::child_runs_after(cleanup_.state, submission, after, kMaxChildRunsPerPurge));
    api::PurgeResult purged{submission.name, submission.id, static_cast<int>(ids.size())};
    if (purged.elements == kMaxChildRunsPerPurge) {
      purged.next = ids.back();
    } else {
      ids.push_back(top.id());
    }
    for (const RunId id : ids) INSPAN_CHECK(add(id));
    INSPAN_CHECK(delete_bundles());
    INSPAN_CHECK(record_purge(top.id()));
    const Result<> forgotten = cleanup_.inventory.transaction([&]() -> Result<> {
      for (const store::BundleUse& use : uses_) INSPAN_CHECK(cleanup_.inventory.remove(use));
      return {};
    });
    INSPAN_CHECK(forgotten);
    INSPAN_CHECK(cleanup_.record_in_inventory(logs_));
    if (top.spec().saves_files()) {
      INSPAN_TRY(size, remove_leftovers(cleanup_, submission.project, {runs_.begin(), runs_.end()}));
      freed_ += size;
      chunks_.try_emplace(store::outputs_store_name(submission.project));
    }
    for (const auto& store_and_chunks : chunks_) INSPAN_CHECK(tidy(store_and_chunks.first, store_and_chunks.second));
    purged.freed_bytes = freed_;
    return purged;
  }

 private:
  // Deletes the run's logs, and notes the rest of what it has.
  Result<> add(RunId id) {
    INSPAN_TRY(summary, store::summary_of(cleanup_.state, id));
    if (!summary) return {};
    if (summary->has_live_namesake) {
      return fail(ErrorKind::conflict, "{} has been started again, and needs its working folder; stop it first",
                  summary->name);
    }
    INSPAN_TRY(attempts, store::attempts_of(cleanup_.state, id));
    const std::shared_ptr<store::LogStore> log_store = cleanup_.store.logs();
    for (const Attempt& attempt : attempts) {
      INSPAN_TRY(size, log_store->size_of(attempt.key));
      INSPAN_CHECK(log_store->remove(attempt.key));
      freed_ += size;
      logs_.push_back({store::InventoryItem::Kind::log, attempt.key, summary->user});
      const std::optional<ExitStatus>& ending = attempt.progress.ending;
      if (size > Bytes() || (ending && ending->output > Bytes()))
        losses_.push_back({Loss::Kind::log_deleted, attempt.key, cause_});
      if (ending && ending->outputs) losses_.push_back({Loss::Kind::outputs_deleted, attempt.key, cause_});
    }
    INSPAN_TRY(uses, cleanup_.inventory.uses_by(id));
    uses_.insert(uses_.end(), uses.begin(), uses.end());
    runs_.push_back(id);
    return {};
  }

  // Deletes the bundles of the purged runs. A bundle stays if any other run has it too.
  Result<> delete_bundles() {
    std::map<std::pair<std::string, std::string>, int> own;
    for (const store::BundleUse& use : uses_) ++own[{use.store_name, use.hash}];
    std::map<std::string, std::vector<std::string>> by_store;
    for (const auto& [bundle, count] : own) {
      chunks_[bundle.first].merge(chunks_of(cleanup_.store.files(bundle.first), bundle.second));
      INSPAN_TRY(all, cleanup_.inventory.uses_of(bundle.first, bundle.second, count + 1));
      if (std::ssize(all) == count) by_store[bundle.first].push_back(bundle.second);
    }
    return remove_bundles(cleanup_, by_store).map([this](Bytes size) { freed_ += size; });
  }

  // Rewrites the packs in which deleted chunks lie beside chunks that another run shares, and counts the store again.
  Result<> tidy(const std::string& store_name, const std::set<std::string>& chunks) {
    INSPAN_CHECK(unless_files_are_held(cleanup_.store, cleanup_.state, [&] {
      compact(cleanup_, store_name, chunks);
      return Result<>();
    }));
    return recount(cleanup_, store_name);
  }

  Result<> record_purge(RunId top) {
    return cleanup_.commit([top, ids = runs_, losses = losses_, actor = actor_](Step& step) -> Result<> {
      for (const Loss& loss : losses) INSPAN_CHECK(mark_loss(step, loss));
      for (const RunId id : ids) {
        INSPAN_TRY(run, store::load_run(step.db, id));
        control::purge_work_folders(step.state, run, step.now);
        if (run.state.purged_at) continue;
        run.state.purged_at = step.now;
        ++run.state.version;
        INSPAN_CHECK(store::rewrite(step.db, id, run.state));
        if (id == top)
          control::on_audit_event(
              step.state, control::event_about(run, "run.purged", "its logs, files and working folders were deleted",
                                               step.now, actor));
      }
      return {};
    });
  }

  CleanupContext& cleanup_;
  std::string actor_;
  std::string cause_;
  Bytes freed_;
  std::vector<RunId> runs_;
  std::vector<Loss> losses_;
  std::vector<store::InventoryItem> logs_;
  std::vector<store::BundleUse> uses_;
  std::map<std::string, std::set<std::string>> chunks_;  // The chunks of the runs' bundles, by blob store.
};

Result<> purge_run(Call& call, StoreReaders& store, const api::RunParams& params, const api::PurgeRequest& request,
                   Janitor& janitor) {
  INSPAN_TRY(found, call.find_run(store, params.run));
  const Submission& submission = *found.submission;
  if (call.role < Role::manager && submission.user != call.user.name) {
    return fail(ErrorKind::forbidden, "{} is {}'s, so only they or a manager of the project may purge it",
                submission.name, submission.user);
  }
  if (!is_final(found.state.status))
    return fail(ErrorKind::conflict, "{0} has not finished; `inspan stop {0}` stops it", submission.name);
  const CallPtr shared_call = call.shared_from_this();
  janitor.post(
      {[shared_call, run = found, request](CleanupContext& cleanup) {
         return Purge(cleanup, shared_call->user.name).run(run, request.after).map([&](const api::PurgeResult& purged) {
           shared_call->answer(purged);
         });
       },
       [shared_call](const Result<>& outcome) {
         if (!outcome) shared_call->refuse(outcome.error());
       }});
  return {};
}

}  // namespace

void add_purge_route(Router& router, Janitor& janitor) {
  router.add(api::kPurge, purge_run, janitor);
}

}  // namespace inspan::server
