#include "server/store/price_intervals.h"

#include "base/json/codec_impl.h"

INSPAN_JSON(inspan::store::PriceInterval);

namespace inspan::store {
namespace {

constexpr Time kOpen = Time::max();

Result<> close_interval(Database& db, const std::string& subject, Time now) {
  return db.run("UPDATE spells SET ended = ? WHERE ended = ? AND subject = ?", {now, kOpen, subject});
}

Result<> update_interval(Database& db, const std::string& subject, const PriceInterval& interval, Time first_since,
                         Time now) {
  const std::string record = json::encode(interval);
  INSPAN_TRY(open, db.text("SELECT record FROM spells WHERE ended = ? AND subject = ?", {kOpen, subject}));
  if (open == record) return {};
  INSPAN_CHECK(close_interval(db, subject, now));
  return db.run("INSERT INTO spells VALUES ((SELECT coalesce(max(id), 0) + 1 FROM spells), ?, ?, ?, ?)",
                {subject, record, open ? now : first_since, kOpen});
}

}  // namespace

Result<> write_price_intervals(Database& db, const Changes& changes) {
  for (const std::string& name : changes.removed_nodes) INSPAN_CHECK(close_interval(db, "node " + name, changes.at));
  for (const Node& node : changes.nodes) {
    const Hardware& has = node.hardware;
    const PriceInterval interval{node.name,
                                 node.fleet,
                                 kWholeGpu * std::ssize(has.gpus),
                                 has.cpus,
                                 usable_memory(has, has.memory),
                                 has.lease ? Microdollars{} : has.price.value_or(Microdollars{})};
    INSPAN_CHECK(update_interval(db, "node " + node.name, interval, changes.at, changes.at));
  }
  for (const auto& [id, instance] : changes.instances) {
    if (!instance) INSPAN_CHECK(close_interval(db, "machine " + id, changes.at));
    if (!instance || !instance->made) continue;
    const PriceInterval interval{
        .node = instance->node, .fleet = instance->fleet, .price = instance->lease.offer.price};
    INSPAN_CHECK(update_interval(db, "machine " + id, interval, instance->requested_at, changes.at));
  }
  return {};
}

Result<std::vector<DatedPriceInterval>> price_intervals_after(Database& db, Time time, std::int64_t id) {
  return db.all(
      "SELECT id, record, began, ended FROM spells WHERE ended > ?1"
      " UNION ALL SELECT id, record, began, ended FROM spells WHERE id > ?2 AND +ended <= ?1",
      {time, id}, [](const Row& row) {
        return row.record<PriceInterval>(1).map([&](PriceInterval interval) {
          return DatedPriceInterval{row.number(0), std::move(interval), row.time(2), row.time(3)};
        });
      });
}

}  // namespace inspan::store
