#include "client/uploads.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <deque>
#include <filesystem>
#include <set>

#include "base/text/text.h"
#include "protocol/api/files.h"
#include "protocol/bundle/bundle.h"
#include "protocol/bundle/git.h"
#include "protocol/bundle/git_snapshot.h"
#include "protocol/bundle/ignore_rules.h"
#include "term/progress_line.h"

namespace inspan::client {
namespace {

using bundle::Difference;
using bundle::FileListing;
using Names = std::vector<std::string>;

// A temporary folder for clones, and for the .git folders that go with work trees. It is made when first needed.
class TempFolder {
 public:
  TempFolder() = default;
  ~TempFolder() {
    if (!path_.empty()) std::ignore = os::remove_tree(path_);
  }
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;

  Result<std::string> new_path() {
    if (path_.empty()) {
      std::string pattern = os::variable("TMPDIR").value_or("/tmp") + "/inspan-XXXXXX";
      if (::mkdtemp(pattern.data()) == nullptr) return os::system_failure("create", pattern);
      path_ = os::absolute(pattern);
    }
    return fmt::format("{}/{}", path_, ++count_);
  }

 private:
  std::string path_;
  int count_ = 0;
};

std::string normal_path(const std::string& path) {
  return (std::filesystem::path(path) / "").lexically_normal();
}

// Decides what is left out of a folder under `files`.
class FileFilter {
 public:
  FileFilter(const std::string& folder, Gitignored gitignored, bundle::Differences& differences)
      : folder_(folder),
        own_rules_(folder, gitignored == Gitignored::sent ? Names{".dstackignore", ".inspanignore"}
                                                          : Names{".gitignore", ".dstackignore", ".inspanignore"}),
        git_rules_(folder, gitignored == Gitignored::sent ? Names{".gitignore"} : Names()),
        differences_(differences) {}

  Result<bool> operator()(const std::string& source, bool is_folder) {
    const std::string path = source.substr(source.find_first_not_of('/', folder_.size()));
    INSPAN_TRY(ignored, own_rules_.ignores(path, is_folder));
    const bool is_named = !named_folder_.empty() && path.starts_with(named_folder_);
    if (ignored) {
      differences_.add_path(Difference::ignored_by_rules, source);
    } else if (bundle::is_git_config_with_credentials(source)) {
      differences_.add_path(Difference::git_credentials, source);
      return true;
    } else if (!is_named && git_rules_.ignores(path, is_folder) == true) {
      differences_.add_path(Difference::sent_although_ignored, source);
      if (is_folder) named_folder_ = path + "/";
    }
    return ignored;
  }

 private:
  std::string folder_;
  bundle::IgnoreRules own_rules_;
  bundle::IgnoreRules git_rules_;
  bundle::Differences& differences_;
  std::string named_folder_;  // The last folder that a notice named. Its contents are not named again.
};

// Lists all that a run's `repos` and `files` send, and how the job's copy will differ from what is on this machine.
class UploadSources {
 public:
  UploadSources(const RunSpec& spec, Gitignored gitignored, Bytes limit)
      : spec_(spec), gitignored_(gitignored), tally_(bundle::SizeTally::of_uploads(limit)) {}

  Result<> list() {
    for (const Repo& repo : spec_.repos) INSPAN_CHECK(list_repo(repo));
    for (const FileMapping& mapping : spec_.files) INSPAN_CHECK(list_files(mapping));
    // The .git folders come last, so that they never use up the room that a file needs under the size limit.
    for (const auto& [listing, tree] : work_trees_) {
      differences_.show_paths_from(here_);
      if (const Result<> added = add_git(*listing, tree); !added)
        differences_.add(Difference::no_git, fmt::format("{} ({})", differences_.shown(tree.folder),
                                                         printable(added.error().message.substr(0, 1000))));
    }
    return {};
  }

  struct Source {
    Upload upload;
    FileListing listing;
  };

  std::deque<Source>& all() { return sources_; }
  std::int64_t files() const { return files_; }  // The files in a work tree's .git are not counted.
  Bytes size() const { return tally_.size(); }
  std::vector<std::string> notices() const { return differences_.notices(); }

 private:
  FileListing& begin_source(Upload upload, const std::string& shown_from) {
    differences_.show_paths_from(shown_from);
    return sources_.emplace_back(Source{std::move(upload), {tally_, FileListing::Unreadable::fails}}).listing;
  }

  void finish_source(const std::string& top) {
    auto& [upload, listing] = sources_.back();
    // A link is dropped if another upload goes to its path. On a node that has the link's target, that upload would be
    // written through the link and over the original.
    std::set<std::string> destinations;
    for (const FileMapping& mapping : spec_.files) destinations.insert(normal_path(mapping.path));
    std::vector<std::string> replaced;
    for (const auto& [name, found] : listing.found()) {
      if (found.entry.kind == bundle::Kind::link &&
          destinations.contains(normal_path(bundle::rebase_path(name, top, upload.path))))
        replaced.push_back(name);
    }
    for (const std::string& name : replaced) listing.remove_link(name);
    bundle::find_differences(listing, differences_);
    files_ += listing.files();
  }

  Result<> list_repo(const Repo& repo) {
    const std::string name = "repo";
    Upload upload{.path = repo.path, .is_repo = true, .skip_if_exists = repo.skip_if_exists};
    if (repo.local_path && !repo.branch && !repo.hash) {
      FileListing& listing = begin_source(std::move(upload), here_);
      INSPAN_TRY(trees, bundle::add_work_tree(listing, {*repo.local_path, name}, differences_));
      for (bundle::WorkTree& tree : trees) work_trees_.emplace_back(&listing, std::move(tree));
    } else {
      if (repo.url && term::is_terminal(STDERR_FILENO))
        term::note("cloning " + printable(bundle::without_credentials(*repo.url)));
      INSPAN_TRY(folder, temp_folder_.new_path());
      FileListing& listing = begin_source(std::move(upload), folder);
      INSPAN_CHECK(bundle::clone(repo, spec_.single_branch, folder, differences_));
      INSPAN_CHECK(listing.add_tree(folder, name));
    }
    finish_source(name);
    return {};
  }

