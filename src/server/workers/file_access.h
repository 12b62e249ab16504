// What it takes to store and to read users' files. The routes for uploads and the agents' file channels both use it.
#pragma once

#include "server/engine/server_status.h"
#include "server/workers/disk_budget.h"
#include "server/workers/file_store.h"
#include "server/workers/janitor.h"

namespace inspan::server {

struct FileAccess {
  const store::Store& store;
  const config::ServerSettings& settings;
  const ServerStatus& status;
  DiskBudget& budget;
  FileStore& file_store;
  Janitor& janitor;  // The janitor is asked to make room when a user's files do not fit.
};

}  // namespace inspan::server
