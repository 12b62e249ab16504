#include "agent/supervisor/files/saved_content.h"

#include <unistd.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "agent/supervisor/status_writer.h"
#include "protocol/bundle/blob_store.h"

namespace inspan::supervisor {

SavedContent::SavedContent(const attempt::Folder& folder, std::function<Result<>()> on_wait)
    : paths_(folder), on_wait_(std::move(on_wait)) {}

SavedContent::~SavedContent() {
  std::ignore = os::remove_tree(paths_.incoming);
}

void SavedContent::expect(const std::string& bundle, const bundle::ChunkRef& chunk) {
  const bool may_join = !requests_.empty() && requests_.back().bundle == bundle && requests_.back().path.empty();
  if (!may_join || !requests_.back().budget.take(chunk.size))
    requests_.emplace_back(Request{bundle}).budget.take(chunk.size);
  requests_.back().hashes += chunk.hash;
}

Result<bundle::Batch> SavedContent::take(const std::string& hash) {
  for (; !latest_.contains(hash); requests_.pop_front()) {
    if (requests_.empty()) return fail(ErrorKind::invalid, "a chunk that was asked for did not come");
    INSPAN_CHECK(ask_ahead());
    INSPAN_TRY(batch, wait_for(requests_.front()));
    latest_ = std::move(batch);
  }
  return latest_;
}

Result<> SavedContent::ask_ahead() {
  constexpr std::size_t kBatchesAhead = 3;
  INSPAN_CHECK(os::make_folder(paths_.incoming));
  for (std::size_t index = 0; index < std::min(kBatchesAhead, requests_.size()); ++index) {
    Request& request = requests_[index];
    if (!request.path.empty()) continue;
    request.path = fmt::format("{}/{:09}", paths_.incoming, ++asked_);
    INSPAN_CHECK(os::replace_file(request.path + attempt::kWantedSuffix, request.bundle + request.hashes,
                                  os::Durability::process_crash));
    StatusWriter::wake_agent();
  }
  return {};
}

Result<bundle::Batch> SavedContent::wait_for(const Request& request) {
  using namespace std::chrono_literals;
  const std::string path = request.path + attempt::kBatchSuffix;
  for (std::chrono::microseconds pause = 200us; !os::exists(path);
       pause = std::min<decltype(pause)>(pause * 5 / 4, 50ms)) {
    // The agent answers in order, so its error is about this request only if the batch is still missing.
    if (const std::string error = os::read_file(paths_.fetch_error()).value_or("");
        !error.empty() && !os::exists(path)) {
      const auto failure = static_cast<attempt::FetchFailure>(error.front());
      if (failure == attempt::FetchFailure::unreadable) unreadable_ = request.bundle;
      return fail(failure == attempt::FetchFailure::disk_full ? ErrorKind::no_space : ErrorKind::failed, "{}",
                  error.substr(1));
    }
    // On a full disk the agent could not even write its error.
    if (os::free_space(paths_.incoming).value_or(bundle::kMaxBatchBytes) < bundle::kMaxBatchBytes)
      return fail(ErrorKind::no_space, "there is no room for them in {}", paths_.incoming);
    INSPAN_CHECK(on_wait_());
    std::this_thread::sleep_for(pause);
  }
  INSPAN_TRY(bytes, os::read_file(path));
  ::unlink(path.c_str());
  return bundle::decode_batch(bytes);
}

}  // namespace inspan::supervisor
