#include "agent/container/volumes.h"

#include <fcntl.h>
#include <grp.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "agent/init/protocol.h"

namespace inspan::container {
namespace {

namespace fs = std::filesystem;

// A guard that makes file access use the account's rights, and none of root's, for as long as the guard lives.
class ScopedFsAccount {
 public:
  explicit ScopedFsAccount(const attempt::UnixAccount& account) : own_groups_(::getgroups(0, nullptr)) {
    std::ignore = ::getgroups(static_cast<int>(own_groups_.size()), own_groups_.data());
    holds_ = ::setgroups(account.groups.size(), account.groups.data()) == 0;
    ::setfsgid(account.gid);
    ::setfsuid(account.uid);
    // setfsuid() reports no errors, and only returns the previous id.
    holds_ &= static_cast<uid_t>(::setfsuid(account.uid)) == account.uid;
  }
  ScopedFsAccount(const ScopedFsAccount&) = delete;
  ScopedFsAccount& operator=(const ScopedFsAccount&) = delete;
  ~ScopedFsAccount() {
    ::setfsuid(::geteuid());
    ::setfsgid(::getegid());
    ::setgroups(own_groups_.size(), own_groups_.data());
  }

  bool holds() const { return holds_; }

 private:
  std::vector<gid_t> own_groups_;
  bool holds_ = false;
};

Result<std::string> identity_for(const std::string& account, const std::string& path) {
  const auto refused = [&] { return os::system_failure("mount", fmt::format("{} for the account {}", path, account)); };
  const os::Fd file(::open(path.c_str(), O_PATH | O_CLOEXEC));
  struct stat status{};
  if (!file || ::fstat(file.get(), &status) != 0) return refused();
  const std::string opened = fmt::format("/proc/self/fd/{}", file.get());
  std::error_code code;
  if (const fs::path real = fs::read_symlink(opened, code); real / "" != (fs::path(path) / "").lexically_normal()) {
    return fail(ErrorKind::forbidden, "cannot mount {}: it leads through a symbolic link; name the folder itself",
                path);
  }
  if (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode)) {
    return fail(ErrorKind::forbidden, "cannot mount {}: only an administrator may mount what is not a folder or a file",
                path);
  }
  const os::Fd used(S_ISDIR(status.st_mode) ? ::openat(file.get(), ".", O_PATH | O_CLOEXEC)
                                            : ::open(opened.c_str(), O_RDONLY | O_CLOEXEC));
  if (!used) return refused();
  return init::file_identity(file.get());
}

}  // namespace

Result<std::vector<CheckedVolume>> check_volumes(const std::vector<Volume>& volumes,
                                                 const std::optional<attempt::UnixAccount>& account) {
  std::optional<ScopedFsAccount> as_account;
  if (account && !as_account.emplace(*account).holds())
    return fail(ErrorKind::failed, "cannot act as the account {}", account->name);
  std::vector<CheckedVolume> checked;
  for (const Volume& volume : volumes) {
    if (os::absolute(volume.path + "/").starts_with(fmt::format("{}/", init::kMounts))) {
      return fail(ErrorKind::invalid, "a volume cannot be mounted at {}, which inspan uses itself", volume.path);
    }
    // A named volume is the project's own, in a folder that only root can enter.
    if (volume.name) {
      checked.push_back({volume});
      continue;
    }
    std::error_code code;
    if (!fs::exists(volume.instance_path, code) && !code) {
      if (volume.optional) continue;
      fs::create_directories(volume.instance_path, code);
      if (code) return fail(ErrorKind::failed, "cannot create the volume {}: {}", volume.instance_path, code.message());
    }
    INSPAN_TRY(identity, account ? identity_for(account->name, volume.instance_path) : std::string());
    checked.push_back({volume, identity});
  }
  return checked;
}

}  // namespace inspan::container
