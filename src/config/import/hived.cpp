// Converts HiveD's virtual clusters into projects with guarantees.
#include <algorithm>
#include <bit>
#include <map>

#include <boost/json/value.hpp>

#include "base/text/ascii.h"
#include "base/text/text.h"
#include "config/import/converters.h"
#include "config/schema/yaml.h"
#include "config/task/task.h"

namespace inspan::importing {
namespace bj = boost::json;
namespace {

constexpr int kMaxLeaves = 1'000'000;  // The limit on the devices in one cell.
constexpr int kMaxLevels = 32;

struct CellType {
  std::string child;  // The type of the cell's children, which is empty for a leaf.
  std::string sku;
  int leaves = 1;
  int nodes = 0;  // The number of nodes, which is 0 for a part of a node.
  bool is_node = false;
};

struct PhysicalCell {
  Field field;
  std::string type;
  std::vector<std::string> hosts;
  std::vector<PhysicalCell> children;
};

struct Pin {
  Field field;
  std::string type;
  bool used = false;
};

class HivedConverter {
 public:
  explicit HivedConverter(Notes& notes) : notes_(notes) {}

  Result<std::string> convert(const Field& root) {
    INSPAN_TRY(physical, required(root, "physicalCluster"));
    INSPAN_CHECK(read_types(physical));
    INSPAN_TRY(listed, mappings_in(physical, "physicalCells"));
    std::vector<PhysicalCell> cells;
    for (const Field& field : listed) {
      INSPAN_TRY(type, type_named_in(field));
      INSPAN_TRY(cell, read_cell(field, type));
      cells.push_back(std::move(cell));
    }
    INSPAN_TRY(yaml, projects_of(root));
    for (const PhysicalCell& cell : cells) label_racks(cell);
    for (const auto& [id, pin] : pins_) {
      if (!pin.used) notes_.add(pin.field, "no virtual cluster has this pinned cell, so every project may use it");
    }
    for (const Field& setting : root.children()) {
      if (setting.key() != "physicalCluster" && setting.key() != "virtualClusters" && !setting.is_null())
        notes_.add(setting, "it is left out: inspan needs no Kubernetes, and has none of HiveD's own settings");
    }
    return std::move(yaml);
  }

 private:
  Result<> read_types(const Field& physical) {
    INSPAN_TRY(skus, members_of(physical, "skuTypes"));
    for (const Field& sku : skus) {
      INSPAN_TRY(gpus, notes_.number(sku, "gpu", 0, kMaxLeaves, 0));
      if (gpus == 0) without_gpus_.insert(sku.key());
      notes_.add(sku,
                 "no SKU is needed: a cell has its GPUs' part of the cores and memory that the node is found to have");
    }
    INSPAN_TRY(declared, members_of(physical, "cellTypes"));
    for (const Field& field : declared) declared_.emplace(field.key(), field);
    for (const Field& field : declared) INSPAN_CHECK(resolve(field.key(), 0));
    return {};
  }

  Result<CellType> resolve(const std::string& name, int depth) {
    if (const auto known = types_.find(name); known != types_.end()) return known->second;
    if (!declared_.contains(name)) return types_[name] = {.sku = name};
    const Field& field = declared_.at(name);
    if (depth > kMaxLevels) return field.error("it contains itself, or has more than {} levels", kMaxLevels);
    INSPAN_TRY(child_name, notes_.text(field, "childCellType"));
    INSPAN_TRY(child, resolve(child_name, depth + 1));
    INSPAN_TRY(count, notes_.number(field, "childCellNumber", 1, kMaxLeaves / child.leaves));
    INSPAN_TRY(is_node, notes_.boolean(field, "isNodeLevel", false));
    if (is_node && child.nodes > 0) return field.error("a node cannot contain nodes; keep one 'isNodeLevel'");
    return types_[name] = {child_name, child.sku, child.leaves * count, is_node ? 1 : child.nodes * count, is_node};
  }

  // Validates a cell's `cellType`, which is a path such as RACK.NODE, and returns the last type in it.
  Result<std::string> type_named_in(const Field& cell) {
    INSPAN_TRY(path, notes_.text(cell, "cellType"));
    const Field location = *cell.given("cellType");
    std::string type;
    for (const std::string_view step : split(path, ".")) {
      if (!types_.contains(std::string(step))) return location.error("{} is not in 'cellTypes'", shown(step));
      if (!type.empty() && types_.at(type).child != step)
        return location.error("{} is not the childCellType of {}", shown(step), shown(type));
      type = step;
    }
    return type;
  }

  Result<PhysicalCell> read_cell(const Field& field, const std::string& type_name) {
    const CellType& type = types_.at(type_name);
    PhysicalCell cell{field, type_name};
    if (type.is_node || field.given("cellAddress")) {
      INSPAN_TRY(address, notes_.text(field, "cellAddress"));
      if (type.is_node) cell.hosts.push_back(printable(address));
    }
    if (field.given("pinnedCellId")) {
      INSPAN_TRY(id, notes_.text(field, "pinnedCellId"));
      const Field location = *field.given("pinnedCellId");
      if (!pins_.emplace(id, Pin{location, type_name}).second) return location.error("{} is given twice", shown(id));
    }
    INSPAN_TRY(children, mappings_in(field, "cellChildren"));
    if (children.empty()) return cell;
    const Field list = *field.given("cellChildren");
    if (type.child.empty()) return list.error("{} is one device, and has no children", shown(type_name));
    if (type.is_node)
      notes_.add_shallow(list, "GPUs and their links are found by the node's agent, so these are not needed");
    for (const Field& each : children) {
      if (each.given("cellType") && notes_.text(each, "cellType") != type.child)
        return each.given("cellType")->error("a child of {} is a {}", shown(type_name), shown(type.child));
      INSPAN_TRY(child, read_cell(each, type.child));
      cell.hosts.insert(cell.hosts.end(), child.hosts.begin(), child.hosts.end());
      cell.children.push_back(std::move(child));
    }
    return cell;
  }

