// Lists the files for a bundle. All are listed before any is read, so that a bundle that is too large is refused at
// once.
#pragma once

#include <sys/stat.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/os/file.h"
#include "protocol/bundle/manifest.h"

namespace inspan::bundle {

// Converts a time in the form of Entry::time.
Time time_at(std::int64_t nanoseconds);

// Returns whether a file has the entry's size and mtime, and so presumably its content.
bool is_same_file(const struct stat& status, const Entry& entry);

// Passes an open file's content to the sink, up to the entry's size. `source` names the file in errors.
Result<> stream_content(const os::Fd& file, const Entry& entry, const std::string& source, Sink& sink);

// The files, folders and links that will go into a bundle, in the manifest's order.
class FileListing {
 public:
  // What to do about a path that cannot be read: fail, leave it out with a notice, or record it in `losses`. With
  // `lost`, an entry that passes the tally's limit is also a loss and not an error.
  enum class Unreadable : std::uint8_t { fails, left_out, lost };

  // An entry, and the file on this machine that it comes from.
  struct FoundEntry {
    Entry entry;
    std::string source;
    dev_t device = 0;
    ino_t inode = 0;
    Time changed_at;  // The ctime, which a program cannot set.
  };

  // Returns whether to leave out a path, with everything in it.
  using Filter = std::function<Result<bool>(const std::string& source, bool is_folder)>;

  // `on_found` is called for each entry, and can end the search by failing.
  FileListing(SizeTally& tally, Unreadable unreadable, std::function<Result<>()> on_found = nullptr)
      : tally_(tally), unreadable_(unreadable), on_found_(std::move(on_found)) {}

  // Adds a file, or a folder with everything in it, as `name`. With an empty name, a folder's contents go at the top.
  // If `source` itself is a link it is followed, but no other link is.
  Result<> add_tree(const std::string& source, const std::string& name);

  // Adds one file, link or folder, without the folder's contents. A missing source is not an error.
  Result<> add_one(const std::string& source, const std::string& name);

  // Sets the filter that is asked about each path that `add_tree` finds inside a folder.
  void leave_out(Filter filter) { leaves_out_ = std::move(filter); }

  void retarget_link(const std::string& name, std::string target) { found_.at(name).entry.target = std::move(target); }
  void remove_link(const std::string& name) { found_.erase(name); }

  const std::map<std::string, FoundEntry, PathOrder>& found() const { return found_; }
  bool has_folder(const std::string& name) const;
  // Passes every entry to the sink, reading the files' content from disk.
  Result<> stream_to(Sink& sink);

  std::int64_t files() const { return files_; }

  // Each of these functions returns the first few messages, and a line that counts the rest.
  std::vector<std::string> losses() const;
  std::vector<std::string> notices() const;

 private:
  Result<> walk(const std::string& source, const std::string& name, const struct stat& status);
  Result<bool> insert(const std::string& source, const std::string& name, const struct stat& status);
  Result<bool> insert_folders_above(const std::string& name);
  Result<> stream_file(const FoundEntry& found, Sink& sink);
  Result<> cannot_read(const Error& error);
  void notice(std::string text);
  void lose(std::string text);
  Result<bool> fits(const Entry& entry);

  SizeTally& tally_;
  Unreadable unreadable_;
  std::function<Result<>()> on_found_;
  Filter leaves_out_;
  std::map<std::string, FoundEntry, PathOrder> found_;
  std::int64_t files_ = 0;
  std::vector<std::string> notices_;
  std::int64_t more_notices_ = 0;
  std::vector<std::string> losses_;
  std::int64_t more_losses_ = 0;
  bool is_full_ = false;
};

}  // namespace inspan::bundle
