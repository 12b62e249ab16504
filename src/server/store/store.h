// The entry point to all that a cluster keeps, which is in SQLite and plain files in a folder, or else in PostgreSQL.
#pragma once

#include "protocol/bundle/store.h"
#include "server/store/database.h"
#include "server/store/log_store.h"

namespace inspan::store {

inline std::string uploads_store_name(const std::string& project) {
  return bundle::project_folder("uploads", project);
}
inline std::string outputs_store_name(const std::string& project) {
  return bundle::project_folder("outputs", project);
}

// The location of a cluster's data, and a factory for its databases, its log store and its blob stores. It is a
// copyable value, which any thread may use.
class Store {
 public:
  explicit Store(std::string folder) : folder_(std::move(folder)), name_(folder_) {}

  // Returns a store in PostgreSQL if there is a URL, and otherwise one in the folder. Nothing is opened yet.
  static Result<Store> at(std::string folder, const std::optional<std::string>& url);

  // Returns a copy whose writes are refused once another server leads.
  Store fenced_by(std::int64_t leader) const;

  // Makes `open` skip the integrity check of each large file, so that start-up takes no longer as history grows. The
  // caller must check the files that `unchecked` lists.
  void defer_integrity_checks();
  const std::vector<std::string>& unchecked() const { return unchecked_; }

  // Returns whether several servers can use the store, which is true of PostgreSQL.
  bool is_shared() const { return url_.has_value(); }
  const std::string& name() const { return name_; }

  // Returns the server's own data folder, which it has with PostgreSQL too.
  const std::string& folder() const { return folder_; }
  std::string path_of(const Format& format) const { return fmt::format("{}/{}.db", folder_, format.name); }

  // Opens one of the databases. For a writer, the tables are created or migrated first.
  Result<Database> open(const Format& format, OpenMode mode) const;

  // Returns a writer that skips the migrations, and connects when it is first used. The store must be shared.
  Database connect() const;

  // Opens a reader of another format for the thread that has `reader`. With PostgreSQL the two share one connection.
  Result<Database> open_beside(const Database& reader, const Format& format) const;

  std::shared_ptr<LogStore> logs() const;

  // Uploads and outputs are in separate blob stores, since a project's members see the hashes of each other's outputs
  // and could otherwise name one as an upload.
  bundle::Store uploads(const std::string& project) const { return files(uploads_store_name(project)); }
  bundle::Store outputs(const std::string& project) const { return files(outputs_store_name(project)); }

  // Returns the names of all blob stores, which are the same with SQLite and with PostgreSQL.
  Result<std::vector<std::string>> blob_store_names() const;
  bundle::Store files(const std::string& store_name) const { return bundle::Store(blobs(store_name)); }
  std::shared_ptr<const bundle::BlobStore> blobs(const std::string& store_name) const;

 private:
  std::string folder_;
  std::string name_;
  std::optional<std::string> url_;
  std::optional<std::int64_t> leader_;
  std::vector<std::string> unchecked_;  // The paths of the files whose integrity check was deferred.
  std::shared_ptr<ConnectionPool> pool_;
};

}  // namespace inspan::store
