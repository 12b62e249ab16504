#include "agent/link/identity.h"

#include <unistd.h>

#include <cstdio>

#include "base/json/codec_impl.h"
#include "base/os/file.h"
#include "base/os/system.h"

namespace inspan::agent {
namespace {

std::string identity_path(const std::string& folder) {
  return folder + "/identity.json";
}

}  // namespace

std::string attempts_path(const std::string& folder) {
  return folder + "/attempts";
}

Result<Identity> load_identity(const std::string& folder) {
  const std::string path = identity_path(folder);
  if (!os::exists(path)) {
    if (!os::list_folder(attempts_path(folder)).value_or(std::vector<std::string>()).empty()) {
      return fail(ErrorKind::damaged, "{} is missing, so there is no telling whose the attempts beside it are", path);
    }
    INSPAN_CHECK(save_identity(folder, {"", os::random_hex(6)}));
  }
  INSPAN_TRY(text, os::read_file(path));
  auto identity = json::decode<Identity>(text);
  if (!identity || identity->incarnation.empty()) return fail(ErrorKind::damaged, "{} is damaged", path);
  return identity;
}

Result<> save_identity(const std::string& folder, const Identity& identity) {
  return os::replace_file(identity_path(folder), json::encode(identity));
}

Result<> leave_cluster(const std::string& folder, const Identity& old) {
  // The incarnation changes before the attempts are moved. A crash between the two steps then leaves an agent that says
  // it has lost its attempts, and not one that would start them again.
  INSPAN_CHECK(save_identity(folder, {old.cluster, os::random_hex(6), old.token, old.joined_with}));
  const std::string attempts = attempts_path(folder);
  if (::rmdir(attempts.c_str()) != 0 &&
      std::rename(attempts.c_str(), fmt::format("{}-{}", attempts, old.incarnation).c_str()) != 0) {
    return os::system_failure("move", attempts);
  }
  return save_identity(folder, {"", os::random_hex(6), old.token, old.joined_with});
}

}  // namespace inspan::agent

INSPAN_JSON(inspan::agent::Identity);
