#include "protocol/bundle/snapshots/open_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <charconv>
#include <filesystem>

#include "base/os/file.h"

namespace inspan::bundle {
namespace {

// Returns the number after a label of /proc/PID/fdinfo.
std::int64_t number_after(const std::string& info, std::string_view label, int base) {
  std::int64_t number = 0;
  if (const std::size_t at = info.find(label); at != std::string::npos)
    std::from_chars(info.data() + at + label.size(), info.data() + info.size(), number, base);
  return number;
}

void add_files_of(pid_t pid, OpenFiles& files) {
  const std::string process = fmt::format("/proc/{}", pid);
  for (const std::string& descriptor : os::list_folder(process + "/fd").value_or(std::vector<std::string>())) {
    const std::string link = fmt::format("{}/fd/{}", process, descriptor);
    std::error_code code;
    const std::string path = std::filesystem::read_symlink(link, code);
    // The link's own permissions show how the file was opened.
    struct stat status{};
    if (!path.starts_with('/') || ::lstat(link.c_str(), &status) != 0 || (status.st_mode & S_IWUSR) == 0) continue;
    const std::string info = os::read_file(fmt::format("{}/fdinfo/{}", process, descriptor)).value_or("");
    const Writer first{pid, {number_after(info, "pos:\t", 10)}, static_cast<ino_t>(number_after(info, "ino:\t", 10))};
    Writer& writer = files.try_emplace(path, first).first->second;
    writer.only_appends &= (number_after(info, "flags:\t", 8) & O_APPEND) != 0;
  }
}

}  // namespace

OpenFiles files_being_written(const std::vector<pid_t>& processes) {
  OpenFiles files;
  for (const pid_t pid : processes) add_files_of(pid, files);
  return files;
}

OpenFiles files_being_written() {
  OpenFiles files;
  for (const std::string& name : os::list_folder("/proc").value_or(std::vector<std::string>())) {
    if (pid_t pid = 0; std::from_chars(name.data(), name.data() + name.size(), pid).ec == std::errc())
      add_files_of(pid, files);
  }
  return files;
}

}  // namespace inspan::bundle
