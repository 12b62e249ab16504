#include "server/http/views/abridged_runs.h"

#include <iterator>

#include "core/control/runs/footprint.h"

namespace inspan::server {
namespace {

constexpr Bytes kLarge = kKilobyte * 64;
constexpr Bytes kMaxAbridgedBytes = kMegabyte * 32;
constexpr std::size_t kEntriesKept = 16;

template <class Item>
void keep_first(std::vector<Item>& items, std::size_t count) {
  if (items.size() > count)
    items = std::vector<Item>(items.begin(), items.begin() + static_cast<std::ptrdiff_t>(count));
}

// Truncates a command. If the whole was longer than what a list shows, then what is left is still longer, so the list
// can tell.
void shorten(std::vector<std::string>& words) {
  std::size_t count = 0;
  for (std::size_t length = 0; count < words.size() && length <= kMaxShownCommandLength + 1; ++count) {
    words[count] = words[count].substr(0, kMaxShownCommandLength + 1);
    words[count].shrink_to_fit();
    length += words[count].size() + 1;
  }
  keep_first(words, count);
}

Submission abridged(Submission submission) {
  RunSpec& spec = submission.spec;
  if (spec.env.size() > kVariablesListed) spec.env.erase(std::next(spec.env.begin(), kVariablesListed), spec.env.end());
  shorten(spec.commands);
  shorten(spec.argv);
  for (Group& group : spec.groups) shorten(group.commands);
  keep_first(spec.files, kEntriesKept);
  keep_first(spec.repos, kEntriesKept);
  keep_first(spec.outputs, kEntriesKept);
  keep_first(spec.after, kEntriesKept);
  keep_first(submission.origin.uploads, kEntriesKept);
  spec.entrypoint.reset();
  if (spec.service) {
    spec.service->probes.reset();
    for (ReplicaGroup& group : spec.service->groups) keep_first(group.commands, 0);
  }
  std::string().swap(submission.sealed);
  return submission;
}

}  // namespace

bool is_large(const Submission& submission) {
  return control::footprint_of(submission) - Bytes{std::ssize(submission.sealed)} > kLarge;
}

void AbridgedRuns::put(const Submission& submission) {
  Abridged entry{
      .submission = is_large(submission) ? std::make_shared<const Submission>(abridged(submission)) : nullptr,
      .env_count = static_cast<int>(submission.spec.env.size())};
  if (entry.submission) entry.size = control::footprint_of(*entry.submission);
  const std::scoped_lock lock(mutex_);
  if (const auto earlier = entries_.extract(submission.id)) size_ -= earlier.mapped().size;
  if (!entry.submission) return;
  size_ += entry.size;
  entries_.emplace(submission.id, std::move(entry));
  // The oldest runs are evicted first, since lists begin with the newest.
  while (size_ > kMaxAbridgedBytes) size_ -= entries_.extract(entries_.begin()).mapped().size;
}

std::optional<AbridgedRuns::Abridged> AbridgedRuns::find(RunId run) const {
  const std::scoped_lock lock(mutex_);
  const auto found = entries_.find(run);
  return found == entries_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace inspan::server
