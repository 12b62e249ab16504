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

constexpr Bytes kLargest = kMegabyte * 256;
constexpr std::string_view kGpuhunt = "gpuhunt:";
constexpr std::string_view kSkypilot = "skypilot:";

std::string url_of(const std::string& source, const Library& library) {
  if (source.starts_with(kGpuhunt)) {
    return fmt::format("{}/{}/latest/catalog.zip",
                       library.gpuhunt_url.value_or("https://dstack-gpu-pricing.s3.eu-west-1.amazonaws.com/v3"),
                       source.substr(kGpuhunt.size()));
  }
  if (!source.starts_with(kSkypilot)) return source;
  return fmt::format("{}/{}/vms.csv",
                     library.skypilot_url.value_or(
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
    if (std::ssize(text.append(piece.data(), count)) > kLargest.value)
      return fail(ErrorKind::too_large, "it unpacks to more than {}", to_text(kLargest));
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
  INSPAN_TRY(bytes, os::read_file(path, kLargest));
  return catalog_in(bytes, source, as_of);
}

// Downloads a catalog. The cached copy is replaced only if the download can be parsed.
Result<std::shared_ptr<const Catalog>> refresh(const std::string& source, const std::string& url,
                                               const std::string& copy, const Library& library) {
  Result<std::string> bytes =
      fetch::body_of({.url = url, .timeout = std::chrono::minutes(2), .follows = true, .stop = library.stop});
  if (url.ends_with(".zip")) bytes = bytes.and_then(unzipped);
  if (!bytes) return fail(ErrorKind::unavailable, "cannot fetch {}: {}", url, bytes.error().message);
  INSPAN_TRY(catalog, catalog_in(*bytes, source, os::now()));
  // A failure to write the copy is ignored, and the catalog is then downloaded again next time.
  if (os::make_folder(library.cache)) std::ignore = os::replace_file(copy, *bytes, os::Durability::process_crash);
  return catalog;
}

}  // namespace

bool is_fetched(const std::string& source) {
  return source.starts_with(kGpuhunt) || source.starts_with(kSkypilot) || source.starts_with("https://") ||
         source.starts_with("http://");
}

Loaded load(const std::string& source, const Library& library, std::optional<Duration> fresh_for) {
  if (!is_fetched(source)) {
    const auto catalog = read_file(source, source);
    return catalog ? Loaded{*catalog} : Loaded{nullptr, printable(catalog.error().message)};
  }
  const std::string url = url_of(source, library);
  const std::string copy = fmt::format("{}/{}.csv", library.cache, os::sha256_hex(url).substr(0, 32));
  Loaded loaded{read_file(copy, source).value_or(nullptr)};
  if (!fresh_for || (loaded.catalog && os::now() < loaded.catalog->as_of + *fresh_for)) return loaded;
  const auto fresh = refresh(source, url, copy, library);
  return fresh ? Loaded{*fresh} : Loaded{loaded.catalog, printable(fresh.error().message)};
}

Result<std::set<std::string>> sources_in(const std::string& source) {
  std::error_code code;
  std::set<std::string> files;
  for (std::filesystem::recursive_directory_iterator entry(source, code), end; !code && entry != end;
       entry.increment(code)) {
    if (same_letters(entry->path().extension().string(), ".csv")) files.insert(entry->path());
  }
  if (code) return std::set{source};
  if (files.empty()) return fail(ErrorKind::invalid, "--catalog: {} has no CSV files", printable(source));
  return files;
}

std::string provider_of(const std::string& source) {
  std::filesystem::path path = is_fetched(source) ? source.substr(source.find(':') + 1) : os::absolute(source);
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
