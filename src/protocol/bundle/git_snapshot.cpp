#include "protocol/bundle/git_snapshot.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <set>
#include <sstream>

#include <boost/algorithm/string/replace.hpp>

#include "base/os/file.h"
#include "protocol/bundle/git.h"

namespace inspan::bundle {
namespace {

constexpr Bytes kMaxUnchangedBlobBytes = kMegabyte * 32;
constexpr std::size_t kMaxUnchangedBlobs = 20'000;
constexpr std::size_t kSha256Length = 64;

template <class Texts>
std::string each_ended_by(const Texts& texts, char end) {
  std::string all;
  for (const std::string& text : texts) all.append(text).push_back(end);
  return all;
}

// Quotes a text as a value or a subsection's name in git's configuration.
std::string quoted(std::string text) {
  boost::replace_all(text, "\\", "\\\\");
  boost::replace_all(text, "\"", "\\\"");
  boost::replace_all(text, "\n", "\\n");
  return "\"" + text + "\"";
}

// Returns a remote's URL without anything that could be a token: the credentials and the query. Returns nullopt for the
// URL of a transport helper, whose arguments may have a token too.
std::optional<std::string> sanitized_url(const std::string& url) {
  if (url.find("::") < url.find_first_of("/[")) return std::nullopt;
  const std::string plain = without_credentials(url);
  return plain.find("://") == std::string::npos ? plain : plain.substr(0, plain.find_first_of("?#"));
}

// Resets the times and modes of all files. Otherwise they would vary with the clock and the umask, and make an
// unchanged repo look changed.
Result<> normalize_metadata(const std::string& folder) {
  namespace fs = std::filesystem;
  const auto reset = [](const fs::path& path, bool is_folder) {
    const std::array<timespec, 2> unknown{};
    ::chmod(path.c_str(), is_folder ? 0755 : 0644);
    ::utimensat(AT_FDCWD, path.c_str(), unknown.data(), 0);
  };
  std::error_code code;
  for (fs::recursive_directory_iterator each(folder, code); !code && each != end(each); each.increment(code))
    reset(each->path(), each->is_directory(code));
  reset(folder, true);
  errno = code.value();
  return code ? os::system_failure("read", folder) : Result<>();
}

class GitSnapshotWriter {
 public:
  GitSnapshotWriter(const std::string& work_tree, const std::string& destination)
      : work_tree_(work_tree),
        git_dir_(destination + "/.git"),
        source_(work_tree),
        target_(Git::without_settings(destination)),
        commit_(source_.line({"rev-parse", "--quiet", "--verify", "HEAD^{commit}"})),
        prefix_(source_.line({"rev-parse", "--show-prefix"})) {}

  Result<> make(UnchangedBlobs copies, Differences& differences) {
    for (const char* folder : {"/objects", "/refs"}) INSPAN_CHECK(os::make_folder(git_dir_ + folder));
    INSPAN_TRY(index, read_index(source_));
    index_ = std::move(index);
    INSPAN_TRY(empty_tree, source_.feed({"hash-object", "-t", "tree", "--stdin"}, ""));
    empty_tree_ = empty_tree.substr(0, empty_tree.find('\n'));
    INSPAN_CHECK(write_config());
    if (!commit_.empty()) INSPAN_CHECK(choose_commit());
    INSPAN_CHECK(choose_blobs(copies, differences));
    INSPAN_CHECK(write_objects());
    INSPAN_CHECK(write_index());
    INSPAN_CHECK(write_refs());
    return normalize_metadata(git_dir_);
  }

 private:
  Result<> write(const char* name, const std::string& text) const {
    return os::replace_file(path_in(git_dir_, name), text, os::Durability::process_crash);
  }