  Result<> list_files(const FileMapping& mapping) {
    const std::string& source = mapping.local_path;
    struct stat status{};
    if (::stat(source.c_str(), &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)) {
      return fail(ErrorKind::invalid, "files: {} is not a file or a folder", bundle::in_quotes(source));
    }
    FileListing& listing = begin_source({.path = mapping.path}, here_);
    listing.leave_out(FileFilter(source, gitignored_, differences_));
    std::string name(bundle::base_name(bundle::output_name(source)));
    if (name.empty()) name = "files";
    INSPAN_CHECK(listing.add_tree(source, name));
    finish_source(name);
    return {};
  }

  Result<> add_git(FileListing& listing, const bundle::WorkTree& tree) {
    INSPAN_TRY(folder, temp_folder_.new_path());
    // A dev environment gets the full snapshot, since people edit and commit there.
    const auto copies = spec_.dev ? bundle::UnchangedBlobs::all : bundle::UnchangedBlobs::within_budget;
    INSPAN_CHECK(bundle::make_git_snapshot(tree.folder, folder, copies, differences_));
    bundle::SizeTally trial = tally_;
    INSPAN_CHECK(FileListing(trial, FileListing::Unreadable::fails).add_tree(folder + "/.git", tree.name + "/.git"));
    return listing.add_tree(folder + "/.git", tree.name + "/.git");
  }

  const RunSpec& spec_;
  Gitignored gitignored_;
  std::int64_t files_ = 0;
  const std::string here_ = os::parent_of(os::absolute("."));
  bundle::SizeTally tally_;
  TempFolder temp_folder_;
  bundle::Differences differences_;
  std::deque<Source> sources_;
  std::vector<std::pair<FileListing*, bundle::WorkTree>> work_trees_;
};

// Turns a listing into a bundle, and sends the chunks that the server lacks.
class Uploader : public bundle::Sink {
 public:
  Uploader(Client& client, Bytes limit, Bytes total)
      : client_(client), tally_(bundle::SizeTally::of_uploads(limit)), total_(total) {}

  Result<std::string> send(FileListing& listing) {
    builder_.emplace(tally_, [this](bundle::Batch batch) { return send_missing(std::move(batch)); });
    INSPAN_CHECK(listing.stream_to(*this));
    INSPAN_TRY(hash, builder_->finish());
    progress_.clear();
    for (const std::string& notice : listing.notices()) term::note(notice);
    return hash;
  }

  Result<> add(const bundle::Entry& entry) override { return builder_->add(entry); }

  Result<> add_content(std::string_view chunk) override {
    progress_.show("uploading", read_, total_);
    read_ += {std::ssize(chunk)};
    return builder_->add_content(chunk);
  }

  Bytes sent() const { return sent_; }

 private:
  Result<> send_missing(bundle::Batch batch) {
    api::ChunkHashes all;
    for (const auto& [hash, content] : batch) all.hashes.push_back(hash);
    INSPAN_TRY(missing, client_.call(api::kMissingChunks, {}, all));
    bundle::Batch wanted;
    for (const std::string& hash : missing.hashes) wanted.insert(batch.extract(hash));
    if (client_.take_signal()) return fail(ErrorKind::failed, "the upload was interrupted, and nothing was submitted");
    if (wanted.empty()) return {};
    for (const auto& [hash, content] : wanted) sent_ += {std::ssize(content)};
    INSPAN_CHECK(client_.call(api::kPutChunks, {}, {bundle::encode(wanted)}));
    return {};
  }

  Client& client_;
  bundle::SizeTally tally_;
  std::optional<bundle::Builder> builder_;
  term::ProgressLine progress_;
  Bytes total_;
  Bytes read_;
  Bytes sent_;
};

}  // namespace

Result<> check_sources(const RunSpec& spec) {
  const auto check = [](std::string_view field, const std::string& path) -> Result<> {
    if (::access(path.c_str(), F_OK) == 0 || errno != ENOENT) return {};
    return fail(ErrorKind::invalid, "{}: {} does not exist", field, bundle::in_quotes(path));
  };
  for (const Repo& repo : spec.repos) {
    if (repo.local_path) INSPAN_CHECK(check("repos", *repo.local_path));
  }
  for (const FileMapping& mapping : spec.files) INSPAN_CHECK(check("files", mapping.local_path));
  return {};
}

Result<std::vector<Upload>> upload(Client& client, const RunSpec& spec, Gitignored gitignored) {
  std::vector<Upload> uploads;
  if (spec.files.empty() && spec.repos.empty()) return uploads;
  INSPAN_TRY(limits, client.call(api::kUploadLimits));

  UploadSources sources(spec, gitignored, limits.max_upload);
  INSPAN_CHECK(sources.list());
  for (const std::string& notice : sources.notices()) term::note(notice);

  Uploader uploader(client, limits.max_upload, sources.size());
  for (UploadSources::Source& source : sources.all()) {
    INSPAN_TRY(hash, uploader.send(source.listing));
    uploads.emplace_back(source.upload).bundle = std::move(hash);
  }
  term::note(fmt::format(
      "{} ({}) for the job; {}", counted(sources.files(), "file"), to_text(sources.size()),
      uploader.sent() == Bytes() ? "the server already had everything" : "sent " + to_text(uploader.sent())));
  return uploads;
}

}  // namespace inspan::client
