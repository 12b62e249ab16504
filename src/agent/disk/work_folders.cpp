#include "agent/disk/work_folders.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <filesystem>
#include <utility>

#include "base/json/codec_impl.h"
#include "base/os/clock.h"
#include "base/os/digest.h"
#include "base/os/file.h"
#include "base/os/log.h"

INSPAN_JSON(inspan::agent::KeptFolder);

namespace inspan::agent {
namespace {

// The root for other accounts' jobs when the agent's data folder is out of their reach, as under /root.
constexpr const char* kSharedRoot = "/var/lib/inspan-work";

constexpr Duration kExpiryFileRetryInterval = std::chrono::seconds(10);
constexpr Duration kDeletionRetryInterval = std::chrono::hours(1);

std::string tag_of(const std::string& folder) {
  return os::sha256_hex(folder).substr(0, 16);
}

std::string name_in(const std::string& path) {
  return path.substr(path.rfind('/') + 1);
}

bool everyone_can_pass(std::string path) {
  for (struct stat status{}; path.size() > 1; path = os::parent_of(path)) {
    if (::stat(path.c_str(), &status) == 0 && (status.st_mode & S_IXOTH) == 0) return false;
  }
  return true;
}

std::string expiry_file_of(const std::string& expiry_folder, const KeptFolder& folder) {
  return fmt::format("{}/{:016}-{}", expiry_folder, folder.expires_at.time_since_epoch().count(), tag_of(folder.path));
}

Result<> save_expiry_file(const std::string& expiry_folder, const KeptFolder& folder) {
  INSPAN_CHECK(os::make_folder(expiry_folder));
  return os::replace_file(expiry_file_of(expiry_folder, folder), json::encode(folder), os::Durability::process_crash);
}

// Reads an older agent's expiry file, which holds only the path. The folder of a job that does not keep it is named
// CLUSTER-RUN-ATTEMPT.
KeptFolder from_legacy_expiry_file(const std::string& file_name, const std::string& path) {
  std::int64_t milliseconds = 0;
  std::from_chars(file_name.data(), file_name.data() + file_name.size(), milliseconds);
  KeptFolder folder{.path = path, .expires_at = Time(Duration(milliseconds))};
  folder.ended_at = folder.expires_at - std::chrono::days(7);
  const std::string name = name_in(path);
  const std::size_t start = std::min(name.find('-'), name.size() - 1) + 1;
  folder.may_be_resumed = name.find_first_not_of("0123456789-.", start) != std::string::npos;
  std::int64_t run = 0;
  if (!folder.may_be_resumed) std::from_chars(name.data() + start, name.data() + name.size(), run);
  folder.key.run = RunId(run);
  return folder;
}

// Returns whether a later attempt has the folder. A dev environment's next attempt can get it before the last attempt
// is forgotten.
bool is_reused(const KeptFolder& folder) {
  if (!folder.may_be_resumed || !folder.key.run.is_set()) return false;
  const Result<std::string> holder = os::read_file(folder.path + attempt::kLastAssignedFile);
  return holder && *holder != to_text(folder.key);
}

// Renames the folder to a name at which nothing will look for it again.
Result<KeptFolder> move_aside(KeptFolder folder) {
  const std::string from = std::exchange(folder.path, fmt::format("{}.{}", folder.path, os::random_hex(4)));
  if (std::rename(from.c_str(), folder.path.c_str()) != 0) return os::system_failure("move", from);
  folder.may_be_resumed = false;
  return folder;
}

struct Prepared {
  Result<attempt::Launch> launch;
  std::optional<KeptFolder> set_aside;
};

Result<> resume(attempt::Job& job, const api::PreviousWorkFolder& resumption, KeptFolder earlier,
                const std::string& expiry_folder, std::optional<KeptFolder>& set_aside) {
  const std::string tag = tag_of(job.work_folder);
  for (const std::string& name : os::list_folder(expiry_folder).value_or(std::vector<std::string>())) {
    if (name.ends_with(tag)) ::unlink(fmt::format("{}/{}", expiry_folder, name).c_str());
  }
  const bool is_here =
      resumption.last && os::read_file(job.work_folder + attempt::kLastStartedFile) == to_text(*resumption.last);
  if (!is_here && os::exists(job.work_folder)) {
    earlier.key = parse_attempt_key(os::read_file(job.work_folder + attempt::kLastAssignedFile).value_or(""))
                      .value_or(AttemptKey());
    INSPAN_TRY(aside, move_aside(std::move(earlier)));
    set_aside = aside;
  }
  if (!is_here) job.saved_folder = resumption.saved;
  if (!is_here && !resumption.caveat.empty()) job.notices.push_back(resumption.caveat);
  INSPAN_CHECK(os::make_folder(job.work_folder));
  return os::replace_file(job.work_folder + attempt::kLastAssignedFile, job.key);
}

}  // namespace

KeptFolder kept_folder_of(const attempt::Record& record, const AttemptKey& key) {
  const Time now = os::now();
  return {record.work_folder, now,        now + record.work_retention, key,
          record.project,     record.run, record.oversight.user,       record.keeps_folder};
}

std::string actual_folder(const KeptFolder& folder) {
  // The second is where a gang's job goes when another agent of this machine has the first.
  const std::string second = fmt::format("{}.{}", folder.path, folder.key.job);
  const std::string own = os::exists(second) ? second : folder.path;
  // See supervisor/steady_folder.h.
  std::error_code code;
  const std::string steady = std::filesystem::read_symlink(own, code);
  return code ? own : steady;
}

Result<> make_work_root(const std::string& root) {
  if (os::exists(root)) return {};
  INSPAN_CHECK(os::make_folder(root));
  return ::chmod(root.c_str(), 0711) == 0 ? Result<>() : os::system_failure("open up", root);
}

WorkFolders::WorkFolders(net::Loop& loop, const std::string& data_folder, std::string given_root)
    : expiry_folder_(data_folder + "/expiring"),
      root_(std::move(given_root)),
      others_root_(root_),
      timer_(loop),
      disk_(loop),
      deleter_(loop) {
  if (root_.empty()) {
    root_ = data_folder + "-work";
    others_root_ = ::geteuid() != 0 || everyone_can_pass(os::parent_of(root_)) ? root_ : kSharedRoot;
  }
  for (const std::string& name : os::list_folder(expiry_folder_).value_or(std::vector<std::string>())) {
    const std::string expiry_file = fmt::format("{}/{}", expiry_folder_, name);
    const std::string text = name.ends_with(".new") ? "" : os::read_file(expiry_file).value_or("");
    const Result<KeptFolder> folder =
        text.starts_with('/') ? from_legacy_expiry_file(name, text) : json::decode<KeptFolder>(text);
    if (folder && folder->path.starts_with('/')) {
      keep(*folder, true);
    } else {
      ::unlink(expiry_file.c_str());
    }
  }
}

const std::string& WorkFolders::root_for(const Account& account) const {
  return account.unix_user == "root" ? root_ : others_root_;
}

std::vector<std::string> WorkFolders::roots() const {
  return root_ == others_root_ ? std::vector{root_} : std::vector{root_, others_root_};
}

void WorkFolders::prepare(attempt::Launch launch, const api::PreviousWorkFolder& resumption,
                          std::function<void(Result<attempt::Launch>)> done) {
  const std::string path = launch.job->work_folder;
  kept_.erase(path);
  disk_.run(
      [ready = std::move(launch), resumption, expiry_folder = expiry_folder_]() mutable {
        attempt::Job& job = *ready.job;
        std::optional<KeptFolder> set_aside;
        Result<> outcome = make_work_root(os::parent_of(job.work_folder));
        if (outcome && job.keeps_folder)
          outcome = resume(job, resumption, kept_folder_of(ready.record, {}), expiry_folder, set_aside);
        return Prepared{outcome.map([&] { return std::move(ready); }), std::move(set_aside)};
      },
      [this, path, then = std::move(done)](Prepared prepared) {
        // The folder's last attempt may have been released meanwhile.
        kept_.erase(path);
        if (prepared.set_aside) {
          keep(*prepared.set_aside, true);
          write_expiry_file(*prepared.set_aside);
        }
        then(std::move(prepared.launch));
      });
}

void WorkFolders::release(const attempt::Record& record, const AttemptKey& key) {
  if (record.work_folder.empty()) return;
  disk_.run(
      [folder = kept_folder_of(record, key),
       expiry_folder = expiry_folder_]() mutable -> std::optional<std::pair<KeptFolder, bool>> {
        if (is_reused(folder)) return std::nullopt;
        folder.path = actual_folder(folder);
        if (::rmdir(folder.path.c_str()) == 0 || !os::exists(folder.path)) return std::nullopt;
        return std::pair(folder, save_expiry_file(expiry_folder, folder).has_value());
      },
      [this](const std::optional<std::pair<KeptFolder, bool>>& released) {
        if (released) keep(released->first, released->second);
      });
}

void WorkFolders::keep(const KeptFolder& folder, bool has_expiry_file) {
  const auto now = os::Steady::now();
  // The bound keeps the sum within the clock's range.
  const Duration left =
      std::clamp<Duration>(folder.expires_at - os::trusted_now(), Duration(), std::chrono::years(100));
  kept_.insert_or_assign(folder.path, Kept{folder, now + left, std::nullopt, has_expiry_file});
  schedule_sweep(now + (has_expiry_file ? left : std::min(left, kExpiryFileRetryInterval)));
}

// Writes the folder's expiry file. If a full disk refuses the file, it is written again later.
void WorkFolders::write_expiry_file(const KeptFolder& folder) {
  disk_.run([expiry_folder = expiry_folder_, folder] { return save_expiry_file(expiry_folder, folder).has_value(); },
            [this, path = folder.path](bool has_expiry_file) {
              const auto kept = kept_.find(path);
              if (has_expiry_file || kept == kept_.end()) return;
              kept->second.has_expiry_file = false;
              schedule_sweep(os::Steady::now() + kExpiryFileRetryInterval);
            });
}

void WorkFolders::remove(const KeptFolder& folder, std::function<void(bool)> done) {
  disk_.run(
      [own = folder, expiry_folder = expiry_folder_,
       is_kept = kept_.contains(folder.path)]() mutable -> std::optional<KeptFolder> {
        // An older agent's expiry file has no key, so `is_reused` cannot tell. But a reused folder is no longer in
        // `kept_`.
        if (is_reused(own) || (own.may_be_resumed && !own.key.run.is_set() && !is_kept)) return std::nullopt;
        const std::string expiry_file = expiry_file_of(expiry_folder, own);
        if (!os::exists(own.path)) {
          ::unlink(expiry_file.c_str());
          return std::nullopt;
        }
        if (!own.may_be_resumed) return own;
        // A start of the environment must neither reuse a half-deleted folder nor have its new folder deleted.
        ::unlink((own.path + attempt::kLastStartedFile).c_str());
        const Result<KeptFolder> aside = move_aside(own);
        if (!aside) return own;
        std::ignore = save_expiry_file(expiry_folder, *aside);
        ::unlink(expiry_file.c_str());
        return *aside;
      },
      [this, then = std::move(done)](const std::optional<KeptFolder>& to_delete) {
        if (to_delete) return delete_now(*to_delete, then);
        if (then) then(false);
      });
  if (const auto kept = kept_.find(folder.path); kept != kept_.end() && kept->second.folder.key == folder.key)
    kept_.erase(kept);
}

void WorkFolders::discard(const std::string& path) {
  disk_.run(
      [path, expiry_folder = expiry_folder_] {
        Result<KeptFolder> aside = move_aside({.path = path});
        if (aside) std::ignore = save_expiry_file(expiry_folder, *aside);
        return aside;
      },
      [this](const Result<KeptFolder>& aside) {
        if (aside) delete_now(*aside, nullptr);
      });
}

void WorkFolders::delete_now(const KeptFolder& folder, const std::function<void(bool)>& done) {
  deleter_.run(
      [path = folder.path, expiry_file = expiry_file_of(expiry_folder_, folder)] {
        const bool is_gone = delete_tree(path);
        if (is_gone) ::unlink(expiry_file.c_str());
        return is_gone;
      },
      [this, folder, done](bool is_gone) {
        if (!is_gone) {
          log::warn("{} could not be deleted, and is tried again later", folder.path);
          // The folder counts as empty meanwhile, since trying to delete it frees no space.
          const auto due = os::Steady::now() + kDeletionRetryInterval;
          kept_.insert_or_assign(folder.path, Kept{folder, due, TreeUsage()});
          schedule_sweep(due);
        }
        if (done) done(is_gone);
      });
}

void WorkFolders::purge(const std::string& cluster, RunId run, std::function<void(bool)> done) {
  const auto folders_of_run = [this, cluster, run] {
    std::vector<KeptFolder> folders;
    for (const auto& [path, kept] : kept_) {
      if (kept.folder.key.run == run && name_in(path).starts_with(cluster + "-")) folders.push_back(kept.folder);
    }
    return folders;
  };
  after_pending_work([this, folders_of_run, then = std::move(done)] {
    for (const KeptFolder& folder : folders_of_run()) remove(folder);
    after_pending_work([folders_of_run, then] { then(folders_of_run().empty()); });
  });
}

void WorkFolders::after_pending_work(net::Callback then) {
  disk_.post([] {}, [this, last = std::move(then)] { deleter_.post([] {}, last); });
}

void WorkFolders::set_size(const KeptFolder& folder, const TreeUsage& size) {
  const auto kept = kept_.find(folder.path);
  if (kept != kept_.end() && kept->second.folder.key == folder.key && !kept->second.size) kept->second.size = size;
}

void WorkFolders::schedule_sweep(os::Steady::time_point due) {
  if (due >= next_sweep_) return;
  next_sweep_ = due;
  timer_.set(std::chrono::ceil<Duration>(due - os::Steady::now()), [this] { sweep(); });
}

void WorkFolders::sweep() {
  const auto now = os::Steady::now();
  auto next = next_sweep_ = os::Steady::time_point::max();
  std::vector<KeptFolder> expired;
  for (auto& [path, kept] : kept_) {
    if (kept.due <= now) {
      expired.push_back(kept.folder);
      continue;
    }
    next = std::min(next, kept.due);
    if (!std::exchange(kept.has_expiry_file, true)) write_expiry_file(kept.folder);
  }
  for (const KeptFolder& folder : expired) remove(folder);
  schedule_sweep(next);
}

}  // namespace inspan::agent
