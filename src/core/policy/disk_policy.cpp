#include "core/policy/disk_policy.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <utility>

#include "core/policy/disk_space.h"

namespace inspan::policy {
namespace {

using Kind = DiskHolding::Kind;

constexpr double kCapOfDisk = 0.5;
constexpr double kMaxKeptFolders = 100'000;
constexpr Bytes kMinLogCut = kMegabyte * 16;
constexpr Duration kMaxDropDuration = std::chrono::minutes(10);
constexpr std::size_t kMaxReadings = 2000;
constexpr Duration kCapGracePeriod = std::chrono::hours(1);

// Returns the free space below which a disk is full. The disk is in service again with twice as much.
DiskUse reserve_of(const NodeDisk& disk) {
  return {min_free_space(disk.total_bytes) / 2, std::min<std::int64_t>(disk.total_inodes.value_or(0) / 64, 1000)};
}

// Returns the free space below which a disk is low.
DiskUse headroom_of(const NodeDisk& disk) {
  return {std::min(disk.total_bytes / 16, kGigabyte * 4),
          std::min<std::int64_t>(disk.total_inodes.value_or(0) / 16, 20'000)};
}

DiskUse recovery_of(const NodeDisk& disk) {
  DiskUse twice = reserve_of(disk);
  return twice += reserve_of(disk);
}

// Returns the bytes or the inodes of `use`, whichever the disk is shorter of.
std::int64_t amount_on(const NodeDisk& disk, const DiskUse& use) {
  return lacks_inodes(disk) ? use.inodes : use.bytes.value;
}

bool covers(const DiskUse& free, const DiskUse& wanted) {
  return free.bytes >= wanted.bytes && free.inodes >= wanted.inodes;
}

double ratio(std::int64_t part, std::int64_t whole) {
  return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : 0;
}

// Orders holdings for eviction, the heaviest user's first. A user's weight falls as their holdings are taken.
class UserRanking {
 public:
  void weigh(const std::string& user, double weight) { users_[user].weight += weight; }

  // Makes a holding a candidate. A user's holdings must be offered in the order in which they are to go.
  void offer(const std::string& user, std::size_t position, double weight) {
    users_[user].offers.emplace_back(position, weight);
  }

  // Returns the position and the weight of the next holding of the heaviest user who has one left.
  std::optional<std::pair<std::size_t, double>> take() {
    User* heaviest = nullptr;
    for (auto& [name, user] : users_) {
      if (user.taken < user.offers.size() && (heaviest == nullptr || user.weight > heaviest->weight)) heaviest = &user;
    }
    if (heaviest == nullptr) return std::nullopt;
    heaviest->weight -= heaviest->offers[heaviest->taken].second;
    return heaviest->offers[heaviest->taken++];
  }

  double weight_of(const std::string& user) const { return users_.at(user).weight; }

  double max_weight_of_others(const std::string& user) const {
    double most = 0;
    for (const auto& [name, other] : users_) most = std::max(most, name == user ? 0 : other.weight);
    return most;
  }

 private:
  struct User {
    double weight = 0;
    std::vector<std::pair<std::size_t, double>> offers;
    std::size_t taken = 0;
  };

  std::map<std::string, User> users_;
};

template <class Key>
std::vector<std::size_t> positions_by(const std::vector<DiskHolding>& holdings, Key key) {
  std::vector<std::size_t> positions(holdings.size());
  std::iota(positions.begin(), positions.end(), 0);
  std::ranges::stable_sort(positions, {}, [&](std::size_t position) { return key(holdings[position]); });
  return positions;
}

}  // namespace

DiskLevel level_of(const NodeDisk& disk, bool was_full) {
  if (!covers(free_of(disk), was_full ? recovery_of(disk) : reserve_of(disk))) return DiskLevel::full;
  return covers(free_of(disk), headroom_of(disk)) ? DiskLevel::ample : DiskLevel::low;
}

bool has_run_out(const NodeDisk& disk) {
  const DiskUse reserve = reserve_of(disk);
  return !covers(free_of(disk), {reserve.bytes / 2, reserve.inodes / 2});
}

bool lacks_inodes(const NodeDisk& disk) {
  const DiskUse headroom = headroom_of(disk);
  return headroom.inodes > 0 &&
         ratio(free_of(disk).inodes, headroom.inodes) < ratio(disk.free_bytes.value, headroom.bytes.value);
}

void FreeSpaceHistory::add(Time at, const NodeDisk& disk) {
  if (!readings_.empty() && at == readings_.back().first) return;
  if (!readings_.empty() && at < readings_.back().first) readings_.clear();
  readings_.emplace_back(at, free_of(disk));
  while (at - readings_.front().first > kMaxDropDuration || readings_.size() > kMaxReadings) readings_.pop_front();
}

FreeSpaceDrop FreeSpaceHistory::latest_drop(const NodeDisk& disk) const {
  // An agent that has just started has seen no loss, and so counts all that jobs have lately written.
  FreeSpaceDrop largest{.since = readings_.empty() ? Time() : readings_.back().first - kMaxDropDuration};
  for (std::size_t position = readings_.size(); position-- > 0;) {
    const auto& [at, free] = readings_[position];
    const DiskUse lost = free - free_of(disk);
    if (amount_on(disk, lost) >= amount_on(disk, headroom_of(disk))) return {at, lost};
    if (amount_on(disk, lost) > amount_on(disk, largest.lost)) largest.lost = lost;
  }
  return largest;
}

std::vector<bool> fillers_among(const NodeDisk& disk, const std::vector<DiskHolding>& holdings, const DiskUse& lost) {
  const auto written = [&](const DiskHolding& holding) {
    return amount_on(disk, holding.kind == Kind::log ? holding.use : holding.recent);
  };
  std::map<std::string, std::int64_t> by_user;
  std::int64_t all = 0;
  std::int64_t most = 0;
  for (const DiskHolding& holding : holdings) {
    all += written(holding);
    most = std::max(most, by_user[holding.user] += written(holding));
  }
  // A user may fill the disk with many jobs at once. A user who has only saved a checkpoint meanwhile is not filling
  // it.
  const std::int64_t headroom = amount_on(disk, headroom_of(disk));
  std::vector<bool> fillers;
  fillers.reserve(holdings.size());
  for (const DiskHolding& holding : holdings) {
    const std::int64_t users = by_user[holding.user];
    fillers.push_back(all >= amount_on(disk, lost) / 2 && users >= std::max(headroom / 4, most / 2) &&
                      written(holding) >= std::max<std::int64_t>(users / 32, 1));
  }
  return fillers;
}

std::vector<bool> of_largest_user(const NodeDisk& disk, const std::vector<DiskHolding>& holdings) {
  std::map<std::string, Bytes> by_user;
  Bytes most;
  for (const DiskHolding& holding : holdings) most = std::max(most, by_user[holding.user] += holding.use.bytes);
  std::vector<bool> are_largest;
  are_largest.reserve(holdings.size());
  for (const DiskHolding& holding : holdings)
    are_largest.push_back(by_user[holding.user] == most || lacks_inodes(disk));
  return are_largest;
}

bool may_be_over_cap(const NodeDisk& disk, std::size_t folders) {
  const DiskUse free = free_of(disk);
  const std::int64_t inodes = disk.total_inodes.value_or(0);
  return ratio((disk.total_bytes - free.bytes).value, disk.total_bytes.value) + ratio(inodes - free.inodes, inodes) +
             kCapOfDisk * static_cast<double>(folders) / kMaxKeptFolders >
         kCapOfDisk;
}

std::vector<std::size_t> over_cap(const NodeDisk& disk, const std::vector<DiskHolding>& holdings) {
  // Each folder has a minimum weight, which bounds the number of folders.
  const auto weight_of = [&](const DiskHolding& holding) {
    return std::max({ratio(holding.use.bytes.value, disk.total_bytes.value),
                     ratio(holding.use.inodes, disk.total_inodes.value_or(0)), kCapOfDisk / kMaxKeptFolders});
  };
  const auto is_folder = [](const DiskHolding& holding) {
    return holding.kind == Kind::folder || holding.kind == Kind::environment;
  };
  double total = 0;
  for (const DiskHolding& holding : holdings) total += is_folder(holding) ? weight_of(holding) : 0;
  std::vector<std::size_t> chosen;
  if (total <= kCapOfDisk) return chosen;

  UserRanking ranking;
  for (const std::size_t position :
       positions_by(holdings, [](const DiskHolding& holding) { return std::pair(holding.kind, -holding.age); })) {
    const DiskHolding& holding = holdings[position];
    if (!is_folder(holding)) continue;
    ranking.weigh(holding.user, weight_of(holding));
    ranking.offer(holding.user, position, weight_of(holding));
  }
  while (total > kCapOfDisk) {
    const auto next = ranking.take();
    if (!next) break;
    total -= next->second;
    // The disk has room, so a user gets some time to fetch what a job has just made. Nobody else loses a folder in its
    // place meanwhile.
    if (holdings[next->first].age >= kCapGracePeriod) chosen.push_back(next->first);
  }
  return chosen;
}

std::vector<std::size_t> to_reclaim(const NodeDisk& disk, const std::vector<DiskHolding>& holdings,
                                    const DiskUse& lost) {
  const DiskLevel level = level_of(disk, true);
  std::vector<std::size_t> chosen;
  if (level == DiskLevel::ample) return chosen;
  const bool by_inodes = lacks_inodes(disk);
  const auto amount = [&disk](const DiskUse& use) { return amount_on(disk, use); };
  const std::int64_t headroom = amount(headroom_of(disk));
  std::int64_t free = amount(free_of(disk));

  const std::vector<bool> fillers = fillers_among(disk, holdings, lost);
  // A small amount of space is not worth a gap in a log.
  const auto may_go = [&](std::size_t position) {
    const DiskHolding& holding = holdings[position];
    if (holding.kind >= Kind::job) return holding.kind == Kind::job && fillers[position];
    if (holding.kind == Kind::log && by_inodes) return false;
    return amount(holding.use) >= (holding.kind == Kind::log ? std::min(headroom / 4, kMinLogCut.value) : 1);
  };
  UserRanking ranking;
  std::int64_t within_reach = free;
  for (const std::size_t position : positions_by(
           holdings, [&](const DiskHolding& holding) { return std::pair(holding.kind, -amount(holding.use)); })) {
    const DiskHolding& holding = holdings[position];
    const std::int64_t size = amount(holding.use);
    if (holding.kind == Kind::cache && size > 0) {
      chosen.push_back(position);
      free += size;
    } else if (holding.kind != Kind::cache) {
      ranking.weigh(holding.user, static_cast<double>(size));
      if (may_go(position)) ranking.offer(holding.user, position, static_cast<double>(size));
    }
    within_reach += may_go(position) ? size : 0;
  }
  // If something else has filled the disk, users' files are not deleted in vain.
  const std::int64_t target =
      within_reach >= headroom || level != DiskLevel::full ? headroom : amount(recovery_of(disk));
  if (within_reach < target) return chosen;
  while (free < target) {
    const auto next = ranking.take();
    if (!next) break;
    const DiskHolding& holding = holdings[next->first];
    // A live job is spared until the disk is full, since it may yet stop writing. Nobody else loses anything in its
    // place meanwhile.
    if (holding.kind >= Kind::log && level != DiskLevel::full) break;
    // Outputs cannot be recreated, so nobody loses them while another user holds more.
    const bool is_outputs = holding.kind == Kind::refused_outputs || holding.kind == Kind::outputs;
    if (is_outputs && ranking.max_weight_of_others(holding.user) > ranking.weight_of(holding.user) + next->second)
      continue;
    chosen.push_back(next->first);
    free += amount(holding.use);
  }
  return chosen;
}

}  // namespace inspan::policy
