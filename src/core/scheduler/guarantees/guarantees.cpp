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
      in_use |= !cells_.virtual_node({id, member}).allocations.empty();
    cells.push_back({projects_.project(cell.project_id).policy.name, cell.record, in_use});
  }
  return cells;
}

// Makes the member's jobs opportunistic, and unbinds it.
void Scheduler::vacate_member(MemberId id, Time now) {
  while (!cells_.virtual_node(id).allocations.empty()) {
    const Allocation& allocation = cells_.virtual_node(id).allocations.back();
    remove_from_cell(runs_.at(allocation.run), allocation.job, now);
  }
  if (cells_.member(id).host) cells_.unbind(cluster_, id);
  const NodeClassId node_class = cells_.all.at(id.cell).node_class;
  cells_.degraded.insert(node_class);
}

void Scheduler::apply_allotment(const Allotment& cells, Time now) {
  std::map<CellId, const AllottedCell*> wanted;
  for (const AllottedCell& cell : cells) wanted[CellId(cell.record.id)] = &cell;
  std::set<ProjectId> changed;
  std::vector<CellId> unwanted;
  for (const auto& [id, cell] : cells_.all) {
    const bool has_found_kind = !cell.node_class.is_set() && node_index().find_node_class(cell.record.kind);
    if (!wanted.contains(id) || wanted.at(id)->record != cell.record || has_found_kind) unwanted.push_back(id);
  }
  for (const CellId id : unwanted) {
    changed.insert(cells_.all.at(id).project_id);
    for (int member = 0; member < std::ssize(cells_.all.at(id).members); ++member) vacate_member({id, member}, now);
    cells_.remove(cluster_, id);
  }
  std::vector<CellId> added;
  for (const auto& [id, cell] : wanted) {
    if (cells_.all.contains(id)) continue;
    const ProjectId project_id = *changed.insert(projects_.project_id_for(cell->project)).first;
    cells_.add(cluster_, project_id, cell->record);
    added.push_back(id);
  }
  if (changed.empty()) return;
  adopt_running(added, now);
  cells_.wake_blocked_members(std::nullopt);

  for (const ProjectId project_id : changed) cells_.virtual_clusters.at(project_id).pool.reevaluate_all();
  for (auto& [run, run_entry] : runs_) {
    if (run_entry.phase == Phase::waiting && changed.contains(projects_.owner(run_entry.owner).project_id))
      queue_for_cells(run_entry);
  }
  cluster_.reevaluate_all();
  changed_projects_.merge(changed);
}

Result<> Scheduler::check_projects(std::span<const ProjectPolicy> projects) const {
  return allot(node_index(), allotment(), projects).map([](const Allotment& /*unused*/) {});
}

Result<> Scheduler::set_projects(std::span<const ProjectPolicy> projects, Time now) {
  INSPAN_TRY(cells, allot(node_index(), allotment(), projects));
  for (const ProjectPolicy& policy : projects) projects_.set_policy(policy);
  apply_allotment(cells, now);
  for (const ProjectPolicy& policy : projects) {
    const ProjectId project_id = *changed_projects_.insert(projects_.project_id_for(policy.name)).first;
    if (const auto virtual_cluster = cells_.virtual_clusters.find(project_id);
        virtual_cluster != cells_.virtual_clusters.end())
      virtual_cluster->second.pool.reevaluate_all();
  }
  cluster_.reevaluate_all();
  return {};
}

void Scheduler::restore_project(const ProjectRecord& record) {
  projects_.set_policy(record.terms);
  for (const CellRecord& cell : record.cells) cells_.add(cluster_, projects_.project_id_for(record.terms.name), cell);
}

std::vector<ProjectRecord> Scheduler::take_changed_projects() {
  std::vector<ProjectRecord> records;
  for (const ProjectId project_id : std::exchange(changed_projects_, {})) {
    ProjectRecord& record = records.emplace_back(ProjectRecord{projects_.project(project_id).policy});
    for (const auto& [id, cell] : cells_.all) {
      if (cell.project_id == project_id) record.cells.push_back(cell.record);
    }
  }
  return records;
}

// Binds the member as a stored placement says. Returns false if that binding is no longer possible.
bool Scheduler::restore_binding(const RunEntry& run_entry, const Node& host, const Placement& placement) {
  const CellBinding& binding = *placement.seat;
  const auto cell = cells_.all.find(CellId(binding.cell));
  if (cell == cells_.all.end() || cell->second.node_class != host.node_class ||
      cell->second.project_id != projects_.owner(run_entry.owner).project_id ||
      binding.member >= std::ssize(cell->second.members)) {
    return false;
  }
  const std::vector<GpuBlock>& blocks = host.kind->topology.blocks;
  const auto block = std::ranges::find_if(
      blocks, [&](const GpuBlock& each) { return each.level == cell->second.level && each.first == binding.first; });
  const auto is_there = [&](const DeviceGrant& device) {
    return std::ranges::count(host.hardware->gpus, device.uuid, &Gpu::uuid) > 0;
  };
  if (block == blocks.end() || !std::ranges::all_of(placement.grant.devices, is_there)) return false;
  const MemberId id{cell->first, binding.member};
  if (!cells_.member(id).host) cells_.bind(cluster_, id, host.id, static_cast<int>(block - blocks.begin()));
  return cells_.member(id).host == host.id;
}

// Cancels the nominations and the reservation on the node. Unless `keeps_cells`, it also vacates the members that are
// bound there.
void Scheduler::cancel_plans_on(NodeId node, bool keeps_cells, Time now) {
  for (const RunId run : std::set(nominated_runs_)) {
    if (node_index().node(node).allocation(run) != nullptr) cancel_nomination(runs_.at(run), now);
  }
  cluster_.drop_reservations_on(node);
  if (keeps_cells) return;
  for (const MemberId id : cells_.hosted_on(node_index().node(node))) vacate_member(id, now);
}

void Scheduler::reconcile_guarantees(Time now) {
  if (std::exchange(nodes_changed_, false)) {
    if (!cells_.all.empty()) apply_allotment(reallot(node_index(), allotment()), now);
    cluster_.reevaluate_all();
  }
  for (const NodeClassId node_class : cluster_.node_index.take_changed_classes()) {
    while (const std::optional<MemberId> moved = reconcile_cells(cells_, cluster_, node_class))
      vacate_member(*moved, now);
  }
  // The changes that a reconciliation has itself made need no other reconciliation.
  cluster_.node_index.take_changed_classes();
}

}  // namespace inspan::scheduler
