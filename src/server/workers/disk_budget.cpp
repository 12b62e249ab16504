#include "server/workers/disk_budget.h"

#include <algorithm>

#include "base/os/disk_size.h"

namespace inspan::server {
namespace {

// This size is assumed for a disk whose size is not known, such as PostgreSQL's.
constexpr Bytes kAssumedSize = kGigabyte * 200;

void add_sizes(SizeByUser& sizes, const SizeByUser& more, int factor = 1) {
  for (const auto& [user, size] : more) sizes[user] += size * factor;
}

}  // namespace

Bytes sum_of(const SizeByUser& sizes) {
  Bytes sum;
  for (const auto& [user, size] : sizes) sum += size;
  return sum;
}

bool LogBudget::is_open(const AttemptKey& key) const {
  const std::scoped_lock lock(mutex_);
  return open_.contains(key);
}

void LogBudget::set_open(const AttemptKey& key, const std::string& user, Bytes size) {
  const std::scoped_lock lock(mutex_);
  OpenLog& log = open_.try_emplace(key, OpenLog{user}).first->second;
  open_sizes_[log.user] += size + kOverhead - log.size;
  log.size = size + kOverhead;
}

void LogBudget::grow(const AttemptKey& key, Bytes more) {
  const std::scoped_lock lock(mutex_);
  const auto log = open_.find(key);
  if (log == open_.end()) return;
  log->second.size += more;
  open_sizes_[log->second.user] += more;
}

std::vector<AttemptKey> LogBudget::open_logs() const {
  const std::scoped_lock lock(mutex_);
  std::vector<AttemptKey> keys;
  keys.reserve(open_.size());
  for (const auto& [key, log] : open_) keys.push_back(key);
  return keys;
}

std::optional<AttemptKey> LogBudget::largest_open_log(const std::string& user) const {
  const std::scoped_lock lock(mutex_);
  std::optional<AttemptKey> largest;
  Bytes most = kOverhead;
  for (const auto& [key, log] : open_) {
    if (log.user == user && log.size > most) std::tie(largest, most) = std::pair(key, log.size);
  }
  return largest;
}

void LogBudget::set_ended(SizeByUser sizes, const std::vector<AttemptKey>& closed) {
  const std::scoped_lock lock(mutex_);
  ended_sizes_ = std::move(sizes);
  for (const AttemptKey& key : closed) {
    if (const auto log = open_.extract(key)) open_sizes_[log.mapped().user] -= log.mapped().size;
  }
}

void LogBudget::on_all_counted() {
  const std::scoped_lock lock(mutex_);
  is_counted_ = true;
}

std::optional<LogOverage> LogBudget::overage(const StorageLimits& limits) const {
  const std::scoped_lock lock(mutex_);
  const Bytes total = sum_of(ended_sizes_) + sum_of(open_sizes_);
  // Room is made a little before it is needed, so that logs seldom wait.
  const Bytes past_mark = total - (limits.max_size - limits.max_size / 16);
  const Bytes shortfall = limits.reserve * 2 - limits.free;
  if (!is_counted_ || total == Bytes() || std::max(past_mark, shortfall) <= Bytes()) return std::nullopt;

  SizeByUser sizes = ended_sizes_;
  add_sizes(sizes, open_sizes_);
  const auto largest = sizes.extract(std::ranges::max_element(sizes, {}, &SizeByUser::value_type::second));
  const std::string& user = largest.key();
  Bytes lead = largest.mapped();
  for (const auto& [other, size] : sizes) lead = std::min(lead, largest.mapped() - size + Bytes{1});
  if (past_mark > Bytes()) {
    return LogOverage{user, std::min(past_mark, lead),
                      fmt::format("all logs together may take {} (logs.max_size), and {} had the most",
                                  to_text(limits.max_size), user),
                      total > limits.max_size};
  }
  if (largest.mapped() <= limits.exempt) return std::nullopt;
  return LogOverage{user, std::min({shortfall, lead, largest.mapped() - limits.exempt}),
                    fmt::format("the server's disk was nearly full, and {} had the most logs", user)};
}

Result<> check_user_quota(const SizeByUser& sizes, const std::string& user, Bytes wanted, const StorageLimits& limits) {
  constexpr int kThresholdFactor = 8;
  const Bytes held = sizes.contains(user) ? sizes.at(user) : Bytes();
  const Bytes under_cap = limits.max_size - sum_of(sizes) - wanted;
  const Bytes on_disk = limits.free - limits.reserve - wanted;
  // A store may be past its cap already, as after the cap was lowered. Those who hold little are not to blame for that.
  const bool is_small = held + wanted <= limits.max_size / 100;
  if (on_disk >= Bytes() && (is_small || held + wanted <= std::min(under_cap, on_disk) * kThresholdFactor)) return {};
  const std::string cause = on_disk < std::max(under_cap, Bytes())
                                ? "the server's disk is full"
                                : fmt::format("the server keeps at most {} of uploads and outputs (files.max_size)",
                                              to_text(limits.max_size));
  return fail(ErrorKind::no_space,
              "{}, and has no room for another {} from {}, who has {} there; `inspan purge RUN` deletes a finished "
              "run's files",
              cause, to_text(wanted), user, to_text(held));
}

SizeByUser FileBudget::sizes() const {
  const std::scoped_lock lock(mutex_);
  return sizes_;
}

void FileBudget::charge(const std::string& store_name, const std::string& user, const bundle::Batch& batch) {
  constexpr std::size_t kMaxCharges = 4096;
  const Bytes size = bundle::size_of(batch);
  const auto largest = std::ranges::max_element(batch, {}, [](const auto& chunk) { return chunk.second.size(); });
  const std::scoped_lock lock(mutex_);
  std::vector<Charge>& charges = stores_[store_name].charges[user];
  if (charges.size() < kMaxCharges) charges.emplace_back();
  charges.back() = {sweeps_, bundle::digest_of(largest->first), charges.back().size + size};
  sizes_[user] += size;
}

std::int64_t FileBudget::begin_sweep() {
  const std::scoped_lock lock(mutex_);
  return ++sweeps_;
}

void FileBudget::end_sweep(const std::string& store_name, std::int64_t number, SizeByUser kept,
                           const bundle::Digests& loose) {
  const std::scoped_lock lock(mutex_);
  StoreUsage& own = stores_[store_name];
  add_sizes(sizes_, own.kept, -1);
  own.kept = std::move(kept);
  add_sizes(sizes_, own.kept);
  for (auto& [user, charges] : own.charges) {
    Bytes& size = sizes_[user];
    std::erase_if(charges, [&](const Charge& charge) {
      const bool is_settled = charge.sweep < number && !loose.contains(charge.digest);
      if (is_settled) size -= charge.size;
      return is_settled;
    });
  }
}

StorageLimits DiskBudget::limits(const std::string& folder, const std::optional<Bytes>& max_size,
                                 int parts_of_disk) const {
  os::DiskSize disk{kAssumedSize, kTerabyte * 1000};
  if (!store_.is_shared()) {
    // Some file systems give no size.
    if (const auto found = os::disk_size(store_.folder() + folder); found && found->total > Bytes()) disk = *found;
  }
  const Bytes reserve = settings_.disk_reserve.value_or(std::clamp(disk.total / 8, kMegabyte * 2, kMegabyte * 256));
  return {max_size.value_or(disk.total / parts_of_disk), disk.free, reserve, std::max(reserve, disk.total / 100)};
}

StorageLimits DiskBudget::for_logs() const {
  return limits("/logs", settings_.logs_max_size, 4);
}

StorageLimits DiskBudget::for_files() const {
  return limits("/files", settings_.files_max_size, 2);
}

Bytes DiskBudget::for_history() const {
  return limits("", settings_.history_max_size, 10).max_size;
}

void DiskBudget::fit_settings(config::ServerSettings& settings) const {
  settings.log_quota = std::min(settings.log_quota, for_logs().max_size);
  if (settings.metrics_max_size == config::ServerSettings().metrics_max_size)
    settings.metrics_max_size = std::min(settings.metrics_max_size, limits("", std::nullopt, 10).max_size);
}

bundle::QuotaHooks DiskBudget::meter_for(const std::string& store_name, const std::string& user) {
  return {[this, user](Bytes wanted) { return check_user_quota(files.sizes(), user, wanted, for_files()); },
          [this, store_name, user](const bundle::Batch& batch) { files.charge(store_name, user, batch); }};
}

}  // namespace inspan::server
