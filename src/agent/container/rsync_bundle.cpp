#include "agent/container/rsync_bundle.h"

#include <sys/stat.h>

#include <filesystem>
#include <sstream>

#include "agent/init/protocol.h"
#include "base/os/process.h"

namespace inspan::container {
namespace {

namespace fs = std::filesystem;

constexpr const char* kProgram = "/usr/bin/rsync";

// Returns ldd's output: lines with "NAME => PATH (ADDRESS)", and one with only "PATH (ADDRESS)" for the loader.
Result<std::string> libraries_of_program() {
  INSPAN_TRY(pipe, os::make_pipe());
  INSPAN_TRY(child, os::spawn({.argv = {"ldd", kProgram}, .descriptors = {-1, pipe.write.get(), -1}}));
  pipe.write.close();
  Result<std::string> text = os::read_all(pipe.read, "ldd's output", kMegabyte);
  os::wait_for(child);
  return text;
}

}  // namespace

void install_rsync_bundle(const std::string& shared_folder) {
  if (!os::exists(kProgram)) return;
  const fs::path folder = fs::path(shared_folder) / kRsyncBundleFolder;
  const std::string inside = fmt::format("{}/{}/parts", init::kSharedFolder, kRsyncBundleFolder);
  std::error_code code;
  fs::create_directories(folder / "parts", code);
  std::string loader;
  std::istringstream words(libraries_of_program().value_or("") + " => " + kProgram);
  for (std::string word, before; !code && words >> word; before = word) {
    if (!word.starts_with('/')) continue;
    const fs::path name = fs::path(word).filename();
    fs::copy_file(word, folder / "parts" / name, fs::copy_options::overwrite_existing, code);
    if (before != "=>") loader = fmt::format("{0}/{1} --library-path {0} ", inside, name.native());
  }
  const fs::path script = folder / "rsync";
  if (code || !os::replace_file(script, fmt::format("#!/bin/sh\nexec {}{}/rsync \"$@\"\n", loader, inside))) return;
  for (const fs::path& path : {folder, folder / "parts", script}) ::chmod(path.c_str(), 0755);
}

}  // namespace inspan::container
