// The node's side of a lease, which says until when an attempt that may be replaced is allowed to run.
// core/control/nodes/leases.h has the server's side. All times here are on the node's boot clock.
#pragma once

#include "core/model/orders.h"

namespace inspan {

class AttemptLease {
 public:
  // Extends the lease. Once the lease has ended the attempt may have been replaced, so only a renewal that thaws brings
  // it back.
  void renew(const LeaseRenewal& renewal, Duration now) {
    if (renewal.thaws || holds(now)) ends_at_ = renewal.sent_at + renewal.length;
  }

  bool holds(Duration now) const { return now < ends_at_; }
  Duration ends_at() const { return ends_at_; }

  // Returns a renewal that gives the same lease to an attempt that has none yet.
  LeaseRenewal as_renewal() const { return {.length = ends_at_, .thaws = true}; }

 private:
  Duration ends_at_{};
};

}  // namespace inspan
