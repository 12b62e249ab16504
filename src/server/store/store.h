// All that a cluster keeps: SQLite and plain files in a folder, or else PostgreSQL.
#pragma once

#include "protocol/bundle/store.h"
#include "server/store/database.h"
#include "server/store/log_store.h"

namespace inspan::store {

inline std::string uploads_shelf(const std::string& project) {
  return bundle::project_folder("uploads", project);
}
inline std::string outputs_shelf(const std::string& project) {
  return bundle::project_folder("outputs", project);
}

// A value, which any thread may use.
class Store {
 public:
  explicit Store(std::string folder) : folder_(std::move(folder)), name_(folder_) {}

  // In PostgreSQL if there is a URL. Nothing is opened yet.
  static Result<Store> at(std::string folder, const std::optional<std::string>& url);

  // One whose writes are refused once another server leads.
  Store led_by(std::int64_t leader) const;

  // Has `open` leave the check of each large file to the caller, so that a start takes no longer as history grows.
  void put_off_checks();
  const std::vector<std::string>& unchecked() const { return unchecked_; }

  // Whether several servers can use it.
  bool is_shared() const { return url_.has_value(); }
  const std::string& name() const { return name_; }

  // The server's own, which it has in either case.
  const std::string& folder() const { return folder_; }
  std::string path_of(const Format& format) const { return fmt::format("{}/{}.db", folder_, format.name); }

  // For a writer, the tables are made or migrated first.
  Result<Database> open(const Format& format, Mode mode) const;

  // For a shared store: a writer of the tables as they are, which connects when it is first used.
  Database connect() const;

  // A reader of another format, for the thread that has `reader`. It shares the connection where it can.
  Result<Database> open_beside(const Database& reader, const Format& format) const;

  std::shared_ptr<LogShelf> logs() const;

  // Two stores, since a project's members see the hashes of each other's outputs and could name one as an upload.
  bundle::Store uploads(const std::string& project) const { return files(uploads_shelf(project)); }
  bundle::Store outputs(const std::string& project) const { return files(outputs_shelf(project)); }

  // All of those, by names that are the same in every store.
  Result<std::vector<std::string>> shelves() const;
  bundle::Store files(const std::string& shelf) const;

 private:
  std::string folder_;
  std::string name_;
  std::optional<std::string> url_;
  std::optional<std::int64_t> leader_;
  std::vector<std::string> unchecked_;  // paths
  std::shared_ptr<Pool> pool_;
};

}  // namespace inspan::store
