// What the files of ignore rules in a folder and below it list. They have the syntax of .gitignore.
//
// Git itself cannot be asked, since `files` needs no git, and git would not look
// inside a nested repo.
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

  // The path is relative to the top, and no folder above it is ignored. It fails if a file of rules cannot be read.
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
  std::map<std::string, std::vector<Rule>> rules_;  // The key is the folder whose files have them.
};

}  // namespace inspan::bundle
