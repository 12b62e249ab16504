#include "protocol/bundle/git.h"

#include <algorithm>
#include <filesystem>
#include <sstream>

#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/replace.hpp>

#include "base/os/file.h"
#include "base/text/text.h"

namespace inspan::bundle {
namespace {

constexpr int kMaxSubmoduleDepth = 10;

// Returns the secret part of a URL. For HTTP that is everything before the @, since a token may stand as the user name.
// For other schemes it is the password.
std::string_view credentials_in(std::string_view url) {
  const std::size_t scheme_end = url.find("://");
  if (scheme_end == std::string_view::npos) return {};
  std::string_view authority = url.substr(scheme_end + 3);
  authority = authority.substr(0, authority.find('/'));
  const std::size_t at = authority.rfind('@');
  if (at == std::string_view::npos) return {};
  if (boost::icontains(url.substr(0, scheme_end), "http")) return authority.substr(0, at + 1);
  const std::size_t colon = std::min(authority.find(':'), at);
  return authority.substr(colon, at - colon);
}

// Returns git's error message without the URL's credentials, and safe to print.
std::string cause_of(const Error& error, std::string_view url) {
  std::string cause = error.message;
  if (const std::string_view secret = credentials_in(url); !secret.empty()) boost::replace_all(cause, secret, "");
  return printable(cause.substr(0, 1000));
}

// Returns a Git for cloning from this URL. The URL's credentials are used for its whole host, where its submodules
// mostly are, and for no other host.
Git git_for(const std::string& url) {
  Git git(".");
  git.configure("protocol.ext.allow", "never");
  if (const std::string_view secret = credentials_in(url); !secret.empty()) {
    const std::size_t path = url.find('/', secret.data() - url.data());
    const std::string host = path == std::string::npos ? url : url.substr(0, path + 1);
    git.configure("url." + host + ".insteadOf", without_credentials(host));
  }
  // Only a local repo may name this machine's repos as its submodules. For a remote repo, git's default forbids that.
  if (url.starts_with('/') || url.starts_with("file://")) git.configure("protocol.file.allow", "always");
  return git;
}

Result<> clone_from(const Git& git, const std::string& url, const Repo& repo, bool single_branch,
                    const std::string& folder) {
  std::vector<std::string> arguments{"clone", "--quiet", "--no-local", "--template="};
  if (repo.branch) arguments.push_back("--branch=" + *repo.branch);
  // A commit that is given without a branch may be on any branch.
  if (single_branch && (repo.branch || !repo.hash)) arguments.emplace_back("--single-branch");
  arguments.insert(arguments.end(), {"--", without_credentials(url), folder});
  INSPAN_CHECK(git.run(arguments));
  if (!repo.hash) return {};
  if (!git.in(folder).run({"cat-file", "-e", *repo.hash + "^{commit}"})) {
    return fail(ErrorKind::invalid, "it has no commit {}{}", *repo.hash,
                repo.branch && single_branch ? " on the branch " + *repo.branch : "");
  }
  INSPAN_CHECK(git.in(folder).run({"reset", "--quiet", "--hard", *repo.hash, "--"}));
  return {};
}

// Clones the submodules of a clone, recursively. A submodule that cannot be fetched is left empty, since the job may
// not need it.
class SubmoduleCloner {
 public:
  SubmoduleCloner(Git git, std::string url, std::string top, Differences& differences)
      : git_(std::move(git)), url_(std::move(url)), top_(std::move(top)), differences_(differences) {}

  // Clones the submodules of the repo at `path`, which is relative to the top of the clone.
  Result<> clone_all_in(const std::string& path, int depth) {
    INSPAN_TRY(index, read_index(git_.in(path_in(top_, path))));
    for (const IndexEntry& entry : index) {
      if (!entry.is_submodule()) continue;
      const std::string inner = path_in(path, entry.path);
      const Result<> cloned = depth < kMaxSubmoduleDepth ? clone_one(path, entry.path)
                                                         : fail(ErrorKind::invalid, "it is nested too deeply");
      if (cloned) {
        INSPAN_CHECK(clone_all_in(inner, depth + 1));
      } else {
        differences_.add(Difference::empty_submodule,
                         fmt::format("{} ({})", in_quotes(inner), cause_of(cloned.error(), url_)));
      }
    }
    return {};
  }

