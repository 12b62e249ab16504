#include "agent/supervisor/files/output_saver.h"

#include <algorithm>

#include "agent/attempt/job_environment.h"
#include "agent/supervisor/files/file_helper.h"
#include "agent/supervisor/files/packing.h"
#include "base/json/codec.h"
#include "base/text/text.h"
#include "protocol/bundle/store.h"

namespace inspan::supervisor {
namespace {

using bundle::MessageType;

constexpr std::size_t kMaxNotices = 10;
constexpr std::size_t kMaxNoticeLength = 500;
constexpr std::size_t kMaxShortfallLength = 2000;
constexpr std::int64_t kMaxSideMessages = 100'000;

struct Packed {
  std::optional<std::string> bundle;  // The bundle's hash, if there was anything to save.
  std::string shortfall;              // Says what should have been saved and was not.
};

Result<Packed> pack(attempt::Runtime& runtime, const bundle::OutputRequest& request, const std::string& folder,
                    bundle::Builder::Cuts cuts, std::vector<std::string>& notices,
                    const std::function<void()>& on_step) {
  INSPAN_TRY(socket, start_file_helper(runtime));
  StallTimeout stall_timeout;
  bundle::Wire wire(std::move(socket), [&](int fd, short events) {
    on_step();
    return stall_timeout.wait(fd, events);
  });
  INSPAN_CHECK(wire.send(MessageType::get, json::encode(request)));

  const bundle::Store store = store_for_packing(folder, on_step);
  bundle::SizeTally tally = bundle::SizeTally::of_outputs(request.limit);
  bundle::Builder builder(tally, [&](bundle::Batch batch) { return store.put(std::move(batch)); }, cuts);
  const std::size_t most_notices = notices.size() + kMaxNotices;
  for (std::int64_t side_messages = 0; side_messages < kMaxSideMessages; on_step()) {
    INSPAN_TRY(message, wire.receive());
    stall_timeout.record_progress(message.type == MessageType::busy ? bundle::kChunkSize.value : message.body.size());
    if (message.type == MessageType::entry) {
      std::string_view body = message.body;
      INSPAN_TRY(entry, bundle::take_entry(body));
      INSPAN_CHECK(builder.add(entry));
    } else if (message.type == MessageType::content) {
      INSPAN_CHECK(builder.add_content(message.body));
    } else if (message.type == MessageType::end) {
      const std::string shortfall = printable(printable(message.body).substr(0, kMaxShortfallLength));
      if (builder.empty()) return Packed{std::nullopt, shortfall};
      INSPAN_TRY(hash, builder.finish());
      INSPAN_CHECK(store.commit_bundle(hash));
      return Packed{hash, shortfall};
    } else if (message.type == MessageType::notice || message.type == MessageType::busy) {
      ++side_messages;
      if (message.type == MessageType::notice && notices.size() < most_notices) {
        notices.push_back("outputs: " + printable(message.body.substr(0, kMaxNoticeLength)));
      }
    } else {
      break;
    }
  }
  return protocol_error();
}

}  // namespace

OutputSaver::OutputSaver(attempt::Runtime& runtime, const attempt::Job& job, const attempt::Folder& folder,
                         std::string temp_folder, Progress& progress)
    : runtime_(runtime), job_(job), folder_(folder), temp_folder_(std::move(temp_folder)), progress_(progress) {
  for (const std::string& path : job.outputs)
    named_.push_back({.path = path, .optional = std::ranges::count(job.optional_outputs, path) > 0});
}

Result<> OutputSaver::record_existing(const std::function<bool()>& stop_requested) {
  if (job_.keeps_folder || std::ranges::all_of(named_, &bundle::Output::optional)) return {};
  INSPAN_TRY(socket, start_file_helper(runtime_));
  StallTimeout stall_timeout;
  bundle::Wire wire(std::move(socket), [&](int fd, short events) {
    return stop_requested() ? fail(ErrorKind::failed, "it was stopped") : stall_timeout.wait(fd, events);
  });
  INSPAN_CHECK(wire.send(MessageType::stamp,
                         json::encode(bundle::OutputRequest{.outputs = named_, .own_since = job_.own_since})));
  for (std::int64_t beats = 0; beats < kMaxSideMessages; ++beats) {
    INSPAN_TRY(message, wire.receive());
    stall_timeout.record_progress(bundle::kChunkSize.value);
    if (message.type == MessageType::busy) continue;
    INSPAN_TRY(stamped, json::decode<std::vector<bundle::Output>>(message.body));
    named_ = std::move(stamped);
    return {};
  }
  return protocol_error();
}

// Returns the paths to save. Where `takes_folder` allows it, a host job that was given a new, empty folder has that
// whole folder saved, since it could deliver nothing from there otherwise.
std::vector<bundle::Output> OutputSaver::wanted() const {
  const std::string& working_dir = progress_.folder;
  if (!job_.terms.takes_folder || job_.container || job_.required_folder || !job_.is_work_folder(working_dir))
    return named_;
  const Result<std::vector<std::string>> names = os::list_folder(working_dir);
  if (names ? names->empty() : names.error().kind == ErrorKind::not_found) return {};
  if (!names || !job_.checkpoint) return {{.path = "."}};
  // The checkpoint is saved already, and a second copy of it may not fit on the node.
  std::vector<bundle::Output> others;
  for (const std::string& name : *names) {
    if (name != bundle::output_name(job_.checkpoint->path)) others.push_back({.path = name, .optional = true});
  }
  return others;
}

void OutputSaver::save(ExitStatus& ending, const std::function<void()>& on_slow) {
  // A partial copy of a dev environment's folder must not replace an earlier complete one.
  const bundle::OutputRequest request{wanted(), job_.terms.max_outputs, job_.keeps_folder,
                                      scratch_of(job_, progress_, temp_folder_)};
  if (request.outputs.empty()) return;
  const Result<Packed> packed =
      pack(runtime_, request, folder_.outputs(), cuts_for(job_), progress_.notices, once_slow(on_slow));
  if (!packed) {
    std::ignore = os::remove_tree(folder_.outputs());
    return attempt::report_lost_outputs(ending, progress_.notices,
                                        {packed.error().kind, describe_file_error(packed.error())});
  }
  ending.outputs = packed->bundle;
  if (!packed->shortfall.empty()) attempt::report_incomplete_outputs(ending, progress_.notices, packed->shortfall);
}

}  // namespace inspan::supervisor
