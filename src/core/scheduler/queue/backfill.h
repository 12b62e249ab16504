// Keeps big runs from starving. A run may start before one that is ahead of it only if it cannot delay it.
//
// Holds are made only once a run is about to overtake, since choosing the nodes takes a look at all of them.
#pragma once

#include <map>
#include <set>

#include "core/scheduler/pool.h"

namespace inspan::scheduler {

bool binds(const Pool& pool, const Ranking& ranking, const Hold& hold, const Line& line);

// Of a run with that need, in the place that the line has in the queue.
Access access_for(const Pool& pool, const Ranking& ranking, const Line& line, const Need& need);

// Makes the holds that the line would have to respect on those spots' kinds of node. Gives whether it made any.
bool hold_for_those_ahead(Pool& pool, const Ranking& ranking, int line, const Spots& spots);

// The same for limits: what a project or user may still take is kept for the first run that is short of it.
class LimitHolds {
 public:
  LimitHolds(const Pool& pool, const Ranking& ranking) : pool_(pool), ranking_(ranking) {}

  // The line that this one could delay, if any.
  const Line* holder_against(const Line& line);

 private:
  struct First {
    const Line* line = nullptr;
    bool gpus_only = false;  // is all that it is short of
  };

  void find_firsts(int of_team);
  bool ends_in_time(const Line& line, const Line& first, bool of_owner) const;

  const Pool& pool_;
  const Ranking& ranking_;
  std::set<int> found_;  // teams
  std::map<int, First> by_team_;
  std::map<int, First> by_owner_;
};

}  // namespace inspan::scheduler
