#include "agent/supervisor/files/uploads.h"

#include <algorithm>

#include "agent/supervisor/files/file_helper.h"
#include "agent/supervisor/files/file_putter.h"
#include "protocol/bundle/store.h"

namespace inspan::supervisor {
namespace {

// Restores a saved folder as an upload. A bundle of outputs has a folder's contents, whereas an upload has the folder
// itself, so a top entry is added.
Result<> restore_saved_folder(FilePutter& putter, const attempt::Job& job, const bundle::Fetch& cache) {
  bundle::SizeTally tally = bundle::SizeTally::of_outputs(job.terms.max_outputs);
  INSPAN_TRY(entries, bundle::load(*job.saved_folder, cache, tally));
  for (bundle::Entry& entry : entries) entry.path = "w/" + entry.path;
  entries.insert(entries.begin(), {.kind = bundle::Kind::folder, .mode = 0700, .path = "w"});
  return putter.put({.path = "."}, entries, cache);
}

}  // namespace

Result<> unpack_uploads(attempt::Runtime& runtime, const attempt::Job& job, const attempt::PrepareContext& context) {
  if (job.uploads.empty() && !job.saved_folder) return {};
  INSPAN_TRY(socket, start_file_helper(runtime));
  FilePutter putter(std::move(socket), context, "putting its files in place");
  const bundle::Fetch cache = bundle::Store(job.blob_folder).reader();
  if (const Result<> put = job.saved_folder ? restore_saved_folder(putter, job, cache) : Result<>(); !put)
    return fail(put.error().kind, "cannot put its working folder back: {}", describe_file_error(put.error()));
  // A repo needs an empty folder, and files may then go inside it.
  std::vector<Upload> uploads = job.uploads;
  std::ranges::stable_partition(uploads, &Upload::is_repo);
  bundle::SizeTally tally = bundle::SizeTally::of_uploads(job.terms.max_upload);
  for (const Upload& upload : uploads) {
    const Result<> put = bundle::load_upload(upload.bundle, cache, tally).and_then([&](const auto& entries) {
      return putter.put(upload, entries, cache);
    });
    if (!put) {
      return fail(put.error().kind, "cannot put its {} at {}: {}", upload.is_repo ? "repo" : "files",
                  bundle::in_quotes(upload.path), describe_file_error(put.error()));
    }
  }
  context.progress.preparing.clear();
  return {};
}

}  // namespace inspan::supervisor
