// Remembers when a disk was full and who was filling it, so that a job which fails meanwhile is told the cause.
#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "core/model/attempt.h"
#include "core/model/condition.h"

namespace inspan::agent {

class FullDiskWitness {
 public:
  enum class Finding : std::uint8_t { bystander, filler };

  // `lost` is the room that the disk has lost in its latest drop.
  void on_full(const NodeDisk& disk, Bytes lost);

  // A disk that is low has been measured.
  void on_measured(const AttemptKey& key, Finding finding);

  // A job that failed to write while the disk was full ends as `disk_full`, unless it may have filled the disk itself.
  void amend_ending(const AttemptKey& key, Progress& progress) const;

 private:
  struct Sighting {
    Time at;
    bool fills_it = false;
  };

  std::optional<NodeDisk> disk_;
  Bytes lost_;
  Time full_since_;
  Time full_at_;
  bool has_run_out_ = false;  // At some time between those two.
  Time pruned_at_;
  std::map<AttemptKey, Sighting> sightings_;
};

}  // namespace inspan::agent
