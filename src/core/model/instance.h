// Fleets that rent their machines, the records of those machines (instances), the volumes that outlive them, and the
// calls to backends.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/model/offer.h"
#include "core/model/run_id.h"
#include "core/model/spec.h"

namespace inspan {

using Tags = std::map<std::string, std::string>;

inline constexpr int kMaxFleetSize = 10'000;  // The limit for a fleet that names no maximum.

struct FleetSize {
  int min = 0;
  int target = 0;  // The number of machines to rent when the fleet's file is applied.
  std::optional<int> max;

  friend bool operator==(const FleetSize&, const FleetSize&) = default;
};
INSPAN_FIELDS(FleetSize, min, target, max)

struct CloudFleet {
  std::string name;
  FleetSize nodes;
  Resources resources;  // The ranges that the fleet's machines must be within.
  OfferConstraints sourcing;
  std::optional<Duration> idle_duration = std::chrono::minutes(5);  // If this is absent, idle nodes are kept.
  bool cluster = false;                                             // The fleet's machines are placed close together.
  std::optional<int> blocks;                                        // As in SshHost.
  std::map<std::string, std::string> labels;
  Tags tags;
  std::optional<std::string> reservation;

  friend bool operator==(const CloudFleet&, const CloudFleet&) = default;
};
INSPAN_FIELDS(CloudFleet, name, nodes, resources, sourcing, idle_duration, cluster, blocks, labels, tags, reservation)

// A machine that was paid for and did no work. The fleet's circuit breaker counts these.
struct WastedInstance {
  Time at;
  std::string node;
  Offer offer;
  std::string what;  // How the machine failed, in words that anyone may read.
  Microdollars cost;
  Time requested_at;
  std::string user;  // The user whose job may be to blame. Empty if only the machine can be.
  RunId run;
};
INSPAN_FIELDS(WastedInstance, at, node, offer, what, cost, requested_at, user, run)

// The stored record of a rented fleet. The record is kept until the last of the fleet's machines is gone.
struct FleetRecord {
  CloudFleet spec;
  std::int64_t made = 0;  // A counter that numbers the fleet's nodes.
  int owed = 0;           // The target size until it has been reached, and then 0.
  bool deleted = false;
  std::vector<WastedInstance> wasted;  // The machines that have done no work since one last did.
  // The circuit breaker is open: the fleet rents nothing until an administrator resumes it.
  std::optional<Time> suspended_at;
  std::optional<Time> resumed_at;  // The circuit breaker ignores machines that were requested before this time.
};
INSPAN_FIELDS(FleetRecord, spec, made, owed, deleted, wasted, suspended_at, resumed_at)

struct VolumeSpec {
  std::string name;
  std::string backend;
  std::string region;
  std::optional<std::string> zone;
  std::optional<Bytes> size;
  std::optional<std::string> volume_id;  // The cloud's id of an existing volume, which inspan never deletes.
  Tags tags;

  friend bool operator==(const VolumeSpec&, const VolumeSpec&) = default;
};
INSPAN_FIELDS(VolumeSpec, name, backend, region, zone, size, volume_id, tags)

enum class VolumeStatus : std::uint8_t { creating, ready, failed, deleting };
INSPAN_VALUES(VolumeStatus, creating, ready, failed, deleting)

struct VolumeRecord {
  std::string project;
  VolumeSpec spec;
  std::string id;  // The id that inspan chose, which makes the volume's creation idempotent.
  VolumeStatus status = VolumeStatus::creating;
  std::string cloud_id;
  std::string zone;
  std::string error;
  Time created_at;

