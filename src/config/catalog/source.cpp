#include "config/catalog/source.h"

#include <minizip/unzip.h>

#include <array>
#include <filesystem>

#include "base/fetch/fetch.h"
#include "base/os/digest.h"
#include "base/os/process.h"
#include "base/os/system.h"
#include "base/text/text.h"
#include "config/catalog/layouts.h"

namespace inspan::catalog {
namespace {

constexpr Bytes kMaxCatalogBytes = kMegabyte * 256;
constexpr std::string_view kGpuhunt = "gpuhunt:";
constexpr std::string_view kSkypilot = "skypilot:";

std::string url_of(const std::string& source, const LoadOptions& options) {
  if (source.starts_with(kGpuhunt)) {
    return fmt::format("{}/{}/latest/catalog.zip",
                       options.gpuhunt_url.value_or("https://dstack-gpu-pricing.s3.eu-west-1.amazonaws.com/v3"),
                       source.substr(kGpuhunt.size()));
  }
  if (!source.starts_with(kSkypilot)) return source;
  return fmt::format("{}/{}/vms.csv",
                     options.skypilot_url.value_or(
                         "https://raw.githubusercontent.com/skypilot-org/skypilot-catalog/master/catalogs/v8"),
                     source.substr(kSkypilot.size()));
}

// Returns the contents of the first file in a zip archive.
Result<std::string> unzipped(const std::string& bytes) {
  INSPAN_TRY(file, os::memory_file(bytes));
  const std::unique_ptr<void, decltype(&unzClose)> zip(unzOpen64(fmt::format("/proc/self/fd/{}", file.get()).c_str()),
                                                       unzClose);
  if (!zip || unzOpenCurrentFile(zip.get()) != UNZ_OK) return fail(ErrorKind::invalid, "it is not a zip archive");
  std::string text;
  std::array<char, 1 << 16> piece{};
  int count = 0;
  while ((count = unzReadCurrentFile(zip.get(), piece.data(), piece.size())) > 0) {
    if (std::ssize(text.append(piece.data(), count)) > kMaxCatalogBytes.value)
      return fail(ErrorKind::too_large, "it unpacks to more than {}", to_text(kMaxCatalogBytes));
  }
  if (count < 0 || unzCloseCurrentFile(zip.get()) != UNZ_OK)
    return fail(ErrorKind::invalid, "the zip archive is damaged");
  return text;
}

Result<std::shared_ptr<const Catalog>> catalog_in(const std::string& bytes, const std::string& source, Time as_of) {
  INSPAN_TRY(catalog, read_catalog(bytes, source));
  catalog.as_of = as_of;
  return std::make_shared<const Catalog>(std::move(catalog));
}

Result<std::shared_ptr<const Catalog>> read_file(const std::string& path, const std::string& source) {
  INSPAN_TRY(as_of, os::modified_at(path));
  INSPAN_TRY(bytes, os::read_file(path, kMaxCatalogBytes));
  return catalog_in(bytes, source, as_of);
}

// Downloads a catalog. The cached copy is replaced only if the download can be parsed.
Result<std::shared_ptr<const Catalog>> refresh(const std::string& source, const std::string& url,
                                               const std::string& copy, const LoadOptions& options) {
  Result<std::string> bytes =
      fetch::body_of({.url = url, .timeout = std::chrono::minutes(2), .follow_redirects = true, .stop = options.stop});
  if (url.ends_with(".zip")) bytes = bytes.and_then(unzipped);
  if (!bytes) return fail(ErrorKind::unavailable, "cannot fetch {}: {}", url, bytes.error().message);
  INSPAN_TRY(catalog, catalog_in(*bytes, source, os::now()));
  // A failure to write the copy is ignored, and the catalog is then downloaded again next time.
  if (os::make_folder(options.cache)) std::ignore = os::replace_file(copy, *bytes, os::Durability::process_crash);
  return catalog;
}

}  // namespace

bool is_remote(const std::string& source) {
  return source.starts_with(kGpuhunt) || source.starts_with(kSkypilot) || source.starts_with("https://") ||
         source.starts_with("http://");
}

LoadResult load(const std::string& source, const LoadOptions& options, std::optional<Duration> max_age) {
  if (!is_remote(source)) {
    const auto catalog = read_file(source, source);
    return catalog ? LoadResult{*catalog} : LoadResult{nullptr, printable(catalog.error().message)};
  }
  const std::string url = url_of(source, options);
  const std::string copy = fmt::format("{}/{}.csv", options.cache, os::sha256_hex(url).substr(0, 32));
  LoadResult loaded{read_file(copy, source).value_or(nullptr)};
  if (!max_age || (loaded.catalog && os::now() < loaded.catalog->as_of + *max_age)) return loaded;
  const auto fresh = refresh(source, url, copy, options);
  return fresh ? LoadResult{*fresh} : LoadResult{loaded.catalog, printable(fresh.error().message)};
}

Result<std::set<std::string>> sources_in(const std::string& source) {
  std::error_code code;
  std::set<std::string> files;
  for (std::filesystem::recursive_directory_iterator entry(source, code), end; !code && entry != end;
       entry.increment(code)) {
    if (equals_ignore_case(entry->path().extension().string(), ".csv")) files.insert(entry->path());
  }
  if (code) return std::set{source};
  if (files.empty()) return fail(ErrorKind::invalid, "--catalog: {} has no CSV files", printable(source));
  return files;
}

std::string provider_of(const std::string& source) {
  std::filesystem::path path = is_remote(source) ? source.substr(source.find(':') + 1) : os::absolute(source);
  if (path.stem() == "vms") path = path.parent_path();
  if (path.filename() == "catalog.zip") path = path.parent_path().parent_path();
  return path.stem() == "lambdalabs" ? "lambda" : printable(path.stem().string());
}

std::vector<std::string> public_sources() {
  std::vector<std::string> sources;
  for (const char* name : {"aws", "azure", "cloudrift", "gcp", "lambdalabs", "nebius", "oci", "runpod", "verda"})
    sources.push_back(std::string(kGpuhunt) + name);
  return sources;
}

}  // namespace inspan::catalog