  Result<> write_config() const {
    const bool is_sha256 = empty_tree_.size() == kSha256Length;
    std::string text = fmt::format("[core]\n\trepositoryformatversion = {}\n\tbare = false\n", is_sha256 ? 1 : 0);
    // These settings decide whether a file counts as changed. Git fails if no setting matches, so the error is ignored.
    const auto settings = source_.records(
        {"config", "-z", "--get-regexp", R"(^(core\.(filemode|symlinks|autocrlf|eol)|remote\..*\.url)$)"});
    std::string remotes;
    for (const std::string& setting : settings.value_or(std::vector<std::string>())) {
      const std::size_t end = setting.find('\n');
      if (end == std::string::npos) continue;
      const std::string value = setting.substr(end + 1);
      const std::size_t dot = setting.find('.');
      if (setting.starts_with("core.")) {
        text += fmt::format("\t{} = {}\n", setting.substr(dot + 1, end - dot - 1), quoted(value));
      } else if (const std::optional<std::string> url = sanitized_url(value)) {
        const std::string name = setting.substr(dot + 1, setting.rfind('.', end) - dot - 1);
        remotes += fmt::format("[remote {}]\n\turl = {}\n\tfetch = {}\n", quoted(name), quoted(*url),
                               quoted(fmt::format("+refs/heads/*:refs/remotes/{}/*", name)));
        // Pushing is disabled, since a commit made in the job would lack everything outside the subfolder.
        if (!prefix_.empty()) remotes += "\tpushurl = this-is-only-a-subfolder-of-the-repo\n";
      }
    }
    if (is_sha256) text += "[extensions]\n\tobjectformat = sha256\n";
    if (std::ranges::any_of(index_, &IndexEntry::is_submodule)) text += "[submodule]\n\tactive = .\n";
    INSPAN_CHECK(write("config", text + remotes));
    const std::string branch = source_.line({"symbolic-ref", "--quiet", "HEAD"});
    return write("HEAD", (branch.empty() ? commit_ : "ref: " + branch) + "\n");
  }

  Result<> choose_commit() {
    objects_.insert(commit_);
    if (const std::string branch = source_.line({"symbolic-ref", "--quiet", "HEAD"}); !branch.empty())
      refs_[branch] = commit_;
    INSPAN_TRY(tags,
               source_.run({"for-each-ref", "--points-at", commit_, "--format=%(objectname) %(refname)", "refs/tags"}));
    for (const std::string& tag : records_in(tags, '\n'))
      objects_.insert(refs_[tag.substr(tag.find(' ') + 1)] = tag.substr(0, tag.find(' ')));

    const std::string top = source_.line({"rev-parse", "--quiet", "--verify", commit_ + "^{tree}"});
    std::string tree =
        prefix_.empty() ? top : source_.line({"rev-parse", "--quiet", "--verify", commit_ + ":" + prefix_});
    if (tree.empty()) tree = empty_tree_;
    // With this replace ref the commit keeps its hash, and git reads the subfolder's tree in place of the whole one.
    if (tree != top) refs_["refs/replace/" + top] = tree;
    objects_.insert(tree);
    INSPAN_TRY(records, source_.records({"ls-tree", "-z", "-r", "-t", "--full-tree", tree}));
    for (const std::string& record : records) {
      std::string mode;
      std::string type;
      std::string object;
      std::istringstream(record) >> mode >> type >> object;
      if (type == "tree") objects_.insert(object);
      if (type == "blob") committed_[record.substr(record.find('\t') + 1)] = object;
    }
    return {};
  }

  // Returns the paths that a filter such as git-lfs converts before git compares them.
  Result<std::set<std::string>> filtered_paths() const {
    std::string paths;
    for (const IndexEntry& entry : index_) paths.append(entry.path).push_back('\0');
    INSPAN_TRY(answer, source_.feed({"check-attr", "-z", "--stdin", "filter"}, paths));
    const std::vector<std::string> fields = records_in(answer);
    std::set<std::string> filtered;
    for (std::size_t at = 0; at + 2 < fields.size(); at += 3) {
      if (fields[at + 2] != "unspecified" && fields[at + 2] != "unset") filtered.insert(fields[at]);
    }
    return filtered;
  }

