// The routes for uploading content, and for reading a job's outputs.
#include "protocol/api/files.h"
#include "server/http/routes/routes.h"
#include "server/http/views/run_view.h"
#include "server/store/runs.h"
#include "server/workers/file_access.h"
#include "server/workers/file_store.h"

namespace inspan::server {
namespace {

// Continues the call on one of the FileStore's threads. An error that `next` returns becomes the answer.
Result<> continue_on_file_store(Call& call, const FileAccess& files, std::function<Result<>(Call&)> next) {
  files.file_store.post([shared_call = call.shared_from_this(), next = std::move(next)](store::Database& /*unused*/) {
    shared_call->guard([&] { return next(*shared_call); });
  });
  return {};
}

Result<> check_chunks(const api::ChunkHashes& chunks) {
  if (chunks.hashes.size() > bundle::kMaxBatchChunks) {
    return fail(ErrorKind::too_large, "the limit is {} chunks at a time", bundle::kMaxBatchChunks);
  }
  for (const std::string& hash : chunks.hashes) {
    if (!bundle::is_hash(hash)) return fail(ErrorKind::invalid, "{} is not a SHA-256 hash", bundle::in_quotes(hash));
  }
  return {};
}

Result<> upload_limits(Call& call, StoreReaders& /*unused*/, const api::ProjectParams& /*unused*/,
                       const FileAccess& files) {
  call.answer(api::UploadLimits{files.settings.max_upload});
  return {};
}

Result<> find_missing(Call& call, StoreReaders& /*unused*/, const api::ProjectParams& /*unused*/,
                      const api::ChunkHashes& chunks, const FileAccess& files) {
  INSPAN_CHECK(check_chunks(chunks));
  return continue_on_file_store(call, files, [&files, chunks](Call& shared_call) -> Result<> {
    const bundle::Store store = files.store.uploads(shared_call.project);
    api::ChunkHashes missing;
    for (const std::string& hash : chunks.hashes) {
      INSPAN_TRY(found, store.find(hash));
      if (!found) missing.hashes.push_back(hash);
    }
    shared_call.answer(missing);
    return Result<>();
  });
}

// Stores the chunks in the request's body. If there is no room, it tries once more after the janitor has deleted what
// it may.
Result<> store_chunks(Call& call, const FileAccess& files, bool is_last_try) {
  return continue_on_file_store(call, files, [&files, is_last_try](Call& shared_call) -> Result<> {
    INSPAN_TRY(batch, bundle::decode_batch(shared_call.request.body));
    const Bytes size = bundle::size_of(batch);
    const std::string store_name = store::uploads_store_name(shared_call.project);
    const bundle::QuotaHooks meter = files.budget.meter_for(store_name, shared_call.user.name);
    const Result<> stored = files.store.files(store_name).with_quota(meter).put(std::move(batch));
    if (stored) {
      shared_call.answer(api::None());
    } else if (stored.error().kind == ErrorKind::no_space && !is_last_try) {
      files.janitor.make_room(shared_call.user.name, size, [&files, again = shared_call.shared_from_this()] {
        std::ignore = store_chunks(*again, files, true);
      });
    } else {
      return fail(as_server_disk_full(stored.error()));
    }
    return {};
  });
}

Result<> put_chunks(Call& call, StoreReaders& /*unused*/, const api::ProjectParams& /*unused*/,
                    const FileAccess& files) {
  return store_chunks(call, files, false);
}

struct SavedOutputs {
  std::string run;
  api::Outputs outputs;
  std::vector<std::string> earlier;  // The job's earlier snapshots, from which a copy that is under way may still read.

  std::vector<std::string> readable() const {
    std::vector<std::string> bundles = earlier;
    bundles.push_back(outputs.bundle);
    return bundles;
  }

