// Finds the files for a bundle, all before any is read, so that too much is refused at once.
#pragma once

#include <sys/stat.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "protocol/bundle/manifest.h"

namespace inspan::bundle {

class Listing {
 public:
  // Whether what cannot be read is an error, is left out with a notice, or is among the `losses`, as what passes the
  // tally's limit then is too.
  enum class Unreadable : std::uint8_t { fails, left_out, lost };

  struct Found {
    Entry entry;
    std::string source;
    dev_t device = 0;
    ino_t inode = 0;
  };

  // It says whether to leave something out, with all that is in it.
  using Filter = std::function<Result<bool>(const std::string& source, bool is_folder)>;

  // `on_found` hears of each entry, and can end the search.
  Listing(Tally& tally, Unreadable unreadable, std::function<Result<>()> on_found = nullptr)
      : tally_(tally), unreadable_(unreadable), on_found_(std::move(on_found)) {}

  // A file, or a folder with all that is in it, as `name`; with no name, a folder's contents go at the top. If `source`
  // itself is a link it is followed, but no other is.
  Result<> add_tree(const std::string& source, const std::string& name);

  // One file, link or folder, without what is in it. One that is not there is no error.
  Result<> add_one(const std::string& source, const std::string& name);

  // It is asked about what `add_tree` finds inside a folder.
  void leave_out(Filter filter) { leaves_out_ = std::move(filter); }

  void remove_link(const std::string& name) { found_.erase(name); }

  const std::map<std::string, Found, PathOrder>& found() const { return found_; }
  bool has_folder(const std::string& name) const;
  Result<> pour(Sink& sink);

  std::int64_t files() const { return files_; }

  // Each of these gives the first few, and how many more there were.
  std::vector<std::string> losses() const;
  std::vector<std::string> notices() const;

 private:
  Result<> walk(const std::string& source, const std::string& name, const struct stat& status);
  Result<bool> insert(const std::string& source, const std::string& name, const struct stat& status);
  Result<bool> insert_folders_above(const std::string& name);
  Result<> pour_file(const Found& found, Sink& sink);
  Result<> cannot_read(const Error& error);
  void notice(std::string text);
  void lose(std::string text);
  Result<bool> fits(const Entry& entry);

  Tally& tally_;
  Unreadable unreadable_;
  std::function<Result<>()> on_found_;
  Filter leaves_out_;
  std::map<std::string, Found, PathOrder> found_;
  std::int64_t files_ = 0;
  std::vector<std::string> notices_;
  std::int64_t more_notices_ = 0;
  std::vector<std::string> losses_;
  std::int64_t more_losses_ = 0;
  bool is_full_ = false;
};

}  // namespace inspan::bundle