  Result<> choose_blobs(UnchangedBlobs copies, Differences& differences) {
    INSPAN_TRY(changed_list, source_.records({"ls-files", "-z", "--modified"}));
    const std::set<std::string> changed(changed_list.begin(), changed_list.end());
    INSPAN_TRY(filtered, filtered_paths());
    std::vector<std::pair<Bytes, IndexEntry*>> unchanged;
    for (IndexEntry& entry : index_) {
      if (entry.is_submodule()) continue;
      const auto committed = committed_.find(entry.path);
      const bool is_staged = committed == committed_.end() || committed->second != entry.object;
      if (!is_staged) committed_.erase(committed);
      const bool is_changed = changed.contains(entry.path);
      // The job has no such filter program, and would see a change where there is none.
      const bool is_filtered = !is_changed && filtered.contains(entry.path);
      entry.assumed_unchanged |= is_filtered;
      if (is_staged || is_changed) {
        objects_.insert(entry.object);
      } else if (!entry.skips_work_tree) {
        struct stat status{};
        ::lstat(path_in(work_tree_, entry.path).c_str(), &status);
        unchanged.emplace_back(Bytes{is_filtered ? 0 : status.st_size}, &entry);
      }
    }
    // The files that remain in `committed_` differ from the index, so their blobs are needed.
    for (const auto& [path, object] : committed_) objects_.insert(object);

    std::ranges::sort(unchanged);
    Bytes total;
    for (std::size_t count = 0; count < unchanged.size(); ++count) {
      const auto& [size, entry] = unchanged[count];
      total += size;
      if (copies == UnchangedBlobs::all || (total <= kMaxUnchangedBlobBytes && count < kMaxUnchangedBlobs)) {
        objects_.insert(entry->object);
      } else if (!std::exchange(entry->assumed_unchanged, true)) {
        differences.add_path(Difference::assumed_unchanged, path_in(work_tree_, entry->path));
      }
    }
    return {};
  }

  Result<> write_objects() const {
    if (objects_.empty()) return {};
    const std::string path = git_dir_ + "/objects.pack";
    INSPAN_TRY(pack, os::open_file(path, O_RDWR | O_CREAT | O_EXCL));
    ::unlink(path.c_str());
    INSPAN_CHECK(source_.feed({"pack-objects", "--quiet", "--stdout", "--window=0", "--compression=0"},
                              each_ended_by(objects_, '\n'), pack.get()));
    ::lseek(pack.get(), 0, SEEK_SET);
    INSPAN_CHECK(target_.run({"unpack-objects", "-q"}, {.input = pack.get()}));
    return {};
  }

  // Writes the index. Its entries have no times, so git compares the files' contents the first time that it is asked.
  Result<> write_index() const {
    std::string entries;
    std::map<std::string, std::vector<std::string>> paths_by_flag;
    for (const IndexEntry& entry : index_) {
      entries.append(fmt::format("{} {} {}\t{}", entry.mode, entry.object, entry.stage, entry.path)).push_back('\0');
      if (entry.stage != "0") continue;
      if (entry.skips_work_tree) paths_by_flag["--skip-worktree"].push_back(entry.path);
      if (entry.assumed_unchanged) paths_by_flag["--assume-unchanged"].push_back(entry.path);
    }
    INSPAN_CHECK(target_.feed({"update-index", "-z", "--index-info"}, entries));
    for (const auto& [flag, paths] : paths_by_flag)
      INSPAN_CHECK(target_.feed({"update-index", flag, "-z", "--stdin"}, each_ended_by(paths, '\0')));
    return {};
  }

  Result<> write_refs() const {
    if (commit_.empty()) return {};
    std::string text;
    for (const auto& [name, object] : refs_) text += fmt::format("{} {}\n", object, name);
    INSPAN_CHECK(write("packed-refs", text));
    return write("shallow", commit_ + "\n");
  }

  std::string work_tree_;
  std::string git_dir_;
  Git source_;
  Git target_;
  std::string commit_;  // Empty in a repo that has no commit yet.
  std::string prefix_;  // The work tree's path in its repo, which ends in a slash unless it is empty.
  std::string empty_tree_;
  std::vector<IndexEntry> index_;
  std::map<std::string, std::string> committed_;  // The commit's blobs, by path.
  std::map<std::string, std::string> refs_;
  std::set<std::string> objects_;
};

}  // namespace

Result<> make_git_snapshot(const std::string& work_tree, const std::string& destination, UnchangedBlobs copies,
                           Differences& differences) {
  return GitSnapshotWriter(work_tree, destination).make(copies, differences);
}

}  // namespace inspan::bundle
