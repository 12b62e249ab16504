#include "server/cloud/catalog_loader.h"

#include <condition_variable>

#include "base/os/log.h"
#include "base/os/redaction.h"
#include "server/server.h"

namespace inspan::server {
namespace {

using namespace std::chrono_literals;

std::optional<Time> written_at(const std::string& path) {
  const Result<Time> time = os::modified_at(path);
  return time ? std::optional(*time) : std::nullopt;
}

catalog::Loaded without_secrets(catalog::Loaded loaded) {
  if (loaded.trouble) loaded.trouble = os::redacted(*loaded.trouble);
  return loaded;
}

}  // namespace

CatalogKeeper::CatalogKeeper(Server& server, const Backends& backends)
    : server_(server),
      backends_(backends),
      library_{server.folder + "/catalogs", server.settings.gpuhunt_url, server.settings.skypilot_url} {}

void CatalogKeeper::read_into(autoscaler::Sellers& sellers) {
  for (const config::BackendSettings& backend : server_.settings.backends) {
    Kept& kept = kept_.emplace_back(Kept{backend.name, backend.catalog, {}, written_at(backend.catalog)});
    if (backend.catalog.empty()) continue;
    const catalog::Loaded loaded = without_secrets(catalog::load(backend.catalog, library_, std::nullopt));
    if (loaded.catalog) kept.due = loaded.catalog->as_of + catalog::kFreshFor;
    if (loaded.trouble) log::warn("the catalog of {}: {}", backend.name, *loaded.trouble);
    sellers[backend.name].catalog = loaded.catalog;
    sellers[backend.name].trouble = loaded.trouble;
  }
}

catalog::Loaded CatalogKeeper::ask_backend(const std::string& name) const {
  Result<Catalog> made = backends_.at(name)->catalog();
  if (!made) return {nullptr, made.error().message};
  made->source = "the cluster's nodes";
  made->as_of = os::now();
  return {std::make_shared<const Catalog>(std::move(*made))};
}

void CatalogKeeper::refresh(Kept& kept) {
  if (kept.source.empty() || catalog::is_fetched(kept.source)) {
    if (const Duration left = kept.due - os::now(); left > Duration() && left <= catalog::kFreshFor) return;
  } else if (const auto written = written_at(kept.source); std::exchange(kept.written, written) == written) {
    return;
  }
  const catalog::Loaded loaded = without_secrets(
      kept.source.empty() ? ask_backend(kept.backend) : catalog::load(kept.source, library_, Duration()));
  if (loaded.trouble) log::warn("the catalog of {}: {}", kept.backend, *loaded.trouble);
  kept.due = os::now() + (loaded.trouble || kept.source.empty() ? Duration(1min) : catalog::kFreshFor);
  server_.engine->tell([backend = kept.backend, loaded](Step& step) {
    control::on_catalog(step.state, backend, loaded.catalog, loaded.trouble, step.now);
  });
  server_.waiters.notify({Topic::Kind::events});
}

void CatalogKeeper::start() {
  if (kept_.empty()) return;
  thread_ = std::jthread([this](const std::stop_token& stop) {
    library_.stop = stop;
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any sleeper;
    while (!stop.stop_requested()) {
      for (Kept& kept : kept_) refresh(kept);
      sleeper.wait_for(lock, stop, 1s, [] { return false; });
    }
  });
}

}  // namespace inspan::server
