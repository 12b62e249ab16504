// Remembers when a disk was full and which jobs were filling it, so that a job that fails meanwhile is told the cause.
#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "core/model/attempt.h"
#include "core/model/condition.h"

namespace inspan::agent {

class FullDiskHistory {
 public:
  enum class Involvement : std::uint8_t { bystander, filler };

  // Records that the disk is full now. `lost` is the space that the disk has lost in its latest drop.
  void on_full(const NodeDisk& disk, Bytes lost);

  // Records whether a scan of a low disk found that the job was filling it.
  void on_measured(const AttemptKey& key, Involvement involvement);

  // Amends the exit status of a job that failed while the disk was full. A job that failed to write ends as
  // `disk_full`, unless it may have filled the disk itself.
  void amend_exit_status(const AttemptKey& key, Progress& progress) const;

 private:
  struct Observation {
    Time at;
    bool fills_it = false;
  };

  std::optional<NodeDisk> disk_;
  Bytes lost_;
  Time full_since_;
  Time full_at_;
  bool has_run_out_ = false;  // Whether the disk ran out entirely between `full_since_` and `full_at_`.
  Time pruned_at_;
  std::map<AttemptKey, Observation> observations_;
};

}  // namespace inspan::agent
