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
using bundle::MessageType;

// The sender of bundles from the node's cache to a file helper, which writes them as the job.
class UploadUnpacker : public bundle::Sink {
 public:
  UploadUnpacker(os::Fd socket, const attempt::Job& job, const attempt::PrepareContext& context)
      : store_(job.blob_folder),
        tally_(bundle::SizeTally::of_uploads(job.terms.max_upload)),
        context_(context),
        wire_(std::move(socket), [this](int fd, short events) {
          return check_stop_and_publish().and_then([&] { return stall_timeout_.wait(fd, events); });
        }) {}

  Result<> put(const Upload& upload) {
    INSPAN_TRY(entries, bundle::load_upload(upload.bundle, store_.reader(), tally_));
    return put(upload, entries);
  }

  // Restores a saved folder as an upload. A bundle of outputs has a folder's contents, whereas an upload has the folder
  // itself, so a top entry is added.
  Result<> restore_saved_folder(const std::string& saved, Bytes limit) {
    bundle::SizeTally tally = bundle::SizeTally::of_outputs(limit);
    INSPAN_TRY(entries, bundle::load(saved, store_.reader(), tally));
    for (bundle::Entry& entry : entries) entry.path = "w/" + entry.path;
    entries.insert(entries.begin(), {.kind = bundle::Kind::folder, .mode = 0700, .path = "w"});
    return put({.path = "."}, entries);
  }

  Result<> put(const Upload& upload, const std::vector<bundle::Entry>& entries) {
    using bundle::IfExists;
    IfExists existing = upload.is_repo ? IfExists::refuse : IfExists::merge;
    if (upload.skip_if_exists) existing = IfExists::skip;
    INSPAN_CHECK(wire_.send(MessageType::put, static_cast<char>(existing) + upload.path));
    INSPAN_TRY(answer, wire_.receive());
    if (answer.type == MessageType::skip && existing == IfExists::skip) {
      context_.progress.notices.push_back(fmt::format("its {} left out, since {} already has files",
                                                      upload.is_repo ? "repo is" : "`files` are",
                                                      bundle::in_quotes(upload.path)));
      return {};
    }
    if (answer.type != MessageType::end) return protocol_error();
    Result<> sent =
        bundle::stream_to(entries, store_.reader(), *this).and_then([&] { return wire_.send(MessageType::end); });
    // If the helper has gone, its last message says why.
    if (!sent && sent.error().kind != ErrorKind::unavailable) return sent;
    INSPAN_TRY(reply, wire_.receive());
    if (reply.type != MessageType::end) return protocol_error();
    return sent;
  }

  Result<> add(const bundle::Entry& entry) override {
    stall_timeout_.record_progress(0);
    return check_stop_and_publish().and_then([&] { return wire_.add(entry); });
  }

  Result<> add_content(std::string_view chunk) override {
    stall_timeout_.record_progress(chunk.size());
    sent_ += {std::ssize(chunk)};
    return check_stop_and_publish().and_then([&] { return wire_.add_content(chunk); });
  }

 private:
  Result<> check_stop_and_publish() {
    const auto now = os::Steady::now();
    if (now < next_poll_) return {};
    next_poll_ = now + 100ms;
    if (context_.stop_requested()) return fail(ErrorKind::failed, "it was stopped");
    if (now < next_publish_) return {};
    next_publish_ = now + 1s;
    context_.progress.preparing = fmt::format("putting its files in place: {} so far", to_text(sent_));
    context_.publish();
    return {};
  }

  bundle::Store store_;
  bundle::SizeTally tally_;
  const attempt::PrepareContext& context_;
  StallTimeout stall_timeout_;
  bundle::Wire wire_;
  Bytes sent_;
  os::Steady::time_point next_poll_;
  os::Steady::time_point next_publish_ = os::Steady::now() + 1s;
};

}  // namespace

Result<> unpack_uploads(attempt::Runtime& runtime, const attempt::Job& job, const attempt::PrepareContext& context) {
  if (job.uploads.empty() && !job.saved_folder) return {};
  INSPAN_TRY(socket, start_file_helper(runtime));
  UploadUnpacker unpacker(std::move(socket), job, context);
  if (const Result<> put =
          job.saved_folder ? unpacker.restore_saved_folder(*job.saved_folder, job.terms.max_outputs) : Result<>();
      !put)
    return fail(put.error().kind, "cannot put its working folder back: {}", describe_file_error(put.error()));
  // A repo needs an empty folder, and files may then go inside it.
  std::vector<Upload> uploads = job.uploads;
  std::ranges::stable_partition(uploads, &Upload::is_repo);
  for (const Upload& upload : uploads) {
    if (const Result<> put = unpacker.put(upload); !put) {
      return fail(put.error().kind, "cannot put its {} at {}: {}", upload.is_repo ? "repo" : "files",
                  bundle::in_quotes(upload.path), describe_file_error(put.error()));
    }
  }
  context.progress.preparing.clear();
  return {};
}

}  // namespace inspan::supervisor
