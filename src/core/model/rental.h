// Fleets that rent their machines, those machines, and volumes that outlive them.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/model/offer.h"
#include "core/model/spec.h"

namespace inspan {

using Tags = std::map<std::string, std::string>;

inline constexpr int kMostRented = 10'000;  // in a fleet that names no maximum

struct FleetSize {
  int min = 0;
  int target = 0;  // rented when the file is applied
  std::optional<int> max;

  friend bool operator==(const FleetSize&, const FleetSize&) = default;
};
INSPAN_FIELDS(FleetSize, min, target, max)

struct CloudFleet {
  std::string name;
  FleetSize nodes;
  Resources resources;  // ranges that its machines are within
  Sourcing sourcing;
  std::optional<Duration> idle_duration = std::chrono::minutes(5);  // absent keeps idle nodes
  bool cluster = false;                                             // its machines are put close together
  std::optional<int> blocks;                                        // as in SshHost
  std::map<std::string, std::string> labels;
  Tags tags;
  std::optional<std::string> reservation;

  friend bool operator==(const CloudFleet&, const CloudFleet&) = default;
};
INSPAN_FIELDS(CloudFleet, name, nodes, resources, sourcing, idle_duration, cluster, blocks, labels, tags, reservation)

// A machine that was paid for and did no work.
struct Waste {
  Time at;
  std::string node;
  Offer offer;
  std::string what;  // How it failed, in words that anyone may read.
  Microdollars cost;
  Time requested_at;
  std::string user;  // Whose job may be to blame. It is empty where only the machine can be.
  std::int64_t run = 0;
};
INSPAN_FIELDS(Waste, at, node, offer, what, cost, requested_at, user, run)

// Kept until the last of its machines is gone.
struct FleetRecord {
  CloudFleet spec;
  std::int64_t made = 0;  // numbers its nodes
  int owed = 0;           // the target, until it has been reached
  bool deleted = false;
  std::vector<Waste> wasted;         // The machines that have done no work since one last did.
  std::optional<Time> suspended_at;  // It rents nothing until an administrator resumes it.
  std::optional<Time> resumed_at;    // Machines that were requested before this no longer count.
};
INSPAN_FIELDS(FleetRecord, spec, made, owed, deleted, wasted, suspended_at, resumed_at)

struct VolumeSpec {
  std::string name;
  std::string backend;
  std::string region;
  std::optional<std::string> zone;
  std::optional<Bytes> size;
  std::optional<std::string> volume_id;  // of one that exists, and that is never deleted
  Tags tags;

  friend bool operator==(const VolumeSpec&, const VolumeSpec&) = default;
};
INSPAN_FIELDS(VolumeSpec, name, backend, region, zone, size, volume_id, tags)

enum class VolumeStatus : std::uint8_t { creating, ready, failed, deleting };
INSPAN_VALUES(VolumeStatus, creating, ready, failed, deleting)

struct VolumeRecord {
  std::string project;
  VolumeSpec spec;
  std::string id;  // ours, which makes its creation safe to repeat
  VolumeStatus status = VolumeStatus::creating;
  std::string cloud_id;
  std::string zone;
  std::string error;
  Time created_at;

