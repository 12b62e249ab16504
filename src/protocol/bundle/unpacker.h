// Writes entries into a folder, and never through a link inside it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/os/file.h"
#include "protocol/bundle/manifest.h"

namespace inspan::bundle {

// A file or a link replaces one that is there, and has its name only once it is whole. A folder that is there stays as
// it is; a new one is always open to its owner.
class Unpacker : public Sink {
 public:
  // The folder is made if need be. The bits of `mask` are taken from every mode.
  Unpacker(std::string folder, int mask);
  ~Unpacker() override;
  Unpacker(const Unpacker&) = delete;
  Unpacker& operator=(const Unpacker&) = delete;

  Result<> add(const Entry& entry) override;
  Result<> add_content(std::string_view chunk) override;
  Result<> finish();

 private:
  struct Level {
    os::Fd folder;
    std::string path;
    std::int64_t time = 0;
  };

  Result<> open_top();
  Result<> enter(const Entry& entry);
  void leave_for(std::string_view folder);
  Result<> publish();
  int here() const { return levels_.back().folder.get(); }
  std::string shown(const std::string& path) const;

  std::string folder_;
  int mask_;
  std::string draft_name_;
  Shape shape_;
  std::vector<Level> levels_;
  std::optional<Entry> draft_;
  std::string draft_shown_;
  os::Fd file_;
};

}  // namespace inspan::bundle
