// Folders that clear themselves away, and bundles made without the builder's checks.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include <gmock/gmock.h>

#include "base/os/digest.h"
#include "base/os/file.h"
#include "protocol/bundle/store.h"

namespace inspan::bundle {

namespace fs = std::filesystem;

class InFolder : public testing::Test {
 protected:
  InFolder() { EXPECT_NE(::mkdtemp(root.data()), nullptr); }
  ~InFolder() override { fs::remove_all(root); }

  std::string at(const std::string& path) const { return root + "/" + path; }
  std::string read(const std::string& path) const { return os::read_file(at(path)).value_or("(missing)"); }

  void write(const std::string& path, const std::string& content) const {
    fs::create_directories(os::parent_of(at(path)));
    std::ofstream(at(path)) << content;
  }

  std::string root = fs::temp_directory_path() / "inspan-bundle-XXXXXX";
};

inline Entry folder(std::string path) {
  return {.kind = Kind::folder, .mode = 0755, .path = std::move(path)};
}

inline Entry link(std::string path, std::string target) {
  return {.kind = Kind::link, .path = std::move(path), .target = std::move(target)};
}

inline Entry file(std::string path, const std::string& content = "") {
  Entry entry{.mode = 0644, .size = {std::ssize(content)}, .path = std::move(path)};
  if (!content.empty()) entry.chunks.push_back(os::sha256_hex(content));
  return entry;
}

inline std::string forge(const Store& store, const std::vector<Entry>& entries, std::vector<std::string> chunks = {}) {
  std::string manifest;
  for (const Entry& entry : entries) manifest += encode(entry);
  const std::string root = encode(file("inspan-manifest-1", manifest));
  chunks.insert(chunks.end(), {manifest, root});
  for (const std::string& chunk : chunks) EXPECT_TRUE(store.put({{os::sha256_hex(chunk), chunk}}));
  return os::sha256_hex(root);
}

template <class T>
std::string error_of(const Result<T>& result) {
  return result ? "(no error)" : result.error().message;
}

}  // namespace inspan::bundle
