// inspan-bench-ledger FOLDER JOBS: fills a server's ledger with so many jobs in the last 30 days, on 1,000 nodes.
#include <cstdio>
#include <random>

#include "base/os/system.h"
#include "server/accounting/entries.h"
#include "server/store/store.h"

namespace inspan::accounting {
namespace {

constexpr int kNodes = 1000;
constexpr int kHours = 30 * 24;

// Of 1 to 8 GPUs, for 20 minutes on average.
void add_job(RunId run, Time began, std::mt19937_64& random, std::vector<JobEntry>& entries) {
  const Time ended = began + std::chrono::seconds(1 + random() % 2400);
  const auto user = random() % 200;
  const auto node = random() % kNodes;
  const int gpus = 1 << (random() % 4);
  const double busy = static_cast<double>(random() % 100) / 100;
  for (Time hour = start_of(began, kHour); hour < ended; hour += kHour) {
    JobEntry& entry = entries.emplace_back(
        JobEntry{hour,
                 {run, 0, 1},
                 {fmt::format("project-{}", user % 20), fmt::format("user-{}", user), fmt::format("node-{}", node),
                  fmt::format("fleet-{}", node % 5), fmt::format("run-{}", run)},
                 {std::max(began, hour), std::min(ended, hour + kHour)}});
    const double hours = in_hours(entry.time_range.last - entry.time_range.first);
    const double granted = gpus * hours;
    entry.tally = {.job_hours = hours, .cost = 2 * granted, .unused_cost = 2 * granted * (1 - busy)};
    entry.tally.of.fill({granted, granted, granted * busy, granted, granted * (1 - busy)});
    for (int gpu = 0; gpu < gpus; ++gpu)
      entry.gpus.push_back({static_cast<double>(gpu), hours, hours, hours * (1 - busy)});
  }
}

Result<> add_nodes(store::Database& db, Time hour) {
  for (int node = 0; node < kNodes; ++node)
    INSPAN_CHECK(add_node(db, {hour, fmt::format("node-{}", node), {hour, hour + kHour}, {{{{8}, {64}, {512}}}, 16}}));
  return {};
}

Result<> fill(const std::string& folder, std::int64_t jobs) {
  INSPAN_TRY(db, store::Store(folder).open(format(), store::OpenMode::write_unflushed));
  std::mt19937_64 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp,bugprone-random-generator-seed)
  const Time now = os::now();
  std::int64_t run = 0;
  for (int step = 0; step < kHours; ++step) {
    const Time hour = start_of(now, kHour) - kHour * (kHours - step);
    std::vector<JobEntry> entries;
    while (run < jobs * (step + 1) / kHours)
      add_job(RunId(++run), hour + std::chrono::seconds(random() % 3600), random, entries);
    INSPAN_CHECK(db.transaction([&] { return add_nodes(db, hour).and_then([&] { return add_jobs(db, entries); }); }));
  }
  for (bool more = true; more;)
    INSPAN_CHECK(db.transaction([&] { return compact_ledger(db, now).map([&](bool left) { more = left; }); }));
  return {};
}

}  // namespace
}  // namespace inspan::accounting

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const inspan::Result<> filled = inspan::accounting::fill(argv[1], std::stoll(argv[2]));
  if (!filled) std::fprintf(stderr, "%s\n", filled.error().message.c_str());
  return filled ? 0 : 1;
}
