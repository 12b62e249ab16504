// Keeps the engine's catalogs, which are the backends' price lists, up to date with their files and URLs.
#pragma once

#include <thread>

#include "config/catalog/source.h"
#include "config/cluster/server_settings.h"
#include "core/autoscaler/market.h"
#include "server/cloud/backends/backend.h"
#include "server/engine/engine.h"

namespace inspan::server {

// The Provisioner owns the loader, which refreshes the catalogs on a thread of its own.
class CatalogLoader {
 public:
  using Backends = std::map<std::string, std::unique_ptr<backends::Backend>>;

  // `on_change` is called on the engine's thread, once the engine has a new catalog.
  CatalogLoader(Engine& engine, const config::ServerSettings& settings, const std::string& folder,
                const Backends& backends, std::function<void()> on_change);

  // Loads the catalogs for the server's start, from the disk alone.
  void read_into(autoscaler::BackendInfos& backend_infos);

  // Starts the thread. Call it once the engine exists.
  void start();

 private:
  struct CatalogEntry {
    std::string backend;
    std::string source;           // A path or a URL. It is empty if the backend makes its own catalog.
    Time due;                     // When to refresh a catalog that is not a local file.
    std::optional<Time> written;  // The modification time of a local file.
  };

  void refresh(CatalogEntry& entry);
  catalog::LoadResult ask_backend(const std::string& name) const;

  Engine& engine_;
  const config::ServerSettings& settings_;
  std::function<void()> on_change_;
  const Backends& backends_;
  catalog::LoadOptions library_;
  std::vector<CatalogEntry> entries_;
  std::jthread thread_;
};

}  // namespace inspan::server
