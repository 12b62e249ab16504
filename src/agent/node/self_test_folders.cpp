#include "agent/node/self_test_folders.h"

#include "agent/disk/work_folders.h"
#include "agent/shares/folder.h"

namespace inspan::agent {
namespace {

Result<std::string> make_in(const std::string& root, const std::string& name, const DeviceGrant& share) {
  if (!os::exists(root)) INSPAN_CHECK(make_work_root(root));
  std::string folder = shares::folder_name(fmt::format("{}/{}", root, name));
  // An agent that was killed during its test may have left the folder behind.
  shares::remove_folder(folder);
  const Result<> made = shares::make_folder(folder, {share});
  if (!made) shares::remove_folder(folder);
  return made.map([&] { return folder; });
}

}  // namespace

ShareFolders share_folders_on(BlockingQueue& disk, std::string prefix, std::function<Result<std::string>()> root) {
  const auto make = [&disk, prefix = std::move(prefix), root = std::move(root)](
                        const std::string& name, const DeviceGrant& share, const ShareFolders::OnMade& then) {
    const Result<std::string> place = root();
    if (!place) return then(place);
    disk.run([folder = *place, own = fmt::format("{}-{}", prefix, name), share] { return make_in(folder, own, share); },
             then);
  };
  return {make, [&disk](const std::string& folder) { disk.post([folder] { shares::remove_folder(folder); }); }};
}

}  // namespace inspan::agent
