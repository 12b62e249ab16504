// The live state of rented fleets, their machines and their volumes.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/autoscaler/plan.h"

namespace inspan::control {

// Why a machine or a backend call failed. A backend's own message may name accounts, hosts and arguments, so only
// administrators get it.
struct BackendFailure {
  std::string summary;  // The cause in inspan's words, which anyone may read.
  std::string detail;   // The backend's own message, if it gave one.

  static BackendFailure of(const BackendAnswer& answer);
  static BackendFailure of(const ListedInstance& seen);

  bool empty() const { return summary.empty(); }
  const std::string& text(bool for_admin) const { return for_admin && !detail.empty() ? detail : summary; }
  BackendFailure after(const std::string& start) const {
    return {start + summary, detail.empty() ? "" : start + detail};
  }

  friend bool operator==(const BackendFailure&, const BackendFailure&) = default;
};

// The retry state of the calls to a backend about one thing. None of it is stored, since every call is safe to lose.
struct CallState {
  bool in_flight = false;
  int failures = 0;
  Time next;
  BackendFailure error;

  bool is_due(Time now) const { return !in_flight && next <= now; }

  // Backs off exponentially: for a second, and twice as long each further time, up to a minute.
  void wait(Time now);
};

// What the server knows of a rented machine. Only `record` is stored.
struct InstanceState {
  Instance record;
  CallState calls;
  int unanswered = 0;  // The number of create calls whose result is unknown.
  bool attached = false;
  bool inherited = false;          // The record came from an earlier server while the machine's existence was in doubt.
  std::optional<Time> deleted_at;  // When the backend agreed to delete the machine.
  // The delete call named the machine by the cloud's own id, so the backend cannot have missed it.
  bool deleted_by_cloud_id = false;
  std::optional<Time> unneeded_since;
  // How long the machine may be idle before it is given back, as of the last review.
  std::optional<Duration> leaves_after;
  // Whether the fleet still allows the machine's offer. Absent until it has joined, and when the fleet changes.
  std::optional<bool> allowed_by_fleet;
  Time stage_since;
  std::vector<RunId> rented_for;
  bool awaits_peers = false;            // The machine takes no work until the other machines of its gang have joined.
  bool token_revoked = false;           // Every try to create the machine has failed, so it may no longer join.
  std::optional<Time> defective_since;  // Since when a defect has kept the machine from working.
  std::optional<std::string> defect;    // Set once the defect has lasted too long. The machine is then given back.
};

struct VolumeState {
  VolumeRecord record;
  CallState calls;
};

// The state of the periodic listings of one backend. See reconciliation.h.
struct Reconciliation {
  CallState calls;
  Time last;  // When the latest listing was requested.
  bool is_urgent = false;
  int quiet_listings = 0;  // The number of listings since one of the backend's machines last changed.

  // The backend has answered listings between these two times with no long break, so the server was not cut off.
  Time answering_since;
  Time answered_at;
  std::map<std::string, std::string> unlisted;  // As in the latest BackendAnswer.
  std::optional<Time> recheck_at;               // When a deleted machine that is still listed is believed to exist.
  bool follows_restore = false;                 // The cluster has resumed, and no whole listing has come since.
};

// A recent machine that did not come up, kept to be shown.
struct LaunchFailure {
  Time at;
  std::string fleet;
  std::string node;
  Offer offer;
  BackendFailure cause;
  std::optional<Time> paused_until;
};

// The part of the control state that concerns renting.
struct Cloud {
  autoscaler::Market market;
  std::map<std::string, FleetRecord> fleets;
  std::map<std::string, InstanceState> instances;  // By id.
  std::map<std::string, std::string> by_node;  // By node name: the id of each instance that has or will have a node.
  std::map<std::string, VolumeState> volumes;  // By key.
  std::map<std::string, Reconciliation> reconciliations;  // By backend.
  std::deque<LaunchFailure> failures;                     // The latest failures.
  std::map<std::string, Time> tombstones;  // By id: until when a listing may still show a deleted machine.

  // The next five fields are copied from the autoscaler's last plan.
  std::map<RunId, std::string> awaited;
  std::map<RunId, std::string> why_not_rented;
  std::set<std::string> needed;
  std::set<std::string> in_the_way;
  std::set<std::string> to_drain;

  std::optional<Time> review_at;
  // Listings have their own timer, since they seldom bring news and a review makes a whole plan.
  std::optional<Time> reconcile_at;

  // The remaining fields hold what the current step has touched.
  std::set<std::string> changed_fleets;
  std::set<std::string> changed_instances;
  std::set<std::string> changed_volumes;
  std::vector<std::string> revoked_nodes;
  std::vector<BackendCall> backend_calls;

  bool is_unused() const { return market.backend_infos().empty() && instances.empty() && fleets.empty(); }
  void review_by(Time time) { review_at = std::min(review_at.value_or(time), time); }
  bool awaits_peers(const std::string& node) const;
  InstanceState* instance_of(const std::string& node);
  const InstanceState* instance_of(const std::string& node) const;
};

}  // namespace inspan::control
