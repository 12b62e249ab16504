// The route for submitting a run. It reads and checks the request, and core/control/runs/submission.h decides on it.
#include "base/os/file.h"
#include "protocol/api/routes.h"
#include "server/http/routes/routes.h"
#include "server/http/routes/submission.h"
#include "server/http/views/live_run_views.h"
#include "server/store/runs.h"
#include "server/workers/file_access.h"

namespace inspan::server {
namespace {

// The last of the disk is kept for recording the ends of the runs that were already accepted.
constexpr Bytes kMinFreeSpace = kMegabyte;

class StoredRunHistory final : public control::RunHistory {
 public:
  explicit StoredRunHistory(store::Database& db) : db_(db) {}

  Result<std::optional<RunId>> run_with_key(const Submission& submission) const override {
    return store::find_by_idempotency_key(db_, submission);
  }
  Result<Status> final_status(RunId run) const override {
    // The submission is given, so that only the run's state is read.
    return store::load_run(db_, std::make_shared<const Submission>(Submission{.id = run})).map([](const Run& stored) {
      return stored.state.status;
    });
  }

 private:
  store::Database& db_;
};

Result<> submit(Call& call, StoreReaders& store, const api::SubmitParams& params, const Sealer& sealer,
                const FileAccess& files, const LiveRunViews& live_views) {
  INSPAN_TRY(submission, read_submission(call, store, sealer));
  charge_memory(call, submission);
  INSPAN_TRY(dependencies, find_dependencies(call, store, submission.spec));
  if (waits_for_local_node(call)) return {};
  if (params.files_of && !(submission.spec.files.empty() && submission.spec.repos.empty())) {
    INSPAN_TRY(earlier, call.find_run(store, *params.files_of));
    INSPAN_CHECK(call.require_owner(earlier));
    if (earlier.spec().files != submission.spec.files || earlier.spec().repos != submission.spec.repos)
      return fail(ErrorKind::invalid, "`files` and `repos` differ from those of {}; `inspan apply` can send others",
                  earlier.submission->name);
    submission.origin.uploads = earlier.submission->origin.uploads;
  }
  if (submission.origin.uploads.size() != submission.spec.files.size() + submission.spec.repos.size()) {
    return fail(ErrorKind::invalid,
                "uploads: there must be one for each entry of `files` and `repos`, as `inspan apply` sends");
  }
  INSPAN_CHECK(files.file_store.check_uploads(submission));
  if (!files.store.is_shared() && os::free_space(files.store.folder()).value_or(kMinFreeSpace) < kMinFreeSpace) {
    INSPAN_TRY(earlier, store::find_by_idempotency_key(store.state, submission));
    if (!earlier) return fail(ErrorKind::no_space, "the server's disk is full, so nothing was submitted");
  }
  control::SubmitOptions asked{std::move(dependencies), params.ask,
                               params.update ? inputs_differ(sealer, params.restart) : nullptr};
  call.engine.commit(
      [wanted = std::move(submission), options = std::move(asked)](Step& step) mutable {
        return control::on_submit(step.state, std::move(wanted), step.now, options, StoredRunHistory(step.db));
      },
      live_views.answer_with_run_later(call));
  return {};
}

}  // namespace

void add_submit_route(Router& router, const Sealer& sealer, const FileAccess& files, const LiveRunViews& live_views) {
  router.add(api::kSubmit, submit, sealer, files, live_views);
}

}  // namespace inspan::server