  // Adds the notes that say how to join a physical cell's nodes. A node has only one rack label, so a rack is the
  // largest cell that is guaranteed, or else the smallest cell that has several nodes.
  void label_racks(const PhysicalCell& cell) {
    const CellType& type = types_.at(cell.type);
    if (cell.hosts.empty()) return;
    if (type.nodes <= 1) {
      notes_.add_shallow(cell.field, fmt::format("join {} as a node", listed(cell.hosts)));
    } else if (guaranteed_.contains(cell.type) || types_.at(type.child).nodes == 1) {
      notes_.add_shallow(cell.field, fmt::format("join {} with `--label rack=r{}`", listed(cell.hosts), ++racks_));
      for (std::string part = type.child; types_.at(part).nodes > 1; part = types_.at(part).child) {
        if (!guaranteed_.contains(part)) continue;
        notes_.add_shallow(cell.field, fmt::format("racks have no parts, so a {} is any of these nodes", shown(part)));
      }
    } else {
      for (const PhysicalCell& child : cell.children) label_racks(child);
    }
  }

  void guarantee(const Field& location, const std::string& type_name, int count, bj::array& guarantees) {
    const CellType& type = types_.at(type_name);
    if (without_gpus_.contains(type.sku)) {
      notes_.add_shallow(location, "only GPUs can be guaranteed; cap the project's cores with 'limits.cpus'");
      return;
    }
    const int gpus = type.leaves / std::max(type.nodes, 1);
    if (type.nodes == 0 && !std::has_single_bit(static_cast<unsigned>(gpus)))
      notes_.add_shallow(location,
                         fmt::format("a cell of {} GPUs needs nodes whose links group them so; or round it", gpus));
    const std::optional<std::string> model =
        gpu_of_sku(field_naming_sku(type.sku).value_or(location), type.sku, notes_);
    bj::object ours{{"gpu", model ? bj::value(fmt::format("{}:{}", *model, gpus)) : bj::value(gpus)}};
    if (count > 1) ours["count"] = count;
    if (type.nodes > 1) {
      ours["nodes"] = type.nodes;
      ours["within"] = "rack";
      guaranteed_.insert(type_name);
    }
    guarantees.push_back(std::move(ours));
  }

  std::optional<Field> field_naming_sku(const std::string& sku) const {
    for (const auto& [name, field] : declared_) {
      if (types_.at(name).child == sku) return field.given("childCellType");
    }
    return std::nullopt;
  }

  Result<bj::array> guarantees_of(const Field& cluster) {
    if (!cluster.is_mapping() && !cluster.is_null()) return cluster.type_error("a mapping");
    bj::array guarantees;
    INSPAN_TRY(cells, mappings_in(cluster, "virtualCells"));
    for (const Field& cell : cells) {
      INSPAN_TRY(type, type_named_in(cell));
      INSPAN_TRY(count, notes_.number(cell, "cellNumber", 0, kMaxLeaves));
      if (count > 0) guarantee(cell, type, count, guarantees);
    }
    INSPAN_TRY(pinned, mappings_in(cluster, "pinnedCells"));
    for (const Field& cell : pinned) {
      INSPAN_TRY(id, notes_.text(cell, "pinnedCellId"));
      const auto pin = pins_.find(id);
      if (pin == pins_.end()) return cell.error("no physical cell has the pinnedCellId {}", shown(id));
      if (std::exchange(pin->second.used, true)) return cell.error("{} is given out twice", shown(id));
      guarantee(cell, pin->second.type, 1, guarantees);
      notes_.add_shallow(cell,
                         fmt::format("a cell like the one at line {} is guaranteed, on any hardware; to run on those "
                                     "very nodes, join them as a fleet and name it in a task's 'fleets'",
                                     pin->second.field.line()));
    }
    return guarantees;
  }

  Result<std::string> projects_of(const Field& root) {
    INSPAN_TRY(clusters, members_of(root, "virtualClusters"));
    if (clusters.empty()) return root.error("there are no 'virtualClusters' to make projects of");
    std::vector<std::string> documents;
    std::set<std::string> names;
    for (const Field& cluster : clusters) {
      const std::string name = sanitized_project_name(cluster.key());
      if (!names.insert(name).second) return cluster.error("this too would be the project {}; rename one", name);
      if (name != cluster.key()) notes_.add_shallow(cluster, fmt::format("its project is named {}", name));
      INSPAN_TRY(guarantees, guarantees_of(cluster));
      bj::object project{{"type", "project"}, {"name", name}};
      if (!guarantees.empty()) project["guarantees"] = std::move(guarantees);
      INSPAN_CHECK(cluster.with_location(config::projects_from_json(project)));
      documents.push_back(config::yaml_text(project));
    }
    return joined(documents, "---\n");
  }

  Notes& notes_;
  std::map<std::string, Field> declared_;
  std::map<std::string, CellType> types_;  // The declared types, resolved, and the leaf types.
  std::set<std::string> without_gpus_;     // The SKUs that have no GPUs.
  std::set<std::string> guaranteed_;       // The guaranteed types that span several nodes.
  std::map<std::string, Pin> pins_;
  int racks_ = 0;
};

}  // namespace

Result<std::string> from_hived(const Field& root, Notes& notes) {
  return HivedConverter(notes).convert(root);
}

}  // namespace inspan::importing
