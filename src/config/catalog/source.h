// Where a catalog comes from: a file, a URL, gpuhunt:NAME or skypilot:NAME. What is fetched is kept in a folder.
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

inline constexpr Duration kFreshFor = std::chrono::hours(1);

struct Library {
  std::string cache;
  std::optional<std::string> gpuhunt_url;  // in place of the public ones
  std::optional<std::string> skypilot_url;
  std::stop_token stop;
};

struct Loaded {
  std::shared_ptr<const Catalog> catalog;  // an older copy if there is trouble, or else null
  std::optional<std::string> trouble;
};

bool is_fetched(const std::string& source);

// Fetches it unless the copy is younger than `fresh_for`. Without that it fetches nothing.
Loaded load(const std::string& source, const Library& library, std::optional<Duration> fresh_for);

// aws for aws.csv, aws/vms.csv and gpuhunt:aws.
std::string provider_of(const std::string& source);

// gpuhunt's, for when none is named.
std::vector<std::string> public_sources();

// The CSV files under a folder, or else the source itself.
Result<std::set<std::string>> sources_in(const std::string& source);

}  // namespace inspan::catalog
