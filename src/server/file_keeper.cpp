#include "server/file_keeper.h"

#include <algorithm>
#include <atomic>
#include <limits>
#include <list>
#include <mutex>
#include <set>
#include <thread>

#include "bundle/gatherer.h"
#include "model/text.h"
#include "os/log.h"
#include "os/mailbox.h"
#include "os/system.h"
#include "server/file_channel.h"
#include "server/server.h"

namespace inspan::server {
namespace {

using namespace std::chrono_literals;

// A sweep may hold one of them for a long time.
constexpr int kThreads = 3;
constexpr std::size_t kMostUploads = 2000;
constexpr std::size_t kMostRememberedChunks = 400'000;
constexpr std::size_t kMostRemembered = 64;

using InUse = std::set<std::pair<std::string, std::string>>;  // project and bundle

Result<Contents> read_contents(const bundle::Store& store, const std::vector<std::string>& bundles) {
  Contents contents;
  const bundle::Fetch noting = [&](const std::vector<bundle::Need>& needs) {
    for (const bundle::Need& need : needs) contents.chunks.insert(need.hash);
    return store.read(bundle::hashes_of(needs));
  };
  // What is kept was within the limit of its day.
  bundle::Tally tally = bundle::Tally::of_outputs({std::numeric_limits<std::int64_t>::max()});
  for (const std::string& hash : bundles) {
    INSPAN_TRY(entries, bundle::load(hash, noting, tally));
    for (const bundle::Entry& entry : entries) contents.chunks.insert(entry.chunks.begin(), entry.chunks.end());
  }
  contents.size = tally.size();
  return contents;
}

class Keeper : public FileKeeper {
 public:
  Keeper(Server& server, std::vector<store::Database> states)
      : server_(server), states_(std::move(states)), next_sweep_(server.loop) {
    for (store::Database& state : states_) {
      threads_.emplace_back([this, &state] {
        while (const auto taken = mailbox_.take(1, 1h)) {
          for (const auto& work : *taken) work(state);
        }
      });
    }
    // From the loop, which runs only once the server has its engine.
    sweep_after({});
  }
  ~Keeper() override { Keeper::stop(); }

  void stop() override {
    stopping_ = true;
    mailbox_.close();
    threads_.clear();
  }

  void serve_agent(const std::string& node, const net::ChannelPtr& channel) override {
    serve_file_channel(server_, node, channel);
  }

  Result<> check_uploads(const std::string& project, const std::vector<Upload>& all) override {
    if (all.size() > kMostUploads) return fail(ErrorKind::too_large, "the limit is {} uploads for a run", kMostUploads);
    for (const Upload& upload : all) {
      if (!bundle::is_hash(upload.bundle)) {
        return fail(ErrorKind::invalid, "uploads: {} is not the hash of a bundle", bundle::in_quotes(upload.bundle));
      }
      if (upload.path.empty() || upload.path.size() > bundle::kLongestPath ||
          upload.path.find('\0') != upload.path.npos) {
        return fail(ErrorKind::invalid, "uploads: {} is not a path", bundle::in_quotes(upload.path));
      }
    }
    INSPAN_TRY(missing, bundle::Gatherer::of_uploads(server_.store.uploads(project), bundles_of(all),
                                                     server_.settings.max_upload)
                            .wanted()
                            .map_error(about_uploads));
    if (missing.empty()) return {};
    return fail(ErrorKind::invalid, "uploads: the server lacks some of their content, such as {}; send them again",
                missing.front());
  }

  void post(std::function<void(store::Database&)> work) override { mailbox_.put(std::move(work)); }

  Result<std::shared_ptr<const Contents>> contents(const bundle::Store& store,
                                                   const std::vector<std::string>& bundles) override {
    for (const std::string& hash : bundles) {
      INSPAN_TRY(is_kept, store.use(hash));
      if (is_kept) continue;
      return fail(ErrorKind::not_found, "they have expired: the server keeps files for {} after their last use",
                  to_text(server_.settings.files_retention));
    }
    const std::string name = store.name() + joined(bundles, "");
    {
      const std::scoped_lock lock(mutex_);
      if (const auto known = std::ranges::find(remembered_, name, &Remembered::name); known != remembered_.end()) {
        remembered_.splice(remembered_.begin(), remembered_, known);
        return known->contents;
      }
    }
    INSPAN_TRY(found, read_contents(store, bundles));
    auto shared = std::make_shared<const Contents>(std::move(found));
    const std::scoped_lock lock(mutex_);
    remembered_.push_front({name, shared});
    remembered_chunks_ += shared->chunks.size();
    while (remembered_.size() > (remembered_chunks_ > kMostRememberedChunks ? 1 : kMostRemembered)) {
      remembered_chunks_ -= remembered_.back().contents->chunks.size();
      remembered_.pop_back();
    }
    return shared;
  }

 private:
  struct Remembered {
    std::string name;
    std::shared_ptr<const Contents> contents;
  };

  static Error about_uploads(const Error& error) {
    return {error.kind,
            (error.kind == ErrorKind::no_space ? "the server's disk is full: " : "uploads: ") + error.message};
  }

  void sweep_after(Duration delay) {
    next_sweep_.set(delay, [this] {
      server_.engine->look([this](const control::State& state) {
        InUse in_use;
        for (const auto& [id, run] : state.runs) {
          for (const Upload& upload : run.submission->origin.uploads) {
            in_use.emplace(run.submission->project, upload.bundle);
          }
        }
        post([this, in_use = std::move(in_use), seen_at = os::now()](store::Database& /*unused*/) {
          if (server_.paused || sweeping_.exchange(true)) return;
          const Result<> swept = sweep(in_use, seen_at - server_.settings.files_retention);
          if (!swept) log::warn("old files stay for now: {}", swept.error().message);
          sweeping_ = false;
        });
      });
      sweep_after(std::clamp<Duration>(server_.settings.files_retention / 4, 1s, 1h));
    });
  }

  Result<> sweep(const InUse& in_use, Time cutoff) {
    for (const auto& [project, hash] : in_use) INSPAN_CHECK(server_.store.uploads(project).use(hash));
    INSPAN_TRY(shelves, server_.store.shelves());
    Result<> outcome;
    for (const std::string& shelf : shelves) {
      Result<> swept = server_.store.files(shelf).sweep(cutoff, [this] { return stopping_.load(); });
      if (!swept) outcome = std::move(swept);
    }
    return outcome;
  }

  Server& server_;
  std::vector<store::Database> states_;
  net::Timer next_sweep_;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> sweeping_ = false;
  std::mutex mutex_;
  std::list<Remembered> remembered_;  // the latest first
  std::size_t remembered_chunks_ = 0;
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

Result<std::unique_ptr<FileKeeper>> FileKeeper::open(Server& server) {
  std::vector<store::Database> states;
  for (int count = 0; count < kThreads; ++count) {
    INSPAN_TRY(state, server.open_reader());
    states.push_back(std::move(state));
  }
  return std::make_unique<Keeper>(server, std::move(states));
}

Result<std::string> FileKeeper::read(const bundle::Store& store, const std::vector<std::string>& bundles,
                                     const std::vector<std::string>& chunks) {
  INSPAN_TRY(allowed, contents(store, bundles));
  if (!std::ranges::all_of(chunks, [&](const std::string& hash) { return allowed->chunks.contains(hash); })) {
    return fail(ErrorKind::not_found, "a chunk that was asked for is no part of them");
  }
  INSPAN_TRY(batch, store.read(chunks));
  return bundle::encode(batch);
}

}  // namespace inspan::server
