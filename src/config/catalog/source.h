// Loads a catalog from its source: a file, a URL, gpuhunt:NAME or skypilot:NAME. Downloads are cached in a folder.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "base/types/result.h"
#include "core/model/catalog.h"

namespace inspan::catalog {

inline constexpr Duration kCacheLifetime = std::chrono::hours(1);

struct LoadOptions {
  // The folder in which downloads are cached.
  std::string cache;
  std::optional<std::string> gpuhunt_url;  // These two replace the public addresses.
  std::optional<std::string> skypilot_url;
  std::stop_token stop;
};

struct LoadResult {
  std::shared_ptr<const Catalog> catalog;  // After an error, this is the older cached copy, or null if there is none.
  std::optional<std::string> trouble;
};

// Returns whether the source has to be downloaded.
bool is_remote(const std::string& source);

// Loads a catalog, and may block. A remote source is downloaded unless its cached copy is younger than `max_age`.
// Without `max_age`, nothing is downloaded.
LoadResult load(const std::string& source, const LoadOptions& options, std::optional<Duration> max_age);

// Returns the provider's name for a source, such as aws for aws.csv, aws/vms.csv and gpuhunt:aws.
std::string provider_of(const std::string& source);

// Returns gpuhunt's public catalogs, which are used when the user names none.
std::vector<std::string> public_sources();

// Returns the CSV files under `source` if it is a folder, and otherwise the source itself.
Result<std::set<std::string>> sources_in(const std::string& source);

}  // namespace inspan::catalog
