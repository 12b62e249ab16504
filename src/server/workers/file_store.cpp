#include "server/workers/file_store.h"

#include <algorithm>
#include <limits>
#include <list>
#include <mutex>
#include <thread>

#include "base/os/mailbox.h"
#include "base/text/text.h"
#include "protocol/bundle/receiver.h"

namespace inspan::server {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMaxUploadsPerRun = 2000;
constexpr std::size_t kMaxCachedChunks = 400'000;
constexpr std::size_t kMaxCachedContents = 64;

Result<BundleContents> read_contents(const bundle::Store& store, const std::vector<std::string>& bundles) {
  BundleContents contents;
  const bundle::Fetch noting = [&](const std::vector<bundle::ChunkRef>& needs) {
    for (const bundle::ChunkRef& need : needs) contents.chunks.insert(need.hash);
    return store.read(bundle::hashes_of(needs));
  };
  // No size limit applies here, since each bundle was within the limit when it was stored.
  bundle::SizeTally tally = bundle::SizeTally::of_outputs({std::numeric_limits<std::int64_t>::max()});
  for (const std::string& hash : bundles) {
    INSPAN_TRY(entries, bundle::load(hash, noting, tally));
    for (const bundle::Entry& entry : entries) contents.chunks.insert(entry.chunks.begin(), entry.chunks.end());
  }
  contents.size = tally.size();
  return contents;
}

Error about_uploads(const Error& error) {
  return error.kind == ErrorKind::no_space ? as_server_disk_full(error)
                                           : Error{error.kind, "uploads: " + error.message};
}

}  // namespace

std::vector<std::string> bundles_of(const std::vector<Upload>& uploads) {
  std::vector<std::string> bundles;
  bundles.reserve(uploads.size());
  for (const Upload& upload : uploads) bundles.push_back(upload.bundle);
  return bundles;
}

std::string expiry_text(const config::ServerSettings& settings) {
  return fmt::format("they have expired: the server keeps files for {} after their last use",
                     to_text(settings.files_retention));
}

Error as_server_disk_full(const Error& error) {
  if (error.kind != ErrorKind::no_space || error.message.starts_with("the server")) return error;
  return {error.kind, "the server's disk is full: " + error.message};
}

FileStore::FileStore(const store::Store& store, const config::ServerSettings& settings, bundle::Pins& pins,
                     std::vector<store::Database> states)
    : store_(store), settings_(settings), pins_(pins), states_(std::move(states)) {
  for (store::Database& state : states_) {
    threads_.emplace_back([this, &state] {
      while (const auto taken = mailbox_.take(1, 1h)) {
        for (const auto& work : *taken) work(state);
      }
    });
  }
}

void FileStore::stop() {
  mailbox_.close();
  threads_.clear();
}

Result<> FileStore::check_uploads(const Submission& submission) {
  const std::vector<Upload>& all = submission.origin.uploads;
  if (all.size() > kMaxUploadsPerRun)
    return fail(ErrorKind::too_large, "the limit is {} uploads for a run", kMaxUploadsPerRun);
  for (const Upload& upload : all) {
    if (!bundle::is_hash(upload.bundle)) {
      return fail(ErrorKind::invalid, "uploads: {} is not the hash of a bundle", bundle::in_quotes(upload.bundle));
    }
    if (upload.path.empty() || upload.path.size() > bundle::kMaxPathLength ||
        upload.path.find('\0') != upload.path.npos) {
      return fail(ErrorKind::invalid, "uploads: {} is not a path", bundle::in_quotes(upload.path));
    }
  }
  const bundle::Store store = store_.uploads(submission.project);
  for (const Upload& upload : all) pins_.add({store.name(), upload.bundle, "", submission.user});
  INSPAN_TRY(
      missing,
      bundle::Receiver::of_uploads(store, bundles_of(all), settings_.max_upload).wanted().map_error(about_uploads));
  if (missing.empty()) return {};
  return fail(ErrorKind::invalid, "uploads: the server lacks some of their content, such as {}; send them again",
              missing.front());
}

void FileStore::post(std::function<void(store::Database&)> work) {
  mailbox_.put(std::move(work));
}

Result<std::shared_ptr<const BundleContents>> FileStore::contents(const bundle::Store& store,
                                                                  const std::vector<std::string>& bundles) {
  for (const std::string& hash : bundles) {
    INSPAN_TRY(is_kept, store.use(hash));
    if (!is_kept) return fail(ErrorKind::not_found, "{}", expiry_text(settings_));
  }
  const std::string name = store.name() + joined(bundles, "");
  {
    const std::scoped_lock lock(mutex_);
    if (const auto known = std::ranges::find(cache_, name, &CacheEntry::name); known != cache_.end()) {
      cache_.splice(cache_.begin(), cache_, known);
      return known->contents;
    }
  }
  INSPAN_TRY(found, read_contents(store, bundles));
  auto shared = std::make_shared<const BundleContents>(std::move(found));
  const std::scoped_lock lock(mutex_);
  cache_.push_front({name, shared});
  cached_chunks_ += shared->chunks.size();
  while (cache_.size() > (cached_chunks_ > kMaxCachedChunks ? 1 : kMaxCachedContents)) {
    cached_chunks_ -= cache_.back().contents->chunks.size();
    cache_.pop_back();
  }
  return shared;
}

Result<std::string> FileStore::read(const bundle::Store& store, const std::vector<std::string>& bundles,
                                    const std::vector<std::string>& chunks) {
  INSPAN_TRY(allowed, contents(store, bundles));
  if (!std::ranges::all_of(chunks, [&](const std::string& hash) { return allowed->chunks.contains(hash); })) {
    return fail(ErrorKind::not_found, "a chunk that was asked for is no part of them");
  }
  INSPAN_TRY(batch, store.read(chunks));
  return bundle::encode(batch);
}

}  // namespace inspan::server