  std::string key() const { return project + "/" + spec.name; }
};
INSPAN_FIELDS(VolumeRecord, project, spec, id, status, cloud_id, zone, error, created_at)

// Returns the folder at which a volume is mounted on the machine that has it.
inline std::string volume_folder(const std::string& key) {
  return "/mnt/inspan/" + key;
}

// Where a rented machine is in its life. An instance only moves down this list.
enum class InstanceStage : std::uint8_t {
  requested,  // The machine may or may not exist.
  booting,
  joined,
  deleting  // This stage lasts until the backend confirms that the machine is gone.
};
INSPAN_VALUES(InstanceStage, requested, booting, joined, deleting)

// The stored record of one rented machine. The record has everything that the machine's request was made from, so that
// a repeated request is identical.
struct Instance {
  std::string id;  // Begins with the cluster's tag.
  std::string node;
  std::string fleet;  // Empty for a machine that a listing found without a record.
  InstanceSpec lease;
  InstanceStage stage = InstanceStage::requested;
  Time requested_at;
  Time doubt_until;   // A listing from before this time may lack the machine although it exists.
  bool made = false;  // The machine is known to have existed.
  std::string cloud_id;
  std::string address;  // The public address.
  std::string project;  // The project that the machine was rented for.
  std::string reason;   // Why the machine is being deleted.
  // The `idle_duration` of the machine's run, if that is shorter than its fleet's.
  std::optional<Duration> idle_duration;
  std::vector<std::string> avoided_zones;  // The zones to avoid, for a backend that chooses the zone.
  std::vector<std::string> volume_ids;     // The cloud's ids of the volumes in `lease.volumes`.
  Tags tags;
  bool cluster = false;
  std::optional<std::string> reservation;
  std::optional<Microdollars> max_price;  // The most that a spot machine may cost an hour.
  std::optional<Time> joined_at;
  bool worked = false;      // The machine has passed its probation.
  bool keeps_node = false;  // The machine is being deleted, and its attempts keep their grants until it is gone.
  std::optional<WastedInstance>
      suspicion;                  // What the circuit breaker counts the machine as, if it goes without having worked.
  std::optional<Time> warned_at;  // When the last event announced that the machine is lost and still billed.
  // The machine was rented after the backup that was restored, so only an administrator can have it deleted.
  bool spared = false;
};
INSPAN_FIELDS(Instance, id, node, fleet, lease, stage, requested_at, doubt_until, made, cloud_id, address, project,
              reason, idle_duration, avoided_zones, volume_ids, tags, cluster, reservation, max_price, joined_at,
              worked, keeps_node, suspicion, warned_at, spared)

// What the pure core must know about a backend.
struct BackendTraits {
  bool idempotent = false;  // A repeated create call makes no second machine.
  bool has_volumes = false;
  bool sizes_disk = false;
  bool single_job = false;  // Each node serves one job, as a pod does.
  // Set if the backend's machines are pods. They have this image unless they are made for a job.
  std::optional<std::string> pod_image;
  std::optional<CpuArch> arch;       // The only architecture on which the backend can start an agent.
  std::vector<std::string> regions;  // The only regions to rent in. An empty list allows any.
  Duration call_limit = std::chrono::minutes(2);
  Duration listing_lag = std::chrono::minutes(1);  // A machine appears in listings within this time of its creation.
  Duration boot_limit = std::chrono::minutes(20);
  // Machine types whose names have one of these prefixes are rented only for those who name them.
  std::vector<std::string> only_if_named;
};

// A call that the control core asks the server to make to a backend.
struct BackendCall {
  enum class Kind : std::uint8_t { create, attach, remove, list, create_volume, remove_volume };

  Kind kind = Kind::list;
  std::string backend;
  Time at;
  Instance instance;
  VolumeRecord volume;
  std::vector<std::string> regions;  // The regions to list, beside the backend's own.
};

// A machine that a backend's listing shows with the cluster's tag.
struct ListedInstance {
  std::string id;
  std::string cloud_id;
  std::string region;
  std::string zone;
  std::string address;

  enum class Problem : std::uint8_t {
    none,
    no_room,    // The machine has waited too long for hardware.
    bad_image,  // The job's image cannot be pulled.
    ended       // The machine will never run again, and has yet to be deleted.
  };
  Problem problem = Problem::none;
  std::string message;  // Describes the problem, or what the machine waits for.
};

// The result of a BackendCall.
struct BackendAnswer {
  enum class Kind : std::uint8_t {
    done,
    // With the next three kinds, the backend has done nothing.
    unavailable,  // This offer is refused, for lack of capacity or quota.
    denied,       // Any request would be refused, as with wrong credentials.
    busy,         // The call should be repeated soon.
    unknown       // The call may or may not have taken effect.
  };

  Kind kind = Kind::done;
  std::string message;
  std::string cloud_id;
  std::string zone;  // The zone that the machine was made or refused in.
  std::vector<ListedInstance> machines;

  // What a denial applies to.
  enum class Scope : std::uint8_t { backend, region, spot, offer };
  Scope scope = Scope::backend;
  std::map<std::string, std::string> unlisted;  // The regions that a listing had to leave out, each with its cause.
};

// Returns the prefix of the ids of a cluster's machines and volumes.
inline std::string cluster_tag(const std::string& cluster) {
  return "inspan-" + cluster;
}

std::string to_text(const FleetSize& size);  // Returns text such as "2", "0..8" or "1..".

}  // namespace inspan
