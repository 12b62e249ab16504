#include "protocol/bundle/ignore_rules.h"

#include <fnmatch.h>

#include <algorithm>
#include <filesystem>

#include "base/os/file.h"
#include "protocol/bundle/git_command.h"
#include "protocol/bundle/manifest.h"

namespace inspan::bundle {
namespace {

using Names = std::vector<std::string>;

Names names_in(const std::string& path) {
  Names names = records_in(path + "/", '/');
  std::erase(names, "");
  return names;
}

bool matches(const Names& patterns, const Names& path) {
  // Each element says whether the patterns so far match that many of the path's names.
  std::vector<bool> matched(path.size() + 1);
  matched[0] = true;
  for (const std::string& pattern : patterns) {
    std::vector<bool> next(matched.size());
    for (std::size_t count = 0; count < next.size(); ++count) {
      next[count] = pattern == "**" ? matched[count] || (count > 0 && next[count - 1])
                                    : count > 0 && matched[count - 1] &&
                                          ::fnmatch(pattern.c_str(), path[count - 1].c_str(), 0) == 0;
    }
    matched = std::move(next);
  }
  return matched.back();
}

}  // namespace

Result<> IgnoreRules::load(const std::string& folder) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::vector<Rule>& rules = rules_[folder];
  for (const std::string& name : file_names_) {
    const std::string path = path_in(path_in(top_, folder), name);
    if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) continue;
    INSPAN_TRY(text, os::read_file(path, kMegabyte));
    // The rules of such a file would match nothing, and the files that they should exclude would be sent.
    if (text.find('\0') != std::string::npos)
      return fail(ErrorKind::invalid, "{} is in UTF-16, or is not text; save it as UTF-8", in_quotes(path));
    if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
    std::ranges::replace(text, '\r', '\n');
    for (std::string& line : records_in(text + "\n", '\n')) {
      while (line.ends_with(' ') && !line.ends_with("\\ ")) line.pop_back();
      if (line.starts_with('#')) continue;
      Rule rule{.negated = line.starts_with('!'), .folders_only = line.ends_with('/')};
      if (rule.negated) line.erase(0, 1);
      rule.names = names_in(line);
      if (rule.names.empty()) continue;
      if (rule.names.size() == 1 && !line.starts_with('/')) rule.names.insert(rule.names.begin(), "**");
      // A trailing ** stands for everything inside a folder, and not for the folder itself.
      if (rule.names.back() == "**") rule.names.emplace_back("*");
      rules.push_back(std::move(rule));
    }
  }
  return {};
}

Result<bool> IgnoreRules::ignores(const std::string& path, bool is_folder) {
  // The last rule that matches decides, and the rules of a folder come after those of the folders above it.
  for (std::string folder = path; !folder.empty();) {
    folder = std::string(folder_of(folder));
    if (!rules_.contains(folder)) INSPAN_CHECK(load(folder));
    const std::vector<Rule>& rules = rules_.at(folder);
    if (rules.empty()) continue;
    const Names names = names_in(path.substr(folder.size()));
    const auto last = std::find_if(rules.rbegin(), rules.rend(), [&](const Rule& rule) {
      return (is_folder || !rule.folders_only) && matches(rule.names, names);
    });
    if (last != rules.rend()) return !last->negated;
  }
  return false;
}

}  // namespace inspan::bundle
