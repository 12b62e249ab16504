#include "agent/init/image_probe.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <climits>
#include <cstdio>
#include <set>

namespace inspan::init {
namespace {

using Variables = std::map<std::string, std::string>;

std::optional<id_t> as_id(const std::string& text) {
  const std::string_view digits = text;
  id_t id = 0;
  const auto [end, code] = std::from_chars(digits.begin(), digits.end(), id);
  // The kernel takes the largest id to mean "leave it as it is".
  return code == std::errc() && end == digits.end() && id != static_cast<id_t>(-1) ? std::optional(id) : std::nullopt;
}

// Visits the entries of the image's own passwd or group file, as the engines do. NSS would load the image's libraries.
template <class Entry, class Visit>
void each_entry(const char* path, Entry* (*next)(FILE*), Visit visit) {
  struct stat status{};
  FILE* file = ::stat(path, &status) == 0 && S_ISREG(status.st_mode) ? std::fopen(path, "re") : nullptr;
  if (file == nullptr) return;
  while (const Entry* entry = next(file)) visit(*entry);
  std::ignore = std::fclose(file);
}

Result<UnixIdentity> find_user(const std::string& name, Variables& variables) {
  const std::optional<id_t> id = as_id(name);
  std::optional<UnixIdentity> found;
  each_entry("/etc/passwd", ::fgetpwent, [&](const passwd& entry) {
    if (found || (id ? entry.pw_uid != *id : entry.pw_name != name)) return;
    found = {entry.pw_uid, entry.pw_gid};
    variables["USER"] = variables["LOGNAME"] = entry.pw_name;
    if (entry.pw_dir != nullptr && entry.pw_dir[0] == '/') variables["HOME"] = entry.pw_dir;
  });
  if (found) return *found;
  if (id) return UnixIdentity{*id};
  return fail(ErrorKind::not_found, "the image has no user named {}", name);
}

Result<gid_t> find_group(const std::string& name) {
  std::optional<gid_t> gid = as_id(name);
  each_entry("/etc/group", ::fgetgrent, [&](const group& entry) {
    if (!gid && entry.gr_name == name) gid = entry.gr_gid;
  });
  if (!gid) return fail(ErrorKind::not_found, "the image has no group named {}", name);
  return *gid;
}

Result<UnixIdentity> identity_of(const std::string& user, Variables& variables) {
  const std::size_t colon = user.find(':');
  INSPAN_TRY(identity, find_user(user.substr(0, colon), variables));
  if (colon != std::string::npos) {
    INSPAN_TRY(gid, find_group(user.substr(colon + 1)));
    identity.gid = gid;
  } else if (variables.contains("USER")) {
    each_entry("/etc/group", ::fgetgrent, [&](const group& entry) {
      for (char** member = entry.gr_mem; *member != nullptr; ++member) {
        if (*member == variables["USER"]) identity.groups.push_back(entry.gr_gid);
      }
    });
  }
  identity.groups.push_back(identity.gid);
  return identity;
}

// Creates a folder with its parents. New folders belong to the job, and existing ones stay as they were.
Result<> make_for(const std::optional<UnixIdentity>& owner, const std::string& folder) {
  for (std::size_t end = 0; end != std::string::npos;) {
    end = folder.find('/', end + 1);
    const std::string step = folder.substr(0, end);
    if (os::exists(step)) continue;
    if (::mkdir(step.c_str(), 0755) != 0) return os::system_failure("create", step);
    if (owner && ::chown(step.c_str(), owner->uid, owner->gid) != 0) return os::system_failure("hand over", step);
  }
  return {};
}

// Returns the NVIDIA GPUs that the container may open. access() asks the device cgroup as open() does, but without
// waking the GPU, which can take seconds.
std::vector<int> usable_gpu_minors() {
  constexpr unsigned kNvidiaMajor = 195;
  constexpr unsigned kFirstControlMinor = 254;
  std::set<int> minors;
  for (const std::string& name : os::list_folder("/dev").value_or(std::vector<std::string>())) {
    const std::string path = "/dev/" + name;
    struct stat status{};
    if (!name.starts_with("nvidia") || ::stat(path.c_str(), &status) != 0 || !S_ISCHR(status.st_mode)) continue;
    if (major(status.st_rdev) != kNvidiaMajor || minor(status.st_rdev) >= kFirstControlMinor) continue;
    if (::access(path.c_str(), R_OK | W_OK) == 0) minors.insert(static_cast<int>(minor(status.st_rdev)));
  }
  return {minors.begin(), minors.end()};
}

}  // namespace

Result<ImageProbeResult> probe_image(const ImageProbe& probe) {
  ImageProbeResult probed{.findings = {.variables = {{"HOME", kFallbackHome}}, .gpu_minors = usable_gpu_minors()}};
  Findings& findings = probed.findings;
  if (std::array<char, HOST_NAME_MAX + 1> name{}; ::gethostname(name.data(), name.size() - 1) == 0) {
    findings.variables["HOSTNAME"] = name.data();
  }
  for (const std::string& volume : probe.volumes) {
    findings.volumes.push_back(file_identity(os::Fd(::open(volume.c_str(), O_PATH | O_CLOEXEC)).get()));
  }
  if (probe.user) {
    INSPAN_TRY(identity, identity_of(*probe.user, findings.variables));
    probed.identity = identity;
  }
  for (const std::string& path : probe.gpu_files) {
    struct stat status{};
    if (::stat(path.c_str(), &status) != 0 || ::access(path.c_str(), R_OK) != 0)
      return os::system_failure("open the granted GPU's", path);
    if (probed.identity && status.st_gid != 0) probed.identity->groups.push_back(status.st_gid);
  }
  INSPAN_CHECK(make_for(probed.identity, kFallbackHome));
  // Errors are ignored here, since the upload that needs a folder says why it is not there.
  for (const std::string& folder : probe.folders) std::ignore = make_for(probed.identity, folder);
  const Result<> made = make_for(probed.identity, probe.working_dir);
  findings.lacks_working_dir = !made && !probe.user;
  if (!made && probe.user) return fail(made.error());
  return probed;
}

}  // namespace inspan::init