 private:
  static std::string name_of_submodule(const Git& git, const std::string& path) {
    const auto settings =
        git.records({"config", "-z", "-f", ".gitmodules", "--get-regexp", R"(^submodule\..*\.path$)"});
    const std::string ending = ".path\n" + path;
    for (const std::string& setting : settings.value_or(std::vector<std::string>())) {
      if (setting.ends_with(ending)) return setting.substr(0, setting.size() - ending.size());
    }
    return "";
  }

  Result<> clone_one(const std::string& parent, const std::string& path) const {
    Git git = git_.in(path_in(top_, parent));
    const std::string folder = path_in(path_in(top_, parent), path);
    // A local repo's own copy of the submodule is preferred, since it may have commits that were never pushed.
    if (const std::string own = path_in(path_in(url_, parent), path);
        own.starts_with('/') && os::exists(own + "/.git")) {
      if (const std::string name = name_of_submodule(git, path); !name.empty()) git.configure(name + ".url", own);
    }
    const auto updated = git.run({"--literal-pathspecs", "submodule", "--quiet", "update", "--init", "--", path});
    const bool is_there = os::exists(folder + "/.git");
    if (updated) return is_there ? Result<>() : fail(ErrorKind::invalid, ".gitmodules says not to update it");
    if (is_there) {
      // The objects that were fetched for the failed submodule must not be sent either.
      const std::string fetched = git.in(folder).line({"rev-parse", "--absolute-git-dir"});
      if (fetched.find("/.git/modules/") != std::string::npos) INSPAN_CHECK(os::remove_tree(fetched));
      INSPAN_CHECK(os::remove_tree(folder).and_then([&] { return os::make_folder(folder); }));
    }
    return fail(updated.error());
  }

