#include "server/store/store.h"

#include <algorithm>

#include "base/os/file.h"
#include "server/store/pipeline.h"
#include "server/store/postgres/postgres_blob_store.h"
#include "server/store/schema.h"
#include "server/store/sqlite.h"

namespace inspan::store {

Result<Store> Store::at(std::string folder, const std::optional<std::string>& url) {
  Store store(std::move(folder));
  if (!url) return store;
  INSPAN_TRY(name, name_of_database(*url));
  store.name_ = name;
  store.url_ = url;
  store.pool_ = std::make_shared<ConnectionPool>(*url, std::nullopt);
  return store;
}

Store Store::fenced_by(std::int64_t leader) const {
  Store led = *this;
  led.leader_ = leader;
  if (url_) led.pool_ = std::make_shared<ConnectionPool>(*url_, leader);
  return led;
}

void Store::defer_integrity_checks() {
  constexpr Bytes kMaxSizeCheckedOnOpen = kMegabyte * 32;
  for (const std::string& name : os::list_folder(folder_).value_or(std::vector<std::string>())) {
    const std::string path = folder_ + "/" + name;
    if (!url_ && name.ends_with(".db") && os::file_size(path).value_or(0) > kMaxSizeCheckedOnOpen.value)
      unchecked_.push_back(path);
  }
}

Result<Database> Store::open(const Format& format, OpenMode mode) const {
  if (!url_) return open_sqlite(path_of(format), mode, format, std::ranges::count(unchecked_, path_of(format)) == 0);
  if (mode != OpenMode::read) INSPAN_CHECK(migrate_postgres(*url_, format));
  if (mode != OpenMode::read && format.name == state_format().name)
    INSPAN_CHECK(migrate_postgres(*url_, shared_format()));
  return open_postgres(*url_, mode, leader_);
}

Database Store::connect() const {
  return open_postgres(*url_, OpenMode::write, leader_).value();
}

Result<Database> Store::open_beside(const Database& reader, const Format& format) const {
  return url_ ? reader : open(format, OpenMode::read);
}

std::shared_ptr<LogStore> Store::logs() const {
  return url_ ? make_postgres_log_store(pool_) : make_folder_log_store(folder_ + "/logs");
}

Result<std::vector<std::string>> Store::blob_store_names() const {
  if (url_) return list_postgres_blob_stores(*pool_);
  std::vector<std::string> all;
  for (const std::string kind : {"uploads/", "outputs/"}) {
    if (!os::exists(folder_ + "/files/" + kind)) continue;
    INSPAN_TRY(projects, os::list_folder(folder_ + "/files/" + kind));
    for (const std::string& project : projects) all.push_back(kind + project);
  }
  return all;
}

std::shared_ptr<const bundle::BlobStore> Store::blobs(const std::string& store_name) const {
  return url_ ? make_postgres_blob_store(pool_, store_name)
              : bundle::open_folder_blob_store(folder_ + "/files/" + store_name);
}

}  // namespace inspan::store
