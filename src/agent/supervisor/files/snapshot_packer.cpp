#include "agent/supervisor/files/snapshot_packer.h"

#include <algorithm>
#include <utility>

#include "agent/supervisor/files/file_helper.h"
#include "agent/supervisor/files/packing.h"
#include "base/json/codec.h"
#include "base/text/text.h"

namespace inspan::supervisor {
namespace {

using namespace std::chrono_literals;

class SnapshotPacker {
 public:
  SnapshotPacker(os::Fd socket, const bundle::SnapshotRequest& request, const KnownFiles& known,
                 bundle::Builder::Cuts cuts, const std::string& folder, const std::function<void()>& on_step)
      : request_(request),
        known_(known),
        on_step_(on_step),
        wire_(std::move(socket),
              [this](int fd, short events) {
                on_step_();
                return stall_timeout_.wait(fd, events);
              }),
        store_(store_for_packing(folder, on_step)),
        tally_(bundle::SizeTally::of_snapshot(request.limit)),
        builder_(
            tally_,
            [this](bundle::Batch batch) {
              std::erase_if(batch, [&](const auto& chunk) { return known_.chunks.contains(chunk.first); });
              return store_.put(std::move(batch));
            },
            cuts) {}

  Result<PackedSnapshot> run() {
    using bundle::MessageType;
    // A helper in a container is the job's to tamper with, so it cannot keep the supervisor busy for ever.
    constexpr std::int64_t kMaxMessages = 4'000'000;
    INSPAN_CHECK(wire_.send(MessageType::save, json::encode(request_)));
    for (const auto& [path, entry] : known_.own) INSPAN_CHECK(wire_.add(entry));
    for (const bundle::Entry& entry : known_.borrowed) INSPAN_CHECK(wire_.send_entry(MessageType::borrowed, entry));
    INSPAN_CHECK(wire_.send(MessageType::end));
    for (std::int64_t messages = 0; messages < kMaxMessages; ++messages) {
      on_step_();
      INSPAN_TRY(message, wire_.receive());
      stall_timeout_.record_progress(message.type == MessageType::busy ? bundle::kChunkSize.value
                                                                       : message.body.size());
      if (message.type == MessageType::end) return finish(message.body);
      INSPAN_CHECK(take(message));
    }
    return protocol_error();
  }

 private:
  std::optional<bundle::Entry> known_file(const std::string& path) const {
    const auto entry = known_.own.find(path);
    if (entry == known_.own.end() || entry->second.kind != bundle::Kind::file) return std::nullopt;
    return entry->second;
  }

  Result<> take(const bundle::Message& message) {
    using bundle::MessageType;
    constexpr std::size_t kMostNotices = 5;
    constexpr std::size_t kLongestNotice = 400;
    std::string_view body = message.body;
    switch (message.type) {
      case MessageType::entry: {
        INSPAN_TRY(entry, bundle::take_entry(body));
        last_file_ = entry.kind == bundle::Kind::file ? entry.path : "";
        return builder_.add(entry);
      }
      case MessageType::content:
        return builder_.add_content(body);
      case MessageType::same: {
        const std::optional<bundle::Entry> entry = known_file(message.body);
        last_file_.clear();
        return entry ? builder_.add_stored(*entry) : protocol_error();
      }
      case MessageType::undo:
        if (last_file_.empty()) return protocol_error();
        builder_.replace_last(known_file(last_file_));
        return {};
      case MessageType::notice:
        if (packed_.notices.size() < kMostNotices)
          packed_.notices.push_back("saved files: " + printable(body.substr(0, kLongestNotice)));
        return {};
      case MessageType::busy:
        return {};
      default:
        return protocol_error();
    }
  }

  Result<PackedSnapshot> finish(const std::string& answer) {
    INSPAN_TRY(times, json::decode<bundle::SnapshotTimes>(answer));
    INSPAN_TRY(hash, builder_.empty() ? std::string() : builder_.finish());
    packed_.snapshot = {hash, tally_.size(), times.changed_at, times.checked_at, !request_.every};
    packed_.snapshot.is_doubtful = std::ranges::any_of(request_.cuts, [&](Time cut) {
      return cut + 1s > times.changed_at && may_be_cut_short(packed_.snapshot, cut);
    });
    return std::move(packed_);
  }

  const bundle::SnapshotRequest& request_;
  const KnownFiles& known_;
  const std::function<void()>& on_step_;
  StallTimeout stall_timeout_;
  bundle::Wire wire_;
  bundle::Store store_;
  bundle::SizeTally tally_;
  bundle::Builder builder_;
  std::string last_file_;
  PackedSnapshot packed_;
};

}  // namespace

bool may_be_cut_short(const Snapshot& snapshot, Time failed_at) {
  return snapshot.changed_at > failed_at - 30s;
}

PackedSnapshot pack_snapshot(os::Fd socket, const bundle::SnapshotRequest& request, const KnownFiles& known,
                             bundle::Builder::Cuts cuts, const attempt::SnapshotPaths& paths,
                             const std::function<void()>& on_step) {
  Result<PackedSnapshot> packed =
      os::make_folder(paths.outgoing).and_then([&] { return os::remove_tree(paths.draft()); }).and_then([&] {
        return SnapshotPacker(std::move(socket), request, known, cuts, paths.draft(), on_step).run();
      });
  if (packed) return std::move(*packed);
  std::ignore = os::remove_tree(paths.draft());
  return {.problem = describe_file_error(packed.error())};
}

}  // namespace inspan::supervisor
