// Extracts a bundle's entries into a folder, and never writes through a link inside that folder.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/os/file.h"
#include "protocol/bundle/manifest.h"

namespace inspan::bundle {

// A sink that writes to disk. A file or a link replaces an existing one, and is renamed into place only once it is
// complete. An existing folder stays as it is, and a new folder is always accessible to its owner.
class Unpacker : public Sink {
 public:
  // The folder is created if it is missing. The bits of `mask` are cleared from every mode, as with a umask.
  Unpacker(std::string folder, int mask);
  ~Unpacker() override;
  Unpacker(const Unpacker&) = delete;
  Unpacker& operator=(const Unpacker&) = delete;

  Result<> add(const Entry& entry) override;
  Result<> add_content(std::string_view chunk) override;
  Result<> finish();

 private:
  // One open folder on the path from the top to the current entry.
  struct Level {
    os::Fd folder;
    std::string path;
    std::int64_t time = 0;
  };

  Result<> open_top();
  Result<> enter(const Entry& entry);
  void leave_for(std::string_view folder);
  Result<> publish();
  int current_folder() const { return levels_.back().folder.get(); }
  std::string shown(const std::string& path) const;

  std::string folder_;
  int mask_;
  std::string temp_name_;
  EntryValidator validator_;
  std::vector<Level> levels_;
  // The file or link that is being written under the temporary name.
  std::optional<Entry> pending_;
  std::string pending_shown_;
  os::Fd file_;
};

}  // namespace inspan::bundle
