// Keeps the engine's catalogs up to date with their files and addresses.
#pragma once

#include <thread>

#include "config/catalog/source.h"
#include "core/autoscaler/market.h"
#include "server/cloud/backends/backend.h"

namespace inspan::server {

struct Server;

class CatalogKeeper {
 public:
  using Backends = std::map<std::string, std::unique_ptr<backends::Backend>>;

  CatalogKeeper(Server& server, const Backends& backends);

  // From the disk alone.
  void read_into(autoscaler::Sellers& sellers);

  // Once there is an engine.
  void start();

 private:
  struct Kept {
    std::string backend;
    std::string source;           // empty where the backend makes its own
    Time due;                     // of one that is fetched
    std::optional<Time> written;  // of a file
  };

  void refresh(Kept& kept);
  catalog::Loaded ask_backend(const std::string& name) const;

  Server& server_;
  const Backends& backends_;
  catalog::Library library_;
  std::vector<Kept> kept_;
  std::jthread thread_;
};

}  // namespace inspan::server