  std::string key() const { return project + "/" + spec.name; }
};
INSPAN_FIELDS(VolumeRecord, project, spec, id, status, cloud_id, zone, error, created_at)

// Where a volume is mounted on the machine that has it.
inline std::string volume_folder(const std::string& key) {
  return "/mnt/inspan/" + key;
}

enum class Stage : std::uint8_t {
  requested,  // it may or may not exist
  booting,
  joined,
  deleting  // until the backend confirms it gone
};
INSPAN_VALUES(Stage, requested, booting, joined, deleting)

// One machine. It has all that its request was made from, so that a repeat of that is the same.
struct Rental {
  std::string id;  // begins with the cluster's tag
  std::string node;
  std::string fleet;  // empty for one that a sweep found
  Lease lease;
  Stage stage = Stage::requested;
  Time requested_at;
  Time doubt_until;   // a listing from before this may lack it though it exists
  bool made = false;  // it is known to have existed
  std::string cloud_id;
  std::string address;                     // public
  std::string project;                     // that it was rented for
  std::string reason;                      // why it is being deleted
  std::optional<Duration> idle_duration;   // its run's, where that is shorter than its fleet's
  std::vector<std::string> avoided_zones;  // for a backend that chooses the zone
  std::vector<std::string> volume_ids;     // of those in its lease
  Tags tags;
  bool cluster = false;
  std::optional<std::string> reservation;
  std::optional<Microdollars> max_price;  // The most that a spot machine may cost an hour.
  std::optional<Time> joined_at;
  bool worked = false;             // It has proved that it can work.
  bool keeps_node = false;         // It is being deleted, and its attempts stay booked until it is gone.
  std::optional<Waste> suspicion;  // What it counts as, if it goes without having worked.
  std::optional<Time> warned_at;   // When it was last announced that it is lost and still billed.
  bool spared = false;  // It was rented after the backup that was restored, so it goes only at an administrator's word.
};
INSPAN_FIELDS(Rental, id, node, fleet, lease, stage, requested_at, doubt_until, made, cloud_id, address, project,
              reason, idle_duration, avoided_zones, volume_ids, tags, cluster, reservation, max_price, joined_at,
              worked, keeps_node, suspicion, warned_at, spared)

// What the core must know of a backend.
struct Traits {
  bool idempotent = false;  // a repeated create makes no second machine
  bool has_volumes = false;
  bool sizes_disk = false;
  bool single_job = false;               // each node serves one job, as a pod does
  std::optional<std::string> pod_image;  // its machines are pods, which have this image unless they are made for a job
  std::optional<CpuArch> arch;           // the only one that it can start an agent on
  std::vector<std::string> regions;      // the only ones to rent in; empty allows any
  Duration call_limit = std::chrono::minutes(2);
  Duration listing_lag = std::chrono::minutes(1);  // a machine is listed within this of its creation
  Duration boot_limit = std::chrono::minutes(20);
  std::vector<std::string> only_if_named;  // Types whose names begin so are rented only for those who name them.
};

// A call to a backend.
struct Errand {
  enum class Kind : std::uint8_t { create, attach, remove, list, create_volume, remove_volume };

  Kind kind = Kind::list;
  std::string backend;
  Time at;
  Rental rental;
  VolumeRecord volume;
  std::vector<std::string> regions;  // to list, beside the backend's own
};

// A machine that carries the cluster's tag.
struct Sighting {
  std::string id;
  std::string cloud_id;
  std::string region;
  std::string zone;
  std::string address;

  enum class Plight : std::uint8_t {
    none,
    no_room,    // it has waited too long for hardware
    bad_image,  // the job's cannot be had
    ended       // it will never run again, and has yet to be deleted
  };
  Plight plight = Plight::none;
  std::string message;  // on that, or on what it waits for
};

struct Answer {
  enum class Kind : std::uint8_t {
    done,
    // With these three, nothing was done.
    unavailable,  // this offer: for want of capacity or quota
    denied,       // whatever is asked, as with wrong credentials
    busy,         // ask again soon
    unknown       // it may have been done
  };

  Kind kind = Kind::done;
  std::string message;
  std::string cloud_id;
  std::string zone;  // that it was made or refused in
  std::vector<Sighting> machines;

  // What a denial holds for.
  enum class Scope : std::uint8_t { backend, region, spot, offer };
  Scope scope = Scope::backend;
  std::map<std::string, std::string> unlisted;  // The regions that a listing had to leave out, each with its cause.
};

// What the ids of a cluster's machines and volumes begin with.
inline std::string tag_of(const std::string& cluster) {
  return "inspan-" + cluster;
}

std::string to_text(const FleetSize& size);  // 2, 0..8, 1..

}  // namespace inspan