  Error unreadable(const Error& cause) const {
    return {cause.kind, fmt::format("cannot read the outputs of {}: {}", run, cause.message)};
  }
};

// Returns the snapshot that the job's next attempt would start from.
Result<SavedOutputs> find_checkpoint(const Run& run, int job) {
  const std::string& name = run.submission->name;
  if (!run.spec().checkpoint) return fail(ErrorKind::not_found, "{} has no `checkpoint` in its task", name);
  if (run.state.elements)
    return fail(ErrorKind::not_found, "{} has no checkpoint of its own; name one of the runs that it made", name);
  if (run.state.purged_at) return fail(ErrorKind::not_found, "{} has been purged", name);
  const std::optional<Recovery>& recovery = run.state.recovery;
  const std::vector<Snapshot> saved =
      recovery && !recovery->saved.empty() ? recovery->saved.front().jobs : std::vector<Snapshot>();
  const auto own = std::ranges::find(saved, job, &Snapshot::job);
  if (own == saved.end())
    return fail(ErrorKind::not_found, "job {} of {} has saved no checkpoint{}", job, name,
                is_final(run.state.status) ? "" : " so far");
  SavedOutputs found{
      name, {.key = {run.id(), job, own->attempt}, .jobs = static_cast<int>(saved.size()), .bundle = own->bundle}};
  for (const Snapshot& snapshot : recovery->saved.back().jobs) {
    if (snapshot.job == job && snapshot.bundle != own->bundle) found.earlier.push_back(snapshot.bundle);
  }
  return found;
}

Result<SavedOutputs> find_outputs(const Call& call, StoreReaders& store, const api::OutputParams& params) {
  INSPAN_TRY(run, call.find_run(store, params.run));
  INSPAN_CHECK(call.require_owner(run));
  if (params.checkpoint) return find_checkpoint(run, params.job);
  const std::string& name = run.submission->name;
  const auto has_saved = [](const Attempt& job) { return !job.live() && job.progress.ending->outputs; };
  if (run.spec().outputs.empty() && !run.spec().keeps_folder() && !params.attempt &&
      std::ranges::none_of(run.jobs, has_saved)) {
    return fail(ErrorKind::not_found, "{} has no outputs{}; {}", name, is_final(run.state.status) ? "" : " so far",
                run.spec().checkpoint ? "--checkpoint copies its checkpoint"
                                      : "list the paths to save under `outputs` in its task");
  }
  if (run.state.elements) {
    return fail(ErrorKind::not_found, "{} has no outputs of its own; name one of the runs that it made", name);
  }
  INSPAN_TRY(attempt, find_attempt(store, run, params.job, params.attempt));
  if (attempt ? attempt->live() : !is_final(run.state.status)) {
    return fail(ErrorKind::conflict,
                "{0} has not ended, and its outputs are saved when it does; `inspan wait {0}` waits", name);
  }
  if (run.spec().dev && !params.attempt && (!attempt || !attempt->progress.started_at)) {
    INSPAN_TRY(earlier, store::previous_dev_attempts(store.state, *run.submission));
    if (earlier.saved) attempt = earlier.saved;
  }
  if (!attempt || !attempt->progress.started_at) {
    return fail(ErrorKind::not_found, "{} never started, so it has no outputs", name);
  }
  const std::optional<std::string>& saved = attempt->progress.ending->outputs;
  // Another run may have the same outputs, and so keep a purged run's bundle in the store.
  if (!attempt->outputs_loss.empty() && (!saved || run.state.purged_at))
    return fail(ErrorKind::not_found, "the server does not have the outputs of {}: {}", name, attempt->outputs_loss);
  if (!saved) return fail(ErrorKind::not_found, "{0} saved no outputs; `inspan show {0}` says why", name);
  INSPAN_TRY(jobs, count_jobs(store, run, params.attempt));
  return SavedOutputs{name, {.key = attempt->key, .jobs = jobs, .bundle = *saved}};
}

Result<> show_outputs(Call& call, StoreReaders& store, const api::OutputParams& params, const FileAccess& files) {
  INSPAN_TRY(found, find_outputs(call, store, params));
  return continue_on_file_store(call, files, [&files, saved = found](Call& shared_call) mutable -> Result<> {
    const auto contents = files.file_store.contents(files.store.outputs(shared_call.project), {saved.outputs.bundle});
    if (!contents) return fail(saved.unreadable(contents.error()));
    saved.outputs.size = (*contents)->size;
    shared_call.answer(saved.outputs);
    return {};
  });
}

Result<> read_chunks(Call& call, StoreReaders& store, const api::OutputParams& params, const api::ChunkHashes& chunks,
                     const FileAccess& files) {
  INSPAN_TRY(found, find_outputs(call, store, params));
  INSPAN_CHECK(check_chunks(chunks));
  return continue_on_file_store(call, files, [&files, saved = found, chunks](Call& shared_call) -> Result<> {
    auto batch = files.file_store.read(files.store.outputs(shared_call.project), saved.readable(), chunks.hashes);
    if (!batch) return fail(saved.unreadable(batch.error()));
    shared_call.reply.send({200,
                            {{"content-type", "application/octet-stream"}, {"x-content-type-options", "nosniff"}},
                            std::move(*batch)});
    return {};
  });
}

}  // namespace

void add_file_routes(Router& router, const FileAccess& files) {
  router.add(api::kUploadLimits, upload_limits, files);
  router.add(api::kMissingChunks, find_missing, files);
  router.add(api::kPutChunks, put_chunks, files);
  router.add(api::kOutputs, show_outputs, files);
  router.add(api::kOutputChunks, read_chunks, files);
}

}  // namespace inspan::server
