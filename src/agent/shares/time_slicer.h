// Divides the time of a node's GPUs among the jobs that share them. It has no clock or I/O of its own.
//
// The driver already divides a GPU evenly, and fills one job's gaps with another's kernels. The arbiter holds a job
// back only where that would not give the others their percentages.
//
// - Jobs that would saturate a GPU take turns, and are charged from the start of a turn until its work is done. The
//   next turn goes to the job with the least progress (charges.h). A job has its turn on all its GPUs at once, which is
//   gang scheduling, since a collective needs every rank.
// - Lighter jobs run beside whoever has the turn, unless they are ahead of it. They are charged by an estimate
// (load.h).
// - A probe gives a lighter job the GPU to itself for a moment, to renew that estimate. One that its neighbours slow
//   to less than its percentage gets further such moments, in which to catch up.
// - A job with peers on other nodes takes no turns, because theirs cannot be seen from here. It follows the clock: it
//   runs beside the others in a window of the time of day, and is held back after that window if it is ahead.
#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "agent/shares/charges.h"
#include "agent/shares/tenant.h"
#include "core/model/attempt.h"

namespace inspan::shares {

class Arbiter {
 public:
  void add_tenant(const AttemptKey& key, const std::vector<DeviceGrant>& shares, bool spans_nodes);
  void remove_tenant(const AttemptKey& key);

  // Call `decide` after a request for a turn, and after `on_gone`. `on_message` is false, and does nothing, for bytes
  // that no library would send.
  bool on_message(const AttemptKey& key, ClientId client, const share::Message& message, Moment now);
  void on_gone(const AttemptKey& key, ClientId client, Moment now);

  // `wall` is the time of day, on which nodes agree.
  std::vector<Command> decide(Moment now, Time wall);

  // How soon to call `decide` again if nothing happens. Absent while no GPU is contested.
  std::optional<Duration> next_decision() const;

 private:
  // The job that has each GPU's turn or probe, or is next to, by UUID.
  using Owners = std::map<std::string, Occupant>;

  void charge_until(Moment now);
  void find_contests(Moment now);
  static void classify(Tenant& tenant, Moment now);
  void earn_probes(Tenant& tenant, double seconds) const;
  void earn_catching_up(Tenant& tenant, double seconds) const;
  bool is_behind(const Seat& seat) const;
  bool has_saturating_neighbour(const Seat& seat) const;
  static Owners choose_owners(const std::vector<Tenant*>& eligible, Moment now);
  bool is_clear_for(const Tenant& tenant, Moment now) const;
  share::Gate gate_by_clock(Tenant& tenant, Time wall) const;
  share::Gate gate_beside(Tenant& tenant, const Owners& owners, Moment now) const;

  std::map<AttemptKey, Tenant> tenants_;
  std::map<std::string, Occupants> gpus_;  // by UUID
  std::optional<Moment> charged_at_;
};

}  // namespace inspan::shares
