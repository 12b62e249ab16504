#include "server/cloud/catalog_loader.h"

#include <condition_variable>

#include "base/os/file.h"
#include "base/os/log.h"
#include "base/os/redaction.h"
#include "base/os/system.h"

namespace inspan::server {
namespace {

using namespace std::chrono_literals;

std::optional<Time> written_at(const std::string& path) {
  const Result<Time> time = os::modified_at(path);
  return time ? std::optional(*time) : std::nullopt;
}

catalog::LoadResult without_secrets(catalog::LoadResult loaded) {
  if (loaded.trouble) loaded.trouble = os::redacted(*loaded.trouble);
  return loaded;
}

}  // namespace

CatalogLoader::CatalogLoader(Engine& engine, const config::ServerSettings& settings, const std::string& folder,
                             const Backends& backends, std::function<void()> on_change)
    : engine_(engine),
      settings_(settings),
      on_change_(std::move(on_change)),
      backends_(backends),
      library_{folder + "/catalogs", settings.gpuhunt_url, settings.skypilot_url} {}

void CatalogLoader::read_into(autoscaler::BackendInfos& backend_infos) {
  for (const config::BackendSettings& backend : settings_.backends) {
    CatalogEntry& entry =
        entries_.emplace_back(CatalogEntry{backend.name, backend.catalog, {}, written_at(backend.catalog)});
    if (backend.catalog.empty()) continue;
    const catalog::LoadResult loaded = without_secrets(catalog::load(backend.catalog, library_, std::nullopt));
    if (loaded.catalog) entry.due = loaded.catalog->as_of + catalog::kCacheLifetime;
    if (loaded.trouble) log::warn("the catalog of {}: {}", backend.name, *loaded.trouble);
    backend_infos[backend.name].catalog = loaded.catalog;
    backend_infos[backend.name].trouble = loaded.trouble;
  }
}

catalog::LoadResult CatalogLoader::ask_backend(const std::string& name) const {
  Result<Catalog> made = backends_.at(name)->catalog();
  if (!made) return {nullptr, made.error().message};
  made->source = "the cluster's nodes";
  made->as_of = os::now();
  return {std::make_shared<const Catalog>(std::move(*made))};
}

void CatalogLoader::refresh(CatalogEntry& entry) {
  if (entry.source.empty() || catalog::is_remote(entry.source)) {
    if (const Duration left = entry.due - os::now(); left > Duration() && left <= catalog::kCacheLifetime) return;
  } else if (const auto written = written_at(entry.source); std::exchange(entry.written, written) == written) {
    return;
  }
  const catalog::LoadResult loaded = without_secrets(
      entry.source.empty() ? ask_backend(entry.backend) : catalog::load(entry.source, library_, Duration()));
  if (loaded.trouble) log::warn("the catalog of {}: {}", entry.backend, *loaded.trouble);
  entry.due = os::now() + (loaded.trouble || entry.source.empty() ? Duration(1min) : catalog::kCacheLifetime);
  engine_.commit(
      [backend = entry.backend, loaded](Step& step) {
        control::on_catalog(step.state, backend, loaded.catalog, loaded.trouble, step.now);
        return Result<>();
      },
      [on_change = on_change_](const Result<>& /*unused*/) { on_change(); });
}

void CatalogLoader::start() {
  if (entries_.empty()) return;
  thread_ = std::jthread([this](const std::stop_token& stop) {
    library_.stop = stop;
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any sleeper;
    while (!stop.stop_requested()) {
      for (CatalogEntry& entry : entries_) refresh(entry);
      sleeper.wait_for(lock, stop, 1s, [] { return false; });
    }
  });
}

}  // namespace inspan::server
