#include "agent/attempt/earlier_folders.h"

#include "base/os/file.h"

namespace inspan::attempt {

std::vector<std::string> earlier_work_folders(const Job& job) {
  std::vector<std::string> folders;
  for (const std::string& usual : job.earlier_work_folders) {
    const std::string of_rank = fmt::format("{}.{}", usual, job.gang ? job.gang->rank : 0);
    if (os::exists(of_rank)) {
      folders.push_back(of_rank);
    } else if (os::exists(usual)) {
      folders.push_back(usual);
    }
  }
  return folders;
}

}  // namespace inspan::attempt
