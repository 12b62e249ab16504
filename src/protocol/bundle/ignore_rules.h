// Matches paths against the ignore files in a folder and below it. The files have the syntax of .gitignore.
//
// Git itself cannot be asked, since `files` must work without git, and git would not look inside a nested repo.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/types/result.h"

namespace inspan::bundle {

class IgnoreRules {
 public:
  IgnoreRules(std::string top, std::vector<std::string> file_names)
      : top_(std::move(top)), file_names_(std::move(file_names)) {}

  // Returns whether a path is ignored. The path must be relative to the top, and no folder above it may be ignored.
  // Fails if an ignore file cannot be read.
  Result<bool> ignores(const std::string& path, bool is_folder);

 private:
  struct Rule {
    std::vector<std::string> names;  // Each is a pattern for one name, or ** for any number of them.
    bool negated = false;
    bool folders_only = false;
  };

  Result<> load(const std::string& folder);

  std::string top_;
  std::vector<std::string> file_names_;
  std::map<std::string, std::vector<Rule>> rules_;  // The rules, by the folder of their ignore files.
};

}  // namespace inspan::bundle
