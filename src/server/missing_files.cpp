#include "server/missing_files.h"

#include <algorithm>
#include <limits>
#include <map>
#include <optional>
#include <utility>

#include "base/text/text.h"
#include "server/store/history.h"
#include "server/store/schema.h"

namespace inspan::server {
namespace {

// A run's reference to a bundle.
struct BundleReference {
  std::string store_name;
  std::string hash;
  std::string what;        // What the bundle is to the run.
  bool may_expire = true;  // The server may have deleted the whole bundle on purpose.
};

Result<std::vector<BundleReference>> references_of(store::Database& db, const store::RunSummary& run) {
  const bool is_finished = run.state.finished_at.has_value();
  const std::string outputs = store::outputs_store_name(run.project);
  std::vector<BundleReference> references;
  // A child run has its parent's uploads.
  for (const Upload& upload : run.origin.parent ? std::vector<Upload>() : run.origin.uploads)
    references.push_back({store::uploads_store_name(run.project), upload.bundle, "an upload", is_finished});
  const std::vector<SavedState> saved = run.state.recovery ? run.state.recovery->saved : std::vector<SavedState>();
  for (const SavedState& state : saved) {
    for (const Snapshot& snapshot : state.jobs) {
      const std::string what =
          fmt::format("the {} snapshot of job {}", &state == &saved.front() ? "last" : "earlier", snapshot.job);
      references.push_back({outputs, snapshot.bundle, what, is_finished});
    }
  }
  INSPAN_TRY(attempts, store::attempts_of(db, run.id));
  for (const Attempt& attempt : attempts) {
    if (attempt.live() || !attempt.progress.ending->outputs || !attempt.outputs_loss.empty()) continue;
    references.push_back({outputs, *attempt.progress.ending->outputs,
                          fmt::format("the outputs of job {}, attempt {}", attempt.key.job, attempt.key.number)});
  }
  return references;
}

// Says what a store's bundles lack. Each chunk is read once, however many bundles have it.
class BundleChecker {
 public:
  explicit BundleChecker(bundle::Store files) : files_(std::move(files)) {}

  // Returns an empty string for a bundle that is whole, or that is gone and may have expired.
  Result<std::string> lack_of(const BundleReference& reference) {
    INSPAN_TRY(is_kept, files_.use(reference.hash));
    if (!is_kept && reference.may_expire) return "";
    if (!lacks_.contains(reference.hash)) {
      INSPAN_TRY(lack, check(reference.hash));
      lacks_[reference.hash] = lack;
    }
    return lacks_.at(reference.hash);
  }

 private:
  static bool is_loss(const Error& error) {
    return error.kind != ErrorKind::failed && error.kind != ErrorKind::unavailable;
  }

  Result<bool> is_whole(const bundle::Entry& entry) {
    for (const std::string& chunk : entry.chunks) {
      if (verified_.contains(bundle::digest_of(chunk))) continue;
      if (const auto read = files_.read({chunk}); !read)
        return is_loss(read.error()) ? Result<bool>(false) : fail(read.error());
      verified_.insert(bundle::digest_of(chunk));
    }
    return true;
  }

  Result<std::string> check(const std::string& hash) {
    constexpr std::size_t kMostFilesNamed = 3;
    bundle::SizeTally tally = bundle::SizeTally::of_outputs({std::numeric_limits<std::int64_t>::max()});
    const auto entries = bundle::load(hash, files_.reader(), tally);
    if (!entries) return is_loss(entries.error()) ? Result<std::string>("every file") : fail(entries.error());
    std::vector<std::string> names;
    std::int64_t more = 0;
    for (const bundle::Entry& entry : *entries) {
      INSPAN_TRY(whole, is_whole(entry));
      if (whole) continue;
      // The top folder of a snapshot is not one of the job's.
      const std::size_t start = entry.path.starts_with(bundle::kSnapshotPrefix) ? entry.path.find('/') + 1 : 0;
      if (names.size() < kMostFilesNamed) {
        names.push_back(bundle::in_quotes(entry.path.substr(start)));
      } else {
        ++more;
      }
    }
    if (more > 0) names.push_back(counted(more, "other file"));
    return names.empty() ? std::string() : listed(names);
  }

  bundle::Store files_;
  bundle::Digests verified_;
  std::map<std::string, std::string> lacks_;
};

}  // namespace

Result<std::vector<std::string>> find_missing_files(const store::Store& source, const store::Store& backup) {
  constexpr int kRunsAtOnce = 500;
  INSPAN_TRY(db, backup.open(store::state_format(), store::OpenMode::write));
  INSPAN_TRY(current, source.open(store::state_format(), store::OpenMode::read));
  std::map<std::string, BundleChecker> checkers;
  std::vector<std::string> lines;
  const auto check_run = [&](const store::RunSummary& run) -> Result<> {
    INSPAN_TRY(references, references_of(db, run));
    for (const BundleReference& reference : references) {
      BundleChecker& checker =
          checkers.try_emplace(reference.store_name, backup.files(reference.store_name)).first->second;
      INSPAN_TRY(lack, checker.lack_of(reference));
      if (lack.empty()) continue;
      INSPAN_TRY(now, store::summary_of(current, run.id));
      if (now && now->state.purged_at) break;
      lines.push_back(fmt::format("{}/{} (id {}): {} in {}", run.project, run.name, run.id, lack, reference.what));
    }
    return {};
  };
  for (RunId last;;) {
    INSPAN_TRY(runs, store::summaries_after(db, last, kRunsAtOnce));
    if (runs.empty()) return lines;
    for (const store::RunSummary& run : runs) {
      if (!run.state.purged_at) INSPAN_CHECK(check_run(run));
    }
    last = runs.back().id;
  }
}

}  // namespace inspan::server