  Git git_;
  std::string url_;
  std::string top_;
  Differences& differences_;
};

// Returns whether a path is a cache that nobody would miss, and so needs no notice.
bool is_cache(std::string_view path) {
  return path.ends_with("__pycache__/") || path.ends_with(".pyc") || path.ends_with(".DS_Store");
}

Result<> report_excluded_paths(const Git& git, const std::string& folder, Differences& differences) {
  INSPAN_TRY(ignored, git.records({"ls-files", "-z", "-oi", "--directory", "--exclude-standard"}));
  std::string_view named_folder;
  for (const std::string& path : ignored) {
    if (is_cache(path) || (!named_folder.empty() && path.starts_with(named_folder))) continue;
    if (path.ends_with('/')) named_folder = path;
    differences.add_path(Difference::ignored_by_git, path_in(folder, path == "./" ? "" : path));
  }
  INSPAN_TRY(index, read_index(git));
  for (const IndexEntry& entry : index) {
    const std::string source = path_in(folder, entry.path);
    if (entry.skips_work_tree && !os::exists(source)) {
      differences.add_path(Difference::not_checked_out, source);
    } else if (entry.is_submodule() && !os::exists(source + "/.git")) {
      differences.add_path(Difference::empty_submodule, source);
    }
  }
  return {};
}

Result<std::vector<std::string>> paths_to_send(const Git& git) {
  std::string warnings;
  INSPAN_TRY(paths, git.records({"ls-files", "-z", "-co", "--exclude-standard"}, {.warnings = &warnings}));
  // Git only warns about a folder that it cannot read.
  if (const std::size_t at = warnings.find("could not open directory"); at != std::string::npos)
    return fail(ErrorKind::invalid, "{}", warnings.substr(at, warnings.find('\n', at) - at));
  // A script may well expect a folder that has nothing in it yet.
  INSPAN_TRY(folders, git.records({"ls-files", "-z", "-o", "--directory", "--exclude-standard"}));
  std::ranges::move(folders, std::back_inserter(paths));
  for (std::string& path : paths) path.erase(path.find_last_not_of('/') + 1);
  std::erase(paths, ".");
  // In this order, a link that has replaced a tracked folder comes before the files that git still lists in that
  // folder.
  std::ranges::sort(paths, PathOrder());
  paths.erase(std::unique(paths.begin(), paths.end()), paths.end());
  return std::move(paths);
}

}  // namespace

std::string without_credentials(const std::string& url) {
  const std::string_view credentials = credentials_in(url);
  return credentials.empty() ? url : std::string(url).erase(credentials.data() - url.data(), credentials.size());
}

bool is_git_config_with_credentials(const std::string& path) {
  if (base_name(path) != "config" || path.find("/.git/") == std::string::npos) return false;
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return false;
  std::istringstream text(os::read_file(path, kMegabyte).value_or(""));
  for (std::string word; text >> word;) {
    if (!credentials_in(word).empty() || boost::istarts_with(word, "extraheader")) return true;
  }
  return false;
}

Result<std::vector<IndexEntry>> read_index(const Git& git) {
  INSPAN_TRY(records, git.records({"ls-files", "-z", "--stage", "-v"}));
  std::vector<IndexEntry> index;
  index.reserve(records.size());
  for (const std::string& record : records) {
    IndexEntry& entry = index.emplace_back();
    char tag = 0;
    std::istringstream(record) >> tag >> entry.mode >> entry.object >> entry.stage;
    entry.path = record.substr(record.find('\t') + 1);
    entry.skips_work_tree = tag == 'S' || tag == 's';
    entry.assumed_unchanged = tag >= 'a' && tag <= 'z';
  }
  return index;
}

Result<std::vector<WorkTree>> add_work_tree(FileListing& listing, const WorkTree& tree, Differences& differences) {
  const Git git(tree.folder);
  const auto paths = paths_to_send(git);
  if (!paths) {
    const std::string& cause = paths.error().message;
    return fail(paths.error().kind, "cannot list the repo {}: {}{}", in_quotes(tree.folder), printable(cause),
                cause.find("not a git repository") == std::string::npos ? "" : "; `files` sends any folder");
  }
  INSPAN_CHECK(report_excluded_paths(git, tree.folder, differences));
  INSPAN_CHECK(listing.add_one(tree.folder + "/.", tree.name));
  std::vector<WorkTree> trees{tree};
  for (const std::string& path : *paths) {
    const WorkTree inner{path_in(tree.folder, path), path_in(tree.name, path)};
    INSPAN_CHECK(listing.add_one(inner.folder, inner.name));
    if (!listing.has_folder(inner.name) || !os::exists(inner.folder + "/.git")) continue;
    INSPAN_TRY(nested, add_work_tree(listing, inner, differences));
    std::ranges::move(nested, std::back_inserter(trees));
  }
  return trees;
}

Result<> clone(const Repo& repo, bool single_branch, const std::string& folder, Differences& differences) {
  const std::string url = repo.url ? *repo.url : repo.local_path.value_or("");
  if (repo.hash && (repo.hash->size() < 4 || repo.hash->find_first_not_of("0123456789abcdefABCDEF") != url.npos)) {
    return fail(ErrorKind::invalid, "{} is not the hash of a commit", in_quotes(*repo.hash));
  }
  const Git git = git_for(url);
  Result<> cloned = clone_from(git, url, repo, single_branch, folder).and_then([&] {
    return SubmoduleCloner(git, url, folder, differences).clone_all_in("", 0);
  });
  if (cloned) return {};
  return fail(cloned.error().kind, "cannot clone {}: {}", printable(without_credentials(url)),
              cause_of(cloned.error(), url));
}

}  // namespace inspan::bundle
