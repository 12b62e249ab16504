#include "protocol/bundle/open_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <charconv>
#include <filesystem>

#include "base/os/file.h"

namespace inspan::bundle {
namespace {

bool is_appending(const std::string& process, const std::string& descriptor) {
  constexpr std::string_view kLabel = "flags:\t";
  const std::string info = os::read_file(fmt::format("{}/fdinfo/{}", process, descriptor)).value_or("");
  int flags = 0;
  if (const std::size_t at = info.find(kLabel); at != std::string::npos)
    std::from_chars(info.data() + at + kLabel.size(), info.data() + info.size(), flags, 8);
  return (flags & O_APPEND) != 0;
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
    Writer& writer = files[path];
    writer = {pid, writer.only_appends && is_appending(process, descriptor)};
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
