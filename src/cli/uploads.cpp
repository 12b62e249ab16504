#include "cli/uploads.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <deque>

#include "api/files.h"
#include "bundle/bundle.h"
#include "bundle/git.h"
#include "cli/progress_line.h"
#include "model/text.h"

namespace inspan::cli {
namespace {

using bundle::Listing;

// For clones. It is made when first needed.
class Scratch {
 public:
  Scratch() = default;
  ~Scratch() {
    if (!path_.empty()) std::ignore = os::remove_tree(path_);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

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

Result<> list_repo(Listing& listing, const Repo& repo, bool single_branch, Scratch& scratch) {
  const std::string name = "repo";
  if (repo.local_path && !repo.branch && !repo.hash) return bundle::add_work_tree(listing, *repo.local_path, name);
  if (repo.url && is_terminal(STDERR_FILENO)) note("cloning " + printable(bundle::without_credentials(*repo.url)));
  INSPAN_TRY(folder, scratch.new_path());
  INSPAN_CHECK(bundle::clone(repo, single_branch, folder));
  return listing.add_tree(folder, name);
}

Result<> list_files(Listing& listing, const FileMapping& mapping) {
  const std::string& source = mapping.local_path;
  const std::string shown = bundle::in_quotes(source);
  struct stat status{};
  if (::stat(source.c_str(), &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)) {
    return fail(ErrorKind::invalid, "files: {} is not a file or a folder", shown);
  }
  for (const char* rules : {".dstackignore", ".inspanignore"}) {
    if (os::exists(bundle::path_in(source, rules)))
      note(fmt::format("`files` does not read {}, so all of {} is sent", rules, shown));
  }
  const std::string name(bundle::last_name(bundle::output_name(source)));
  return listing.add_tree(source, name.empty() ? "files" : name);
}

class Sender : public bundle::Sink {
 public:
  Sender(Client& client, Bytes limit, Bytes total)
      : client_(client), tally_(bundle::Tally::of_uploads(limit)), total_(total) {}

  Result<std::string> send(Listing& listing) {
    builder_.emplace(tally_, [this](bundle::Batch batch) { return send_missing(std::move(batch)); });
    INSPAN_CHECK(listing.pour(*this));
    INSPAN_TRY(hash, builder_->finish());
    progress_.clear();
    for (const std::string& notice : listing.notices()) note(notice);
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
    api::Chunks all;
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
  bundle::Tally tally_;
  std::optional<bundle::Builder> builder_;
  ProgressLine progress_;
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

Result<std::vector<Upload>> upload(Client& client, const RunSpec& spec) {
  std::vector<Upload> uploads;
  if (spec.files.empty() && spec.repos.empty()) return uploads;
  INSPAN_TRY(limits, client.call(api::kUploadLimits));

  bundle::Tally tally = bundle::Tally::of_uploads(limits.max_upload);
  Scratch scratch;
  std::deque<Listing> listings;
  for (const Repo& repo : spec.repos) {
    INSPAN_CHECK(
        list_repo(listings.emplace_back(tally, Listing::Unreadable::fails), repo, spec.single_branch, scratch));
    uploads.push_back({.path = repo.path, .is_repo = true, .skip_if_exists = repo.skip_if_exists});
  }
  for (const FileMapping& mapping : spec.files) {
    INSPAN_CHECK(list_files(listings.emplace_back(tally, Listing::Unreadable::fails), mapping));
    uploads.push_back({.path = mapping.path});
  }

  Sender sender(client, limits.max_upload, tally.size());
  std::int64_t files = 0;
  for (std::size_t index = 0; index < uploads.size(); ++index) {
    INSPAN_TRY(hash, sender.send(listings[index]));
    uploads[index].bundle = std::move(hash);
    files += listings[index].files();
  }
  note(fmt::format("{} ({}) for the job; {}", counted(files, "file"), to_text(tally.size()),
                   sender.sent() == Bytes() ? "the server had it all" : "sent " + to_text(sender.sent())));
  return uploads;
}

}  // namespace inspan::cli
