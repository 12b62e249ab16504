// Estimates, from one process's reports, how much of a GPU it would use alone and how much it gets beside others.
//
// Beside a busy job a process has work waiting nearly all the time, however little it asks for. So its demand is
// measured only while it has the GPU to itself. In between, its rate of launches shows how much it is slowed.
#pragma once

#include "share/api/protocol.h"

namespace inspan::shares {

class LoadEstimator {
 public:
  void add(const share::Usage& usage);

  // Returns whether the process has been measured for long enough. Until then, the figures below are rough or guessed.
  bool is_measured() const;

  // Returns whether the last measurement was far from those before it.
  bool is_doubtful() const { return surprise_ != 0; }

  // Returns the fraction of the time in which the process has work on the GPU when it is alone there.
  double demand() const;

  // Returns the process's rate of launches beside others, divided by its rate alone.
  double speed() const;

 private:
  // Exponentially weighted sums over the reports.
  struct Sums {
    double seconds = 0;
    double busy_seconds = 0;
    double launches = 0;

    void add(const share::Usage& usage);
  };

  Sums alone_;
  Sums beside_;
  int surprise_ = 0;  // This is 1 or -1 if the last measurement was far above or below the demand.
};

}  // namespace inspan::shares
