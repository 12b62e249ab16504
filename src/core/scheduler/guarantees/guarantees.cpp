// Keeps the cells in step with the projects' policies and with the nodes.
#include <algorithm>
#include <utility>

#include "core/scheduler/guarantees/shortfall.h"
#include "core/scheduler/scheduler.h"

namespace inspan::scheduler {

Allotment Scheduler::allotment() const {
  Allotment cells;
  cells.reserve(cells_.all.size());
  for (const auto& [id, cell] : cells_.all) {
    bool in_use = false;
    for (int member = 0; member < std::ssize(cell.members); ++member)
      in_use |= !cells_.own_node({id, member}).tenants.empty();
    cells.push_back({teams_.team(cell.team).terms.name, cell.record, in_use});
  }
  return cells;
}

// Makes the member's jobs opportunistic, and unbinds it.
void Scheduler::vacate(MemberId id, Time now) {
  while (!cells_.own_node(id).tenants.empty()) {
    const Tenant& tenant = cells_.own_node(id).tenants.back();
    unseat(stays_.at(tenant.run), tenant.job, now);
  }
  if (cells_.member(id).host) cells_.unbind(cluster_, id);
  const int shelf = cells_.all.at(id.cell).shelf;
  cells_.ailing.insert(shelf);
}

void Scheduler::install(const Allotment& cells, Time now) {
  std::map<std::int64_t, const Allotted*> wanted;
  for (const Allotted& cell : cells) wanted[cell.record.id] = &cell;
  std::set<int> changed;
  std::vector<std::int64_t> unwanted;
  for (const auto& [id, cell] : cells_.all) {
    const bool has_found_kind = cell.shelf < 0 && books().find_shelf(cell.record.kind);
    if (!wanted.contains(id) || wanted.at(id)->record != cell.record || has_found_kind) unwanted.push_back(id);
  }
  for (const std::int64_t id : unwanted) {
    changed.insert(cells_.all.at(id).team);
    for (int member = 0; member < std::ssize(cells_.all.at(id).members); ++member) vacate({id, member}, now);
    cells_.remove(cluster_, id);
  }
  std::vector<std::int64_t> added;
  for (const auto& [id, cell] : wanted) {
    if (cells_.all.contains(id)) continue;
    const int team = *changed.insert(teams_.team_for(cell->project)).first;
    cells_.add(cluster_, team, cell->record);
    added.push_back(id);
  }
  if (changed.empty()) return;
  adopt_running(added, now);
  cells_.wake_troubled(std::nullopt);

  for (const int team : changed) cells_.estates.at(team).pool.reconsider();
  for (auto& [run, stay] : stays_) {
    if (stay.phase == Phase::waiting && changed.contains(teams_.owner(stay.owner).team)) queue_for_cells(stay);
  }
  cluster_.reconsider();
  changed_teams_.merge(changed);
}

Result<> Scheduler::check_projects(std::span<const ProjectTerms> projects) const {
  return allot(books(), allotment(), projects).map([](const Allotment& /*unused*/) {});
}

Result<> Scheduler::set_projects(std::span<const ProjectTerms> projects, Time now) {
  INSPAN_TRY(cells, allot(books(), allotment(), projects));
  for (const ProjectTerms& terms : projects) teams_.set_terms(terms);
  install(cells, now);
  for (const ProjectTerms& terms : projects) {
    const int team = *changed_teams_.insert(teams_.team_for(terms.name)).first;
    if (const auto estate = cells_.estates.find(team); estate != cells_.estates.end()) estate->second.pool.reconsider();
  }
  cluster_.reconsider();
  return {};
}

void Scheduler::restore_project(const ProjectRecord& record) {
  teams_.set_terms(record.terms);
  for (const CellRecord& cell : record.cells) cells_.add(cluster_, teams_.team_for(record.terms.name), cell);
}

std::vector<ProjectRecord> Scheduler::take_projects() {
  std::vector<ProjectRecord> records;
  for (const int team : std::exchange(changed_teams_, {})) {
    ProjectRecord& record = records.emplace_back(ProjectRecord{teams_.team(team).terms});
    for (const auto& [id, cell] : cells_.all) {
      if (cell.team == team) record.cells.push_back(cell.record);
    }
  }
  return records;
}

// Binds the member as a stored placement says. Returns false if that binding is no longer possible.
bool Scheduler::restore_seat(const Stay& stay, const Node& host, const Placement& placement) {
  const Seat& seat = *placement.seat;
  const auto cell = cells_.all.find(seat.cell);
  if (cell == cells_.all.end() || cell->second.shelf != host.shelf ||
      cell->second.team != teams_.owner(stay.owner).team || seat.member >= std::ssize(cell->second.members)) {
    return false;
  }
  const std::vector<Block>& blocks = host.kind->ladder.blocks;
  const auto block = std::ranges::find_if(
      blocks, [&](const Block& each) { return each.level == cell->second.level && each.first == seat.first; });
  const auto is_there = [&](const DeviceGrant& device) {
    return std::ranges::count(host.hardware->gpus, device.uuid, &Gpu::uuid) > 0;
  };
  if (block == blocks.end() || !std::ranges::all_of(placement.grant.devices, is_there)) return false;
  const MemberId id{seat.cell, seat.member};
  if (!cells_.member(id).host) cells_.bind(cluster_, id, host.id, static_cast<int>(block - blocks.begin()));
  return cells_.member(id).host == host.id;
}

// Cancels the nominations and the reservation on the node. Unless `keeps_cells`, it also vacates the members that are
// bound there.
void Scheduler::disturb(NodeId node, bool keeps_cells, Time now) {
  for (const RunId run : std::set(claims_)) {
    if (books().node(node).tenant(run) != nullptr) unclaim(stays_.at(run), now);
  }
  cluster_.drop_holds_on(node);
  if (keeps_cells) return;
  for (const MemberId id : cells_.hosted_on(books().node(node))) vacate(id, now);
}

void Scheduler::keep_guarantees(Time now) {
  if (std::exchange(nodes_changed_, false)) {
    if (!cells_.all.empty()) install(reallot(books(), allotment()), now);
    cluster_.reconsider();
  }
  for (const int shelf : cluster_.books.take_restocked()) {
    while (const std::optional<MemberId> moved = reckon(cells_, cluster_, shelf)) vacate(*moved, now);
  }
  // The changes that a reconciliation has itself made need no other reconciliation.
  cluster_.books.take_restocked();
}

}  // namespace inspan::scheduler
