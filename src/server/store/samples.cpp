#include "server/store/samples.h"

#include <algorithm>
#include <array>

#include "server/store/chunk.h"

namespace inspan::store {
namespace {

using namespace std::chrono_literals;

// A resolution, and the age from which samples are kept at it.
struct Tier {
  Duration step;
  Duration from_age;
};
constexpr std::array<Tier, 4> kTiers{{{1s, 0s}, {10s, 1h}, {1min, 6h}, {10min, 72h}}};
constexpr std::int64_t kCoarsest = kTiers.size() - 1;
constexpr int kSamplesInChunk = 60;
constexpr int kAttemptsPerBatch = 100;

Result<> insert_chunk(Database& db, const AttemptKey& key, std::int64_t tier, const std::vector<Sample>& samples) {
  if (samples.empty()) return {};
  return db.run("INSERT INTO chunks VALUES (?, ?, ?, ?, ?, ?)",
                {key.run, key.job, key.number, samples.back().time, tier, pack(samples)});
}

Result<std::vector<Sample>> query_samples(Database& db, const char* sql, Database::Values values) {
  std::vector<Sample> samples;
  INSPAN_CHECK(db.each(sql, values, [&](const Row& row) {
    // A damaged chunk is only a gap. It must not hide the other chunks or stop their downsampling.
    for (Sample& sample : unpack(row.text(0)).value_or(std::vector<Sample>())) samples.push_back(std::move(sample));
    return Result<>();
  }));
  return samples;
}

// Downsamples the chunks that end before `cutoff` into the next tier, for a batch of attempts. Returns whether there
// were any.
Result<bool> move_to_next_tier(Database& db, std::int64_t tier, Time cutoff) {
  INSPAN_TRY(
      keys,
      db.all(
          "SELECT DISTINCT run, job, number FROM (SELECT run, job, number FROM chunks WHERE tier = ? AND last_time < ?"
          " ORDER BY last_time LIMIT ?) AS oldest",
          {tier, cutoff, kAttemptsPerBatch}, key_in));
  for (const AttemptKey& key : keys) {
    INSPAN_TRY(samples, query_samples(db,
                                      "DELETE FROM chunks WHERE run = ? AND job = ? AND number = ? AND last_time < ?"
                                      " AND +tier = ? RETURNING samples",
                                      {key.run, key.job, key.number, cutoff, tier}));
    std::ranges::sort(samples, {}, &Sample::time);
    INSPAN_CHECK(insert_chunk(db, key, tier + 1, resample(samples, kTiers.at(tier + 1).step)));
  }
  return !keys.empty();
}

Result<bool> delete_oldest(Database& db, Time cutoff) {
  INSPAN_TRY(deleted, db.number("DELETE FROM chunks WHERE (run, job, number, last_time) IN (SELECT run, job, number, "
                                "last_time FROM chunks WHERE tier = ?"
                                " AND last_time < ? ORDER BY last_time LIMIT 100) RETURNING run",
                                {kCoarsest, cutoff}));
  return deleted.has_value();
}

Result<bool> compact_by_age(Database& db, Duration retention, Time now) {
  for (std::int64_t tier = 0; tier < kCoarsest; ++tier) {
    // Aligning the cutoff to whole chunks keeps a long job from leaving a small chunk behind at every pass.
    const Tier& next = kTiers.at(tier + 1);
    const Time due = now - next.from_age;
    const Time cutoff = due - due.time_since_epoch() % (next.step * kSamplesInChunk);
    INSPAN_TRY(moved, move_to_next_tier(db, tier, std::max(cutoff, now - retention)));
    if (moved) return true;
  }
  return delete_oldest(db, now - retention);
}

Result<bool> compact_by_size(Database& db, Bytes max_size, Time now) {
  INSPAN_TRY(size, db.connection().size_of("chunks", max_size));
  if (size <= max_size) return false;
  // The last minute stays at full resolution, for whoever is watching.
  const Time recent = now - 1min;
  for (std::int64_t tier = 0; tier < kCoarsest; ++tier) {
    INSPAN_TRY(moved, move_to_next_tier(db, tier, recent));
    if (moved) return true;
  }
  return delete_oldest(db, recent);
}

}  // namespace

Result<> add_samples(Database& db, const AttemptKey& key, std::vector<Sample> samples) {
  INSPAN_TRY(last, db.number("SELECT max(last_time) FROM chunks WHERE run = ? AND job = ? AND number = ?",
                             {key.run, key.job, key.number}));
  std::erase_if(samples, [&](const Sample& sample) { return last && sample.time <= Time(Duration(*last)); });
  std::ranges::sort(samples, {}, &Sample::time);
  return insert_chunk(db, key, 0, samples);
}

Result<std::vector<Sample>> read_samples(Database& db, const AttemptKey& key, Time after) {
  INSPAN_TRY(samples,
             query_samples(db,
                           "SELECT samples FROM chunks WHERE run = ? AND job = ? AND number = ? AND last_time > ?"
                           " ORDER BY last_time",
                           {key.run, key.job, key.number, after}));
  std::erase_if(samples, [after](const Sample& sample) { return sample.time <= after; });
  return std::move(samples);
}

Result<std::optional<Sample>> latest_sample(Database& db, const AttemptKey& key) {
  INSPAN_TRY(
      samples,
      query_samples(
          db, "SELECT samples FROM chunks WHERE run = ? AND job = ? AND number = ? ORDER BY last_time DESC LIMIT 1",
          {key.run, key.job, key.number}));
  if (samples.empty()) return std::nullopt;
  return samples.back();
}

Result<bool> compact_samples(Database& db, const SampleRetention& policy, Time now) {
  bool more = false;
  INSPAN_CHECK(db.transaction([&]() -> Result<> {
    INSPAN_TRY(aged, compact_by_age(db, policy.retention, now));
    INSPAN_TRY(shrunk, aged ? Result<bool>(false) : compact_by_size(db, policy.max_size, now));
    more = aged || shrunk;
    return {};
  }));
  return more;
}

}  // namespace inspan::store
