#include "server/store/price_intervals.h"

#include "base/json/codec_impl.h"

INSPAN_JSON(inspan::store::Spell);

namespace inspan::store {
namespace {

constexpr Time kOpen = Time::max();

Result<> end_spell(Database& db, const std::string& subject, Time now) {
  return db.run("UPDATE spells SET ended = ? WHERE ended = ? AND subject = ?", {now, kOpen, subject});
}

Result<> keep_spell(Database& db, const std::string& subject, const Spell& spell, Time first_since, Time now) {
  const std::string record = json::encode(spell);
  INSPAN_TRY(open, db.text("SELECT record FROM spells WHERE ended = ? AND subject = ?", {kOpen, subject}));
  if (open == record) return {};
  INSPAN_CHECK(end_spell(db, subject, now));
  return db.run("INSERT INTO spells VALUES ((SELECT coalesce(max(id), 0) + 1 FROM spells), ?, ?, ?, ?)",
                {subject, record, open ? now : first_since, kOpen});
}

}  // namespace

Result<> write_spells(Database& db, const Changes& changes) {
  for (const std::string& name : changes.removed_nodes) INSPAN_CHECK(end_spell(db, "node " + name, changes.at));
  for (const Node& node : changes.nodes) {
    const Hardware& has = node.hardware;
    const Spell spell{node.name,
                      node.fleet,
                      kWholeGpu * std::ssize(has.gpus),
                      has.cpus,
                      usable_memory(has, has.memory),
                      has.lease ? Microdollars{} : has.price.value_or(Microdollars{})};
    INSPAN_CHECK(keep_spell(db, "node " + node.name, spell, changes.at, changes.at));
  }
  for (const auto& [id, rental] : changes.rentals) {
    if (!rental) INSPAN_CHECK(end_spell(db, "machine " + id, changes.at));
    if (!rental || !rental->made) continue;
    const Spell spell{.node = rental->node, .fleet = rental->fleet, .price = rental->lease.offer.price};
    INSPAN_CHECK(keep_spell(db, "machine " + id, spell, rental->requested_at, changes.at));
  }
  return {};
}

Result<std::vector<DatedSpell>> spells_after(Database& db, Time time, std::int64_t id) {
  return db.all(
      "SELECT id, record, began, ended FROM spells WHERE ended > ?1"
      " UNION ALL SELECT id, record, began, ended FROM spells WHERE id > ?2 AND +ended <= ?1",
      {time, id}, [](const Row& row) {
        return row.record<Spell>(1).map(
            [&](Spell spell) { return DatedSpell{row.number(0), std::move(spell), row.time(2), row.time(3)}; });
      });
}

}  // namespace inspan::store
