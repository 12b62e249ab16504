#include "server/workers/file_store.h"

#include <algorithm>
#include <limits>
#include <list>
#include <mutex>
#include <thread>

#include "base/os/mailbox.h"
#include "base/text/text.h"
#include "protocol/bundle/receiver.h"
#include "server/agents/file_channel.h"
#include "server/server.h"

namespace inspan::server {
namespace {

using namespace std::chrono_literals;

constexpr int kFileStoreThreads = 3;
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

class ThreadedFileStore : public FileStore {
 public:
  ThreadedFileStore(Server& server, std::vector<store::Database> states) : server_(server), states_(std::move(states)) {
    for (store::Database& state : states_) {
      threads_.emplace_back([this, &state] {
        while (const auto taken = mailbox_.take(1, 1h)) {
          for (const auto& work : *taken) work(state);
        }
      });
    }
  }
  ~ThreadedFileStore() override { ThreadedFileStore::stop(); }

  void stop() override {
    mailbox_.close();
    threads_.clear();
  }

  void serve_agent(const std::string& node, const net::ChannelPtr& channel) override {
    serve_file_channel(server_, node, channel);
  }

  Result<> check_uploads(const Submission& submission) override {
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
    const bundle::Store store = server_.store.uploads(submission.project);
    for (const Upload& upload : all) server_.budget.pins.add({store.name(), upload.bundle, "", submission.user});
    INSPAN_TRY(missing, bundle::Receiver::of_uploads(store, bundles_of(all), server_.settings.max_upload)
                            .wanted()
                            .map_error(about_uploads));
    if (missing.empty()) return {};
    return fail(ErrorKind::invalid, "uploads: the server lacks some of their content, such as {}; send them again",
                missing.front());
  }

  void post(std::function<void(store::Database&)> work) override { mailbox_.put(std::move(work)); }

  Result<std::shared_ptr<const BundleContents>> contents(const bundle::Store& store,
                                                         const std::vector<std::string>& bundles) override {
    for (const std::string& hash : bundles) {
      INSPAN_TRY(is_kept, store.use(hash));
      if (!is_kept) return fail(ErrorKind::not_found, "{}", expiry_text(server_.settings));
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

 private:
  struct CacheEntry {
    std::string name;
    std::shared_ptr<const BundleContents> contents;
  };

  static Error about_uploads(const Error& error) {
    return error.kind == ErrorKind::no_space ? as_server_disk_full(error)
                                             : Error{error.kind, "uploads: " + error.message};
  }

  Server& server_;
  std::vector<store::Database> states_;
  std::mutex mutex_;
  std::list<CacheEntry> cache_;  // An LRU cache, with the most recently used first.
  std::size_t cached_chunks_ = 0;
  os::Mailbox<std::function<void(store::Database&)>> mailbox_;
  std::vector<std::jthread> threads_;
};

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

Result<std::unique_ptr<FileStore>> FileStore::open(Server& server) {
  std::vector<store::Database> states;
  for (int count = 0; count < kFileStoreThreads; ++count) {
    INSPAN_TRY(state, server.open_reader());
    states.push_back(std::move(state));
  }
  return std::make_unique<ThreadedFileStore>(server, std::move(states));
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
