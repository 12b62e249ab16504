#include "protocol/bundle/snapshots/local_copy.h"

#include <sys/stat.h>

#include <algorithm>
#include <cstdint>
#include <filesystem>

#include "base/os/file.h"
#include "protocol/bundle/manifest.h"

namespace inspan::bundle {
namespace {

void mirror_file(const std::string& path, const std::string& mirror) {
  std::error_code code;
  const std::filesystem::space_info disk = std::filesystem::space(mirror, code);
  if (code) return;
  const std::uintmax_t size = std::filesystem::file_size(path, code);
  // This is twice the free space below which an agent begins to delete files.
  const std::uintmax_t spare = std::min<std::uintmax_t>(disk.capacity / 8, (kGigabyte * 8).value);
  if (code || disk.available < size + spare) return;
  std::filesystem::create_directories(os::parent_of(mirror + path), code);
  copy_with_time(path, mirror + path);
}

}  // namespace

bool copy_with_time(const std::string& from, const std::string& to) {
  std::error_code code;
  const auto time = std::filesystem::last_write_time(from, code);
  if (!code) std::filesystem::copy_file(from, to, code);
  if (code == std::errc::file_exists) return false;
  if (!code) std::filesystem::last_write_time(to, time, code);
  if (!code) return true;
  std::filesystem::remove(to, code);
  return false;
}

void copy_to_mirror(const MirrorRequest& request) {
  // An agent that is not root must be able to delete the copies, whoever has made them.
  ::umask(0);
  for (const std::string& name : os::list_folder(request.mirror).value_or(std::vector<std::string>()))
    std::ignore = os::remove_tree(path_in(request.mirror, name));
  const auto is_excepted = [&](const std::string& path) {
    std::error_code code;
    const std::string real = std::filesystem::canonical(path, code);
    return std::ranges::any_of(request.exceptions, [&](const std::string& top) { return is_at_or_within(real, top); });
  };
  for (const std::string& given : request.paths) {
    const std::string top = os::absolute(given);
    if (is_excepted(top)) continue;
    std::error_code code;
    if (std::filesystem::is_regular_file(top, code)) mirror_file(top, request.mirror);
    using Walk = std::filesystem::recursive_directory_iterator;
    for (Walk each(top, std::filesystem::directory_options::skip_permission_denied, code); !code && each != Walk();
         each.increment(code)) {
      std::error_code ignored;
      const std::filesystem::file_type type = each->symlink_status(ignored).type();
      if (type == std::filesystem::file_type::regular) mirror_file(each->path(), request.mirror);
      if (type == std::filesystem::file_type::directory && is_excepted(each->path())) each.disable_recursion_pending();
    }
  }
}

}  // namespace inspan::bundle
