// What the arbiter knows of one job: its share of each GPU, and its processes there.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "agent/shares/load.h"
#include "core/model/grant.h"
#include "share/api/protocol.h"

namespace inspan::shares {

using Moment = std::chrono::steady_clock::time_point;
using ClientId = std::int64_t;  // a process's connection

struct Command {
  ClientId client = 0;
  share::Order order;
};

// One process on one GPU.
struct Process {
  std::uint32_t request = 0;
  bool wants = false;
  bool draining = false;
  share::Gate gate = share::Gate::shut;
  bool reports = false;  // the library of the first release does not, and knows only the gates shut, turn and open
  int backlog = 0;       // its unfinished launches, while it drains
  Load load;
};

// A job's share of one GPU.
struct Seat {
  std::string uuid;
  MilliGpus compute;
  bool strict = false;
  std::map<ClientId, Process> processes;
  bool contested = false;  // otherwise its gates are open, and the rest of the arbiter passes it over
  double weight = 1;
  double progress = 0;  // the seconds that it has been charged, over its weight
  double balance = 0;   // of a strict one: the seconds that it may yet have
  Moment active_at;

  bool wants() const;
  bool holds() const;
  bool is_draining() const;
  bool has_gate(share::Gate gate) const;
  bool competes() const { return contested && wants(); }

  // Sums over the processes that want the GPU, as fractions of its time. See load.h.
  struct Estimate {
    bool complete = true;  // every process has been measured
    bool doubtful = false;
    double measured_demand = 0;  // of those that have been
    double demand = 0;
    double received = 0;  // beside others

    double speed() const { return demand > 0 ? received / demand : 1; }
  };
  Estimate estimate() const;
};

struct Tenant {
  std::vector<Seat> seats;  // in the order of the ledger
  bool spans_nodes = false;
  bool cannot_settle = false;

  bool takes_turns = true;  // otherwise it runs beside the others
  bool saturates = true;    // as far as is known
  bool probing = false;     // it is due to have its GPUs to itself, or has them
  bool woke = false;        // it was idle until the last request
  bool catches_up = false;  // that is to make up for its neighbours, and not to measure it
  bool is_alone = false;    // the others have made way for it
  double probe_credit = 0;  // in seconds, as is the next
  double catch_up_credit = 0;
  double catch_up_rate = 0;  // the fraction of the time for which it earns that credit
  Moment turn_ended_at;      // or when it began to wait
  Moment takes_turns_until;

  // The state of `settle`, since the turn ended.
  struct Settling {
    Moment heard_at;
    int rounds = 0;
    int backlog = 0;  // at the last round
    int passed = 0;   // launches let through since that backlog last changed
  };
  Settling settling;

  // These look only at contested seats.
  bool competes() const;
  bool holds() const;
  bool is_draining() const;
  bool is_gang() const;
  bool reports() const;

  // Whether the arbiter cannot bring its ranks to rest together, so that only the time of day can keep them in step.
  bool follows_clock() const { return spans_nodes || cannot_settle; }

  void set_gates(share::Gate gate, bool of_contested_seats, std::vector<Command>& commands);
  void settle(Moment now, std::vector<Command>& commands);
};

}  // namespace inspan::shares
