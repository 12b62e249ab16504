#include "agent/gpus/kernel_log.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <utility>

namespace inspan::gpus {
namespace {

// This bounds the work of one call, so a flood of messages is read over several calls.
constexpr int kMaxReadsAtOnce = 20'000;

// Returns the number that follows the first `marker`.
template <class Number>
std::optional<Number> number_after(std::string_view text, std::string_view marker) {
  const std::size_t at = text.find(marker);
  Number number = 0;
  if (at == std::string_view::npos) return std::nullopt;
  const bool is_read = std::from_chars(text.begin() + at + marker.size(), text.end(), number).ec == std::errc();
  return is_read && number >= 0 ? std::optional(number) : std::nullopt;
}

}  // namespace

std::optional<LoggedXid> parse_xid(std::string_view message) {
  // The marker counts only at the start, since the rest of any message may hold a name that a user chose.
  constexpr std::string_view kStart = "NVRM: Xid (PCI:";
  const std::size_t end = message.find(')');
  if (!message.starts_with(kStart) || end == std::string_view::npos) return std::nullopt;
  const std::string_view place = message.substr(kStart.size(), end - kStart.size());
  const std::optional<int> code = number_after<int>(message.substr(end), "): ");
  if (!code) return std::nullopt;
  return LoggedXid{fmt::format("{}.0", place.substr(0, place.find(' '))), *code, number_after<int>(place, " GPU-I:")};
}

KernelLog::KernelLog(std::string position_path, const std::string& device)
    : position_path_(std::move(position_path)), boot_(os::read_file("/proc/sys/kernel/random/boot_id").value_or("")) {
  Result<os::Fd> opened = os::open_file(device, O_RDONLY | O_NONBLOCK);
  if (!opened) {
    failure_ = opened.error().message;
    return;
  }
  log_ = std::move(*opened);
  const std::string position = os::read_file(position_path_).value_or("");
  if (const auto saved = number_after<std::int64_t>(position, "\nnext="); saved && position.ends_with('\n')) {
    // After a reboot the whole log is new.
    if (position.starts_with(boot_)) sequence_ = *saved - 1;
    return;
  }
  for (std::int64_t before = -2; std::exchange(before, sequence_) != sequence_;) take_xids();
  save_position();
}

// The file has a fixed length and is overwritten in place, which works on a full disk too. If the write fails the file
// is removed, because a stale position would make the next agent take mended faults for new ones.
void KernelLog::save_position() const {
  const Result<os::Fd> file = os::open_file(position_path_, O_WRONLY | O_CREAT);
  const std::string note = fmt::format("{}next={:020}\n", boot_, sequence_ + 1);
  if (!file || !os::write_at(*file, position_path_, 0, note) || ::ftruncate(file->get(), std::ssize(note)) != 0)
    ::unlink(position_path_.c_str());
}

// A record is a line "PRIORITY,SEQUENCE,TIME,FLAGS;MESSAGE". Lines that begin with a space add details to it.
std::vector<LoggedXid> KernelLog::take_xids() {
  std::vector<LoggedXid> xids;
  std::array<char, 8192> bytes{};
  for (int reads = 0; log_ && reads < kMaxReadsAtOnce; ++reads) {
    const ssize_t count = ::read(log_.get(), bytes.data(), bytes.size());
    if (count < 0 && errno == EPIPE) continue;  // The kernel has overwritten records that were not yet read.
    if (count <= 0) break;
    unread_.append(bytes.data(), count);
    for (std::size_t end = 0; (end = unread_.find('\n')) != std::string::npos; unread_.erase(0, end + 1)) {
      const std::string_view line(unread_.data(), end);
      const auto sequence = number_after<std::int64_t>(line, ",");
      if (line.starts_with(' ') || sequence <= sequence_) continue;
      sequence_ = *sequence;
      if (auto xid = parse_xid(line.substr(line.find(';') + 1))) xids.push_back(std::move(*xid));
    }
  }
  if (!xids.empty()) save_position();
  return xids;
}

}  // namespace inspan::gpus
