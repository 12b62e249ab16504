// New stores of the kind under test: SQLite or, with INSPAN_TEST_POSTGRES, databases on the server with that URL.
#pragma once

#include <gtest/gtest.h>

#include "base/os/system.h"
#include "server/store/pipeline.h"
#include "server/store/store.h"

namespace inspan {

class ScratchStore : public store::Store {
 public:
  explicit ScratchStore(bool sqlite = false)
      : Store(make(sqlite ? std::nullopt : os::variable("INSPAN_TEST_POSTGRES"))) {}
  ~ScratchStore() { std::ignore = os::remove_tree(folder()); }
  ScratchStore(const ScratchStore&) = delete;
  ScratchStore& operator=(const ScratchStore&) = delete;

 private:
  static Store make(const std::optional<std::string>& server) {
    const std::string name = "inspan_" + os::random_hex(8);
    const std::string folder = os::variable("TMPDIR").value_or("/tmp") + "/" + name;
    invariant(os::make_folder(folder).has_value(), "there is a scratch folder");
    if (!server) return Store(folder);
    const auto session = store::Pipeline::open(*server + "/postgres", "test");
    invariant(session && (*session)->script("CREATE DATABASE " + name), "PostgreSQL makes a database");
    return Store::at(folder, *server + "/" + name).value();
  }
};

}  // namespace inspan
