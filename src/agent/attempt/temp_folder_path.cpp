#include "agent/attempt/temp_folder_path.h"

#include <algorithm>
#include <filesystem>
#include <system_error>
#include <vector>

#include <boost/crc.hpp>

#include "base/os/file.h"

namespace inspan::attempt {
namespace {

bool has_open(pid_t pid, const std::string& path) {
  const std::string descriptors = fmt::format("/proc/{}/fd/", pid);
  return std::ranges::any_of(os::list_folder(descriptors).value_or(std::vector<std::string>()),
                             [&](const std::string& fd) {
                               std::error_code ignored;
                               return std::filesystem::equivalent(descriptors + fd, path, ignored);
                             });
}

}  // namespace

std::string suffixed_temp_folder(const Record& record) {
  // Every supervisor computes this, and a first call of OpenSSL would add a millisecond to each job.
  boost::crc_16_type checksum;
  checksum.process_bytes(record.mark.data(), record.mark.size());
  return fmt::format("{}.{:04x}", record.temp_folder, checksum.checksum());
}

std::string actual_temp_folder(const Record& record, pid_t supervisor) {
  if (record.temp_folder.empty()) return "";
  if (std::string suffixed = suffixed_temp_folder(record); os::exists(suffixed)) return suffixed;
  // A gang's second job has no folder before its start or after its end, and the plain path is then the first job's. A
  // supervisor keeps its own folder open.
  return !record.spans_nodes || has_open(supervisor, record.temp_folder) ? record.temp_folder : "";
}

}  // namespace inspan::attempt
