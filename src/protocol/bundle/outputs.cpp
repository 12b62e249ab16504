#include "protocol/bundle/outputs.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <thread>

#include <boost/container_hash/hash.hpp>

#include "base/json/codec.h"
#include "base/os/system.h"
#include "base/text/text.h"
#include "protocol/bundle/differences.h"
#include "protocol/bundle/file_listing.h"

namespace inspan::bundle {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

// File systems date a change by the kernel's last tick, which is at most this far behind the clock.
constexpr Duration kTick = 20ms;

// Shows the supervisor that a long search is making progress. It is called for each entry.
using Heartbeat = std::function<Result<>()>;

Time modified_time_of(const statx_timestamp& stamp) {
  constexpr std::int64_t kLatest = 9'000'000'000;
  return Time(std::chrono::seconds(std::clamp<std::int64_t>(stamp.tv_sec, 0, kLatest)) +
              Duration(stamp.tv_nsec / 1'000'000));
}

// Stats a path with a forced sync. Another node may have written the file, so an NFS client's cached attributes will
// not do.
std::optional<struct statx> status_of(const std::string& path, int flags = 0) {
  struct statx status{};
  const int code =
      ::statx(AT_FDCWD, path.c_str(), flags | AT_STATX_FORCE_SYNC, STATX_BASIC_STATS | STATX_BTIME, &status);
  return code == 0 ? std::optional(status) : std::nullopt;
}

// A summary of a file or a tree, which changes with any write to it. It uses the ctime, since a program can set a
// file's mtime but not its ctime.
struct Fingerprint {
  std::size_t sum = 0;
  Time modified;
  Time changed;

  void add(const struct statx& status) {
    // Only a folder's inode and birth time count, since its other attributes change with any temporary file that comes
    // and goes in it.
    const bool is_folder = S_ISDIR(status.stx_mode);
    const statx_timestamp& time = is_folder ? status.stx_btime : status.stx_ctime;
    sum += boost::hash_value(std::tuple(status.stx_ino, is_folder ? 0 : status.stx_size, time.tv_sec, time.tv_nsec));
    changed = std::max(changed, modified_time_of(time));
    if (!is_folder) modified = std::max(modified, modified_time_of(status.stx_mtime));
  }

  std::string text() const { return std::to_string(sum); }
};

// Returns a path's fingerprint. Returns nullopt if there is nothing at the path, if there is more than could be saved,
// or if not all of it can be read.
Result<std::optional<Fingerprint>> fingerprint_of(const std::string& path, const Heartbeat& heartbeat) {
  const std::optional<struct statx> top = status_of(path);
  if (!top) return std::nullopt;
  Fingerprint found;
  found.add(*top);
  if (!S_ISDIR(top->stx_mode)) return found;
  std::error_code code;
  std::int64_t count = 0;
  for (fs::recursive_directory_iterator each(path, code); !code && each != end(each); each.increment(code)) {
    if (++count > kMaxEntries) return std::nullopt;
    INSPAN_CHECK(heartbeat());
    if (const auto status = status_of(each->path(), AT_SYMLINK_NOFOLLOW)) found.add(*status);
  }
  return code ? std::nullopt : std::optional(found);
}

bool is_below(const std::string& path, const std::string& folder) {
  std::error_code code;
  const std::string real = fs::canonical(folder, code);
  return !code && (real == "/" || (path + "/").starts_with(real + "/"));
}

bool leads_to_scratch(const FileListing::FoundEntry& link, const Scratch& scratch) {
  std::error_code code;
  const std::string target = fs::canonical(link.source, code);
  const std::optional<struct statx> status = code ? std::nullopt : status_of(target);
  if (!status || (!S_ISREG(status->stx_mode) && !S_ISDIR(status->stx_mode))) return false;
  const Time made = modified_time_of((status->stx_mask & STATX_BTIME) != 0 ? status->stx_btime : status->stx_ctime);
  const bool holds_the_link = is_below(fs::canonical(os::parent_of(link.source), code), target);
  return made >= scratch.since - kTick && !holds_the_link && scratch.holds(target);
}

Result<> report_external_links(const FileListing& listing, Wire& wire) {
  constexpr int kMaxNamed = 3;
  int named = 0;
  for (const auto& [name, found] : listing.found()) {
    if (named == kMaxNamed || !leads_out(listing, found)) continue;
    ++named;
    INSPAN_CHECK(
        wire.send(MessageType::notice,
                  fmt::format("{} is saved only as a link to {}; to save its content, name that path under `outputs`",
                              in_quotes(name), in_quotes(found.entry.target))));
  }
  return {};
}

// Returns a phrase such as "its output 'a'", or "its outputs 'a', 'b' and 3 others".
std::string named(std::vector<std::string> outputs) {
  constexpr std::size_t kMaxNamed = 10;
  const std::size_t count = outputs.size();
  outputs.resize(std::min(count, kMaxNamed));
  if (count > kMaxNamed) outputs.push_back(counted(static_cast<std::int64_t>(count - kMaxNamed), "other"));
  return fmt::format("its output{} {}", count > 1 ? "s" : "", listed(outputs));
}

// Returns what is wrong with the outputs. The text is empty if the job has made all its outputs and all are saved.
std::string describe_problems(const std::vector<std::string>& missing, const std::vector<std::string>& stale,
                              const FileListing& listing) {
  std::vector<std::string> parts = listing.losses();
  if (!parts.empty()) parts.front().insert(0, "its outputs were not all saved: ");
  if (!stale.empty()) {
    parts.insert(parts.begin(), fmt::format("it did not write {}, and what is there is from before the job; if that "
                                            "will do, give `optional: true`",
                                            named(stale)));
  }
  if (!missing.empty()) parts.insert(parts.begin(), "it did not make " + named(missing));
  return joined(parts, "; ");
}

}  // namespace

