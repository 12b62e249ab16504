#include "agent/supervisor/output_saver.h"

#include <algorithm>
#include <thread>

#include "agent/attempt/job_environment.h"
#include "agent/supervisor/file_helper.h"
#include "base/json/codec.h"
#include "base/os/disk_size.h"
#include "base/text/text.h"
#include "core/policy/disk_space.h"
#include "protocol/bundle/store.h"

namespace inspan::supervisor {
namespace {

using namespace std::chrono_literals;
using bundle::MessageType;

constexpr std::size_t kMaxNotices = 10;
constexpr std::size_t kMaxNoticeLength = 500;
constexpr std::size_t kMaxShortfallLength = 2000;
constexpr std::int64_t kMaxSideMessages = 100'000;

// Nearly all outputs are packed within this time, and then cost the server no report of their own.
constexpr Duration kSlowPackingThreshold = 200ms;

// The agent notices within a second or two that a disk is low, and then reclaims what space it can.
constexpr Duration kFreeSpaceTimeout = 8s;

// Waits until `wanted` fits beside a reserve, because the copy of the outputs must not take the space that the node's
// other jobs need.
Result<> wait_for_free_space(const std::string& folder, Bytes wanted, const std::function<void()>& on_wait) {
  Bytes most_free;
  for (auto deadline = os::Steady::now() + kFreeSpaceTimeout;; std::this_thread::sleep_for(100ms)) {
    INSPAN_TRY(disk, os::disk_size(folder));
    const Bytes reserve = std::max(min_free_space(disk.total), bundle::kDiskReserve);
    if (wanted + reserve <= disk.free) return {};
    if (disk.free > std::exchange(most_free, std::max(most_free, disk.free)) + kMegabyte)
      deadline = os::Steady::now() + kFreeSpaceTimeout;
    if (os::Steady::now() >= deadline) {
      return fail(ErrorKind::no_space,
                  "there is no room for a second copy of them beside the {} that is kept for other jobs",
                  to_text(reserve));
    }
    on_wait();
  }
}

struct Packed {
  std::optional<std::string> bundle;  // The bundle's hash, if there was anything to save.
  std::string shortfall;              // Says what should have been saved and was not.
};

Result<Packed> pack(attempt::Runtime& runtime, const bundle::OutputRequest& request, const std::string& folder,
                    std::vector<std::string>& notices, const std::function<void()>& on_step) {
  INSPAN_TRY(socket, start_file_helper(runtime));
  StallTimeout stall_timeout;
  bundle::Wire wire(std::move(socket), [&](int fd, short events) {
    on_step();
    return stall_timeout.wait(fd, events);
  });
  INSPAN_CHECK(wire.send(MessageType::get, json::encode(request)));

  const bundle::Store store = bundle::Store(folder).with_quota(
      {.admit = [&](Bytes wanted) { return wait_for_free_space(os::parent_of(folder), wanted, on_step); }});
  bundle::SizeTally tally = bundle::SizeTally::of_outputs(request.limit);
  bundle::Builder builder(tally, [&](bundle::Batch batch) { return store.put(std::move(batch)); });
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
  if (!job_.terms.takes_folder || job_.container || job_.required_folder || !working_dir.starts_with(job_.work_folder))
    return named_;
  const Result<std::vector<std::string>> names = os::list_folder(working_dir);
  if (names ? names->empty() : names.error().kind == ErrorKind::not_found) return {};
  return {{.path = "."}};
}

bundle::Scratch OutputSaver::scratch() const {
  // A dev environment's folder must come back as it was.
  if (job_.keeps_folder) return {};
  bundle::Scratch scratch{.since = *progress_.started_at};
  if (job_.container || job_.in_pod) {
    scratch.folders = {"/"};
    scratch.exceptions = {"/proc", "/sys"};
    for (const Volume& volume : job_.container ? job_.container->volumes : std::vector<Volume>())
      scratch.exceptions.push_back(volume.path);
    return scratch;
  }
  scratch.folders = {"/dev/shm"};
  if (!temp_folder_.empty()) scratch.folders.push_back(temp_folder_);
  if (progress_.folder.starts_with(job_.work_folder)) scratch.folders.push_back(progress_.folder);
  return scratch;
}

void OutputSaver::save(ExitStatus& ending, const std::function<void()>& on_slow) {
  // A partial copy of a dev environment's folder must not replace an earlier complete one.
  const bundle::OutputRequest request{wanted(), job_.terms.max_outputs, job_.keeps_folder, scratch()};
  if (request.outputs.empty()) return;
  const Result<Packed> packed =
      pack(runtime_, request, folder_.outputs(), progress_.notices, [&, began = os::Steady::now()] {
        if (os::Steady::now() - began >= kSlowPackingThreshold) on_slow();
      });
  if (!packed) {
    std::ignore = os::remove_tree(folder_.outputs());
    return attempt::report_lost_outputs(ending, progress_.notices,
                                        {packed.error().kind, describe_file_error(packed.error())});
  }
  ending.outputs = packed->bundle;
  if (!packed->shortfall.empty()) attempt::report_incomplete_outputs(ending, progress_.notices, packed->shortfall);
}

}  // namespace inspan::supervisor
