#include "agent/attempt/earlier_folders.h"

#include <charconv>

#include "base/os/file.h"

namespace inspan::attempt {

std::vector<std::string> earlier_work_folders(const Job& job) {
  constexpr int kAttemptsBack = 5;
  // A working folder's name ends with the number of its attempt.
  const std::string stem = job.work_folder.substr(0, job.work_folder.rfind('-') + 1);
  int number = 0;
  std::from_chars(job.work_folder.data() + stem.size(), job.work_folder.data() + job.work_folder.size(), number);
  std::vector<std::string> folders;
  for (int earlier = number - 1; earlier > 0 && earlier >= number - kAttemptsBack; --earlier) {
    const std::string usual = stem + std::to_string(earlier);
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
