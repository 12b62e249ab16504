#include "agent/shares/folder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "base/os/file.h"
#include "base/os/system.h"
#include "share/api/protocol.h"

namespace inspan::shares {
namespace {

template <class T>
std::string_view bytes_of(const T& item) {
  return {reinterpret_cast<const char*>(&item), sizeof item};
}

Result<> write_with_mode(const std::string& path, std::string_view bytes, mode_t mode) {
  INSPAN_CHECK(os::replace_file(path, bytes, os::Durability::process_crash));
  return ::chmod(path.c_str(), mode) == 0 ? Result<>() : os::system_failure("open up", path);
}

}  // namespace

std::vector<DeviceGrant> shares_in(const std::vector<DeviceGrant>& devices) {
  std::vector<DeviceGrant> shares;
  std::ranges::copy_if(devices, std::back_inserter(shares), &DeviceGrant::shared);
  return shares;
}

std::string folder_name(const std::string& beside) {
  return fmt::format("{}.share/{}", beside, os::random_hex(16));
}

Result<> make_folder(const std::string& folder, const std::vector<DeviceGrant>& shares) {
  const std::string outer = os::parent_of(folder);
  INSPAN_CHECK(os::make_folder(folder));
  if (::chmod(outer.c_str(), 0711) != 0 || ::chmod(folder.c_str(), 0755) != 0)
    return os::system_failure("open up", outer);
  // If the library cannot be preloaded, the loader only prints a line and runs the job with no limit. So that is
  // checked here.
  struct statvfs mount{};
  if (folder.find_first_of(" :$") != std::string::npos ||
      (::statvfs(folder.c_str(), &mount) == 0 && (mount.f_flag & ST_NOEXEC) != 0)) {
    return fail(ErrorKind::failed,
                "no library can be preloaded from {}, which is mounted noexec or has a space, ':' or '$' in its name; "
                "give the agent another --work-dir",
                os::parent_of(outer));
  }
  INSPAN_TRY(library, os::read_file(os::sibling_program(share::kLibraryName)));
  INSPAN_CHECK(write_with_mode(fmt::format("{}/{}", folder, share::kLibraryName), library, 0755));

  // Every byte of the account file is written, so that a full disk cannot fault a process that has the file mapped.
  const share::Header header{.shares = std::ssize(shares)};
  std::string contents(bytes_of(header));
  for (const DeviceGrant& each : shares) {
    const auto account = std::make_unique<share::Account>();
    each.uuid.copy(account->uuid.data(), account->uuid.size() - 1);
    account->limit = each.memory.value;
    contents += bytes_of(*account);
  }
  return write_with_mode(fmt::format("{}/{}", folder, share::kAccountFileName), contents, 0666);
}

void remove_folder(const std::string& folder) {
  if (!folder.empty()) std::ignore = os::remove_tree(os::parent_of(folder));
}

// The file is read and not mapped, since the job could truncate it.
std::optional<AccountSummary> read_account(const std::string& folder, int share) {
  const auto file =
      os::open_file(fmt::format("{}/{}", folder, share::kAccountFileName), O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  const auto offset = static_cast<std::int64_t>(share::account_offset(share));
  const std::string bytes =
      file ? os::read_at(*file, "the account file", offset, sizeof(share::Account)).value_or("") : "";
  if (bytes.size() != sizeof(share::Account)) return std::nullopt;
  const auto written = std::make_unique<share::Account>();
  std::memcpy(written.get(), bytes.data(), bytes.size());
  const auto sane = [](std::int64_t amount) { return std::clamp(Bytes{amount}, Bytes{}, kTerabyte / 4); };
  AccountSummary account;
  for (int slot = 0; slot < share::kMaxProcesses; ++slot) {
    const share::Holding& holding = written->holdings.at(slot);
    flock range{.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = slot, .l_len = 1};
    if (holding.allocated == 0 && holding.unseen == 0) continue;
    if (::fcntl(file->get(), F_OFD_GETLK, &range) != 0 || range.l_type == F_UNLCK) continue;
    account.allocated += sane(holding.allocated);
    account.unseen += sane(holding.unseen);
  }
  const auto now = std::chrono::floor<Duration>(os::Steady::now().time_since_epoch());
  if (written->launched_at_ms > 0) account.since_launch = now - std::min(Duration(written->launched_at_ms), now);
  return account;
}

}  // namespace inspan::shares
