#include "agent/supervisor/steady_folder.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>

#include "base/os/file.h"

namespace inspan::supervisor {

std::optional<std::string> make_steady_folder(const attempt::Job& job) {
  if (!job.steady_folder) return std::nullopt;
  // The second path is for a gang's job whose peer runs under another agent of this machine.
  for (const std::string& suffix : {std::string(), fmt::format(".{}", job.gang ? job.gang->rank : 0)}) {
    std::string folder = *job.steady_folder + suffix;
    if (::mkdir(folder.c_str(), 0700) != 0) continue;
    if (::symlink(folder.c_str(), (job.work_folder + suffix).c_str()) == 0) return folder;
    ::rmdir(folder.c_str());
  }
  return std::nullopt;
}

std::optional<std::string> retire_steady_folder(const attempt::Record& record, int rank) {
  const std::string second = fmt::format("{}.{}", record.work_folder, rank);
  std::string own = os::exists(second) ? second : record.work_folder;
  std::error_code code;
  const std::string folder = std::filesystem::read_symlink(own, code);
  if (code || ::unlink(own.c_str()) != 0 || std::rename(folder.c_str(), own.c_str()) != 0) return std::nullopt;
  return own;
}

}  // namespace inspan::supervisor
