#include "cli/views/disk_view.h"

#include <algorithm>

#include "base/text/text.h"
#include "cli/imports.h"
#include "cli/views/formatting.h"

namespace inspan::cli {

const NodeDisk* work_disk_of(const api::NodeView& node) {
  const auto work =
      std::ranges::find_if(node.disks, [](const NodeDisk& disk) { return contains_ignore_case(disk.uses, "work"); });
  return work == node.disks.end() ? nullptr : &*work;
}

std::string disks_text(const std::vector<api::NodeView>& nodes) {
  Table table(
      {{"NODE", Fit::shrink}, {"DISK FOR"}, {"FREE"}, {"SIZE"}, {"FREE INODES", Fit::hideable}, {"PATH", Fit::shrink}});
  for (const api::NodeView& node : nodes) {
    for (const NodeDisk& disk : node.disks) {
      table.add({node.name, joined(disk.uses, ","), size_text(disk.free_bytes), size_text(disk.total_bytes),
                 disk.free_inodes ? std::to_string(*disk.free_inodes) : kUnknown, disk.path});
    }
  }
  return table.empty() ? "" : "\n" + table.render();
}

}  // namespace inspan::cli
