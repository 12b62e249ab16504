#include "agent/cgroups/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>

#include "base/os/file.h"

namespace inspan::cgroups {
namespace {

// Makes an error from errno and leaves errno as it was, so that callers can tell the kernel's refusals apart.
tl::unexpected<Error> errno_failure(std::string_view verb, std::string_view object) {
  const int code = errno;
  auto failure = os::system_failure(verb, object);
  errno = code;
  return failure;
}

}  // namespace

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  for (std::size_t start = text.find_first_not_of(separators); start != std::string_view::npos;) {
    const std::size_t end = text.find_first_of(separators, start);
    pieces.push_back(text.substr(start, end - start));
    start = text.find_first_not_of(separators, end);
  }
  return pieces;
}

std::optional<std::int64_t> leading_number(std::string_view text) {
  std::int64_t number = 0;
  if (std::from_chars(text.begin(), text.end(), number).ec != std::errc()) return std::nullopt;
  return number;
}

std::optional<std::int64_t> keyed_number(std::string_view text, std::string_view key) {
  for (const std::string_view line : split(text, "\n")) {
    if (line.starts_with(key) && line.substr(key.size()).starts_with(' ')) {
      return leading_number(line.substr(key.size() + 1));
    }
  }
  return std::nullopt;
}

std::string read_setting(const std::string& folder, std::string_view file) {
  if (folder.empty()) return "";
  return os::read_file(fmt::format("{}/{}", folder, file)).value_or("");
}

std::optional<std::int64_t> read_number(const std::string& folder, std::string_view file) {
  return leading_number(read_setting(folder, file));
}

Result<> write_setting(const std::string& folder, std::string_view file, std::string_view value) {
  const std::string path = fmt::format("{}/{}", folder, file);
  const os::Fd setting(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
  if (!setting || TEMP_FAILURE_RETRY(::write(setting.get(), value.data(), value.size())) < 0) {
    return errno_failure("write", path);
  }
  return {};
}

Result<> write_setting(const std::string& folder, std::string_view file, std::int64_t value) {
  return write_setting(folder, file, std::to_string(value));
}

Result<> make_cgroup(const std::string& folder) {
  constexpr mode_t kMode = 0755;
  // chmod undoes the umask.
  if (::mkdir(folder.c_str(), kMode) != 0 || ::chmod(folder.c_str(), kMode) != 0)
    return errno_failure("create", folder);
  return {};
}

std::vector<std::string> folders_of(const Group& group) {
  std::vector<std::string> folders;
  for (const auto hierarchy : kHierarchies) {
    const std::string& folder = group.*hierarchy;
    if (!folder.empty() && std::ranges::count(folders, folder) == 0) folders.push_back(folder);
  }
  return folders;
}

std::vector<std::string> self_and_ancestors(const std::string& folder) {
  std::vector<std::string> folders;
  for (std::string next = folder; next.size() > 1 && os::exists(next + "/cgroup.procs"); next = os::parent_of(next)) {
    folders.push_back(next);
  }
  return folders;
}

std::vector<std::string> subtree(const std::string& folder) {
  std::vector<std::string> folders;
  for (std::vector<std::string> unvisited{folder}; !unvisited.empty();) {
    const std::string next = std::move(unvisited.back());
    unvisited.pop_back();
    struct stat status{};
    if (::lstat(next.c_str(), &status) != 0 || !S_ISDIR(status.st_mode)) continue;
    folders.push_back(next);
    // A folder with two links has no subfolder, which spares nearly every job the listing.
    if (status.st_nlink == 2) continue;
    for (const std::string& name : os::list_folder(next).value_or(std::vector<std::string>())) {
      unvisited.push_back(fmt::format("{}/{}", next, name));
    }
  }
  std::ranges::reverse(folders);
  return folders;
}

std::vector<pid_t> processes_in(const std::string& folder) {
  std::vector<pid_t> processes;
  const std::string listing = read_setting(folder, "cgroup.procs");
  for (const std::string_view line : split(listing)) {
    // A process of another namespace is listed as 0, which kill() would take for the caller's own process group.
    if (const auto pid = leading_number(line); pid > 0) processes.push_back(static_cast<pid_t>(*pid));
  }
  return processes;
}

}  // namespace inspan::cgroups