bool Scratch::holds(const std::string& real_path) const {
  const auto holds_it = [&](const std::string& folder) { return is_below(real_path, folder); };
  return std::ranges::any_of(folders, holds_it) && std::ranges::none_of(exceptions, holds_it);
}

// That content may have links of its own, and the limit on rounds bounds any cycle.
Result<> follow_links_to_scratch(FileListing& listing, const Scratch& scratch) {
  constexpr int kMaxRounds = 4;
  for (int round = 0; round < kMaxRounds; ++round) {
    std::vector<std::pair<std::string, std::string>> links;
    for (const auto& [name, found] : listing.found()) {
      if (leads_out(listing, found) && leads_to_scratch(found, scratch)) links.emplace_back(found.source, name);
    }
    if (links.empty()) break;
    for (const auto& [source, name] : links) {
      listing.remove_link(name);
      INSPAN_CHECK(listing.add_tree(source, name));
    }
  }
  return {};
}

Result<> stamp_outputs(Wire& wire, OutputRequest request) {
  const Heartbeat heartbeat = wire.heartbeat();
  Time changed;
  for (Output& output : request.outputs) {
    INSPAN_TRY(found, output.optional ? std::nullopt : fingerprint_of(output.path, heartbeat));
    if (!found || (request.own_since && found->modified >= *request.own_since)) continue;
    output.stamp = found->text();
    changed = std::max(changed, found->changed);
  }
  // The wait ensures that the job's own write gets a later time than an upload that has only just been put there.
  if (std::chrono::abs(os::now() - changed) < kTick) std::this_thread::sleep_for(kTick);
  return wire.send(MessageType::end, json::encode(request.outputs));
}

Result<> send_outputs(Wire& wire, const OutputRequest& request) {
  const Heartbeat heartbeat = wire.heartbeat();
  SizeTally tally = SizeTally::of_outputs(request.limit);
  FileListing listing(tally, request.all_or_nothing ? FileListing::Unreadable::left_out : FileListing::Unreadable::lost,
                      heartbeat);
  std::vector<Output> outputs = request.outputs;
  // The required outputs go first, so that optional ones cannot use up the size limit.
  std::ranges::stable_sort(outputs, {}, &Output::optional);
  std::vector<std::string> missing;
  std::vector<std::string> stale;
  for (const Output& output : outputs) {
    std::error_code code;
    const fs::file_status status = fs::status(output.path, code);
    if (status.type() == fs::file_type::not_found) {
      if (!output.optional) missing.push_back(in_quotes(output.path));
      continue;
    }
    // A FIFO, a socket or a device has no content to save, so it does not count as the output.
    if (!output.optional && fs::is_other(status)) {
      missing.push_back(in_quotes(output.path) + " as a file or a folder");
      continue;
    }
    INSPAN_TRY(found, output.stamp.empty() ? std::nullopt : fingerprint_of(output.path, heartbeat));
    if (found && found->text() == output.stamp) stale.push_back(in_quotes(output.path));
    INSPAN_CHECK(listing.add_tree(output.path, output_name(output.path)));
  }
  INSPAN_CHECK(follow_links_to_scratch(listing, request.scratch));
  INSPAN_CHECK(listing.stream_to(wire));
  if (!request.all_or_nothing) INSPAN_CHECK(report_external_links(listing, wire));
  for (const std::string& notice : listing.notices()) INSPAN_CHECK(wire.send(MessageType::notice, notice));
  return wire.send(MessageType::end, describe_problems(missing, stale, listing));
}

}  // namespace inspan::bundle
