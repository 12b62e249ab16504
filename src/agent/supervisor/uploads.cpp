#include "agent/supervisor/uploads.h"

#include <algorithm>

#include "agent/supervisor/file_helper.h"
#include "base/os/system.h"
#include "base/text/text.h"
#include "protocol/bundle/store.h"
#include "protocol/bundle/wire.h"

namespace inspan::supervisor {
namespace {

using namespace std::chrono_literals;
using bundle::Word;

// The sender of bundles from the node's cache to a file helper, which writes them as the job.
class Putter : public bundle::Sink {
 public:
  Putter(os::Fd socket, const attempt::Job& job, const attempt::Preparation& preparation)
      : store_(job.blob_folder),
        tally_(bundle::Tally::of_uploads(job.terms.max_upload)),
        preparation_(preparation),
        wire_(std::move(socket),
              [this](int fd, short events) { return look_up().and_then([&] { return patience_.wait(fd, events); }); }) {
  }

  Result<> put(const Upload& upload) {
    INSPAN_TRY(entries, bundle::load_upload(upload.bundle, store_.reader(), tally_));
    return put(upload, entries);
  }

  // Restores a saved folder as an upload. A bundle of outputs has a folder's contents, whereas an upload has the folder
  // itself, so a top entry is added.
  Result<> put_back(const std::string& saved, Bytes limit) {
    bundle::Tally tally = bundle::Tally::of_outputs(limit);
    INSPAN_TRY(entries, bundle::load(saved, store_.reader(), tally));
    for (bundle::Entry& entry : entries) entry.path = "w/" + entry.path;
    entries.insert(entries.begin(), {.kind = bundle::Kind::folder, .mode = 0700, .path = "w"});
    return put({.path = "."}, entries);
  }

  Result<> put(const Upload& upload, const std::vector<bundle::Entry>& entries) {
    using bundle::Existing;
    Existing existing = upload.is_repo ? Existing::refuse : Existing::merge;
    if (upload.skip_if_exists) existing = Existing::skip;
    INSPAN_CHECK(wire_.send(Word::put, static_cast<char>(existing) + upload.path));
    INSPAN_TRY(answer, wire_.receive());
    if (answer.word == Word::skip && existing == Existing::skip) {
      preparation_.progress.notices.push_back(fmt::format("its {} left out, since {} already has files",
                                                          upload.is_repo ? "repo is" : "`files` are",
                                                          bundle::in_quotes(upload.path)));
      return {};
    }
    if (answer.word != Word::end) return out_of_turn();
    Result<> sent = bundle::pour(entries, store_.reader(), *this).and_then([&] { return wire_.send(Word::end); });
    // If the helper has gone, its last message says why.
    if (!sent && sent.error().kind != ErrorKind::unavailable) return sent;
    INSPAN_TRY(verdict, wire_.receive());
    if (verdict.word != Word::end) return out_of_turn();
    return sent;
  }

  Result<> add(const bundle::Entry& entry) override {
    patience_.earn(0);
    return look_up().and_then([&] { return wire_.add(entry); });
  }

  Result<> add_content(std::string_view chunk) override {
    patience_.earn(chunk.size());
    sent_ += {std::ssize(chunk)};
    return look_up().and_then([&] { return wire_.add_content(chunk); });
  }

 private:
  Result<> look_up() {
    const auto now = os::Steady::now();
    if (now < next_look_) return {};
    next_look_ = now + 100ms;
    if (preparation_.stop_asked()) return fail(ErrorKind::failed, "it was stopped");
    if (now < next_news_) return {};
    next_news_ = now + 1s;
    preparation_.progress.preparing = fmt::format("putting its files in place: {} so far", to_text(sent_));
    preparation_.publish();
    return {};
  }

  bundle::Store store_;
  bundle::Tally tally_;
  const attempt::Preparation& preparation_;
  Patience patience_;
  bundle::Wire wire_;
  Bytes sent_;
  os::Steady::time_point next_look_;
  os::Steady::time_point next_news_ = os::Steady::now() + 1s;
};

}  // namespace

Result<> put_uploads(attempt::Runtime& runtime, const attempt::Job& job, const attempt::Preparation& preparation) {
  if (job.uploads.empty() && !job.saved_folder) return {};
  INSPAN_TRY(socket, start_file_errand(runtime));
  Putter putter(std::move(socket), job, preparation);
  if (const Result<> put = job.saved_folder ? putter.put_back(*job.saved_folder, job.terms.max_outputs) : Result<>();
      !put)
    return fail(put.error().kind, "cannot put its working folder back: {}", cause_of(put.error()));
  // A repo needs an empty folder, and files may then go inside it.
  std::vector<Upload> uploads = job.uploads;
  std::ranges::stable_partition(uploads, &Upload::is_repo);
  for (const Upload& upload : uploads) {
    if (const Result<> put = putter.put(upload); !put) {
      return fail(put.error().kind, "cannot put its {} at {}: {}", upload.is_repo ? "repo" : "files",
                  bundle::in_quotes(upload.path), cause_of(put.error()));
    }
  }
  preparation.progress.preparing.clear();
  return {};
}

}  // namespace inspan::supervisor
