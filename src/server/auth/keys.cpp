#include "server/auth/keys.h"

#include "base/os/file.h"

namespace inspan::server {

Result<> sync_key_files(store::Database& db, const std::string& folder, const Sealer& sealer) {
  for (const std::string name : kKeyFiles) {
    const std::string path = fmt::format("{}/{}", folder, name);
    const Result<std::string> own = os::read_file(path);
    if (!own && own.error().kind != ErrorKind::not_found) return fail(own.error());
    INSPAN_TRY(sealed, db.text("SELECT sealed FROM keys WHERE name = ?", {name}));
    if (!sealed && own) INSPAN_CHECK(db.run("INSERT INTO keys VALUES (?, ?)", {name, store::Blob{sealer.seal(*own)}}));
    if (!sealed) continue;
    INSPAN_TRY(shared, sealer.open(*sealed));
    if (own == shared) continue;
    if (own && name == kKeyFiles.front())
      return fail(ErrorKind::conflict, "{} is another cluster's than {}; move it away", folder, db.name());
    INSPAN_CHECK(os::replace_file(path, shared));
  }
  return {};
}

Result<std::optional<std::string>> any_shared_key(store::Database& db) {
  return db.text("SELECT sealed FROM keys LIMIT 1");
}

}  // namespace inspan::server
