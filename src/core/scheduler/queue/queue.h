// Runs that wait for room, and the order in which they get it.
//
// First comes the priority that a run's project lets count, then the project that has used the least of late, then the
// user who has, and then that user's own priority and age. Runs that are alike in all but age share a line, and lines
// that differ only in their amounts are of one family, so that a pass can rule out many runs at once.
#pragma once

#include <map>
#include <set>
#include <tuple>
#include <vector>

#include "core/scheduler/placement/node_index.h"
#include "core/scheduler/queue/demand.h"
#include "core/scheduler/queue/projects.h"

namespace inspan::scheduler {

// GPU time, of which half is forgotten each day.
struct Meter {
  double past = 0;  // in thousandths of a GPU times milliseconds
  Time at;
  std::int64_t rate = 0;

  void advance(Time now);

  // With an hour more of what is held now, so that a run counts from the moment it starts.
  double reading(Time now) const;
  static double charge_for(std::int64_t weight);
};

struct Ticket {
  RunId place = 0;
  RunId run = 0;
  std::int64_t arrival = 0;  // counts the queue's events

  friend bool operator<(const Ticket& a, const Ticket& b) {
    return std::pair(a.place, a.run) < std::pair(b.place, b.run);
  }
};

// An owner in one queue.
struct Standing {
  int owner = 0;
  Meter meter;
  int lines = 0;
  std::int64_t waiting_since = 0;  // these two as Ticket::arrival
  std::int64_t last_start = 0;
};

// What a run's smallest job needs of a node.
struct Need {
  bool preemptible = false;
  KindMask kinds = kAnyKind;
  int whole_gpus = 0;
  MilliGpus share;
  Millicores cpus;
  Bytes memory;
  Duration time = Duration::max();  // until it is gone

  Time gone_by(Time now) const { return time == Duration::max() ? Time::max() : now + time; }
};

struct Line {
  bool live = false;
  bool due = false;       // is to be tried, whether or not any node has gained room
  bool known = false;     // `need.kinds` and `hopeless` are up to date
  bool hopeless = false;  // would not fit even if everything were free
  bool capped = false;    // waits for a limit of its project or user
  bool pinched = false;   // may do so
  int standing = 0;
  int owner = 0;
  int priority = 0;
  Ticket head;
  std::int64_t tried = -1;  // as Pool::gains
  Need need;
  Load least;
  DemandPtr demand;
  DemandPtr family;
  std::set<Ticket> tickets;
};

// One owner's lines in a family, of one priority.
struct Lane {
  std::set<std::pair<Ticket, int>> lines;  // by their heads
  std::int64_t tried = -1;                 // all of them

  int first() const { return lines.begin()->second; }
};

// Its key is the demand of its lines without the cores, memory, time and nodes that they name. If that demand does not
// fit, no line does.
struct Family {
  Need need;                                  // the least of each that any of its lines has had
  std::map<std::pair<int, int>, Lane> lanes;  // by owner and priority; capped lines are in none
  int lines = 0;
};

class Queue {
 public:
  // Both give the run's line, which ends with its last run.
  int add(const Request& request, int owner);
  int remove(const Request& request, int owner);
  std::optional<int> line_of(const Request& request, int owner) const;

  void set_capped(int line, bool capped);
  void note_start(int line) { standings_[lines_[line].standing].last_start = ++events_; }
  void charge(int owner, std::int64_t weight, Time now);
  void restore(int owner, double past, Time at);
  std::vector<Standing> take_charged();

  std::size_t size() const { return size_; }
  std::size_t line_count() const { return by_key_.size(); }
  std::vector<Line>& lines() { return lines_; }
  const std::vector<Line>& lines() const { return lines_; }
  using Families = std::map<DemandPtr, Family, ByDemand>;
  Families& families() { return families_; }
  const Families& families() const { return families_; }
  const std::vector<Standing>& standings() const { return standings_; }

 private:
  using Key = std::tuple<int, int, DemandPtr>;  // owner, priority and demand
  struct ByKey {
    bool operator()(const Key& a, const Key& b) const;
  };

  int standing_for(int owner);
  void join_family(Line& line);
  void leave_lane(int index);
  void enter_lane(int index);

  std::vector<Line> lines_;
  std::vector<int> unused_;
  std::map<Key, int, ByKey> by_key_;
  Families families_;
  std::vector<Standing> standings_;
  std::map<int, int> by_owner_;
  std::set<int> charged_;
  std::size_t size_ = 0;
  std::int64_t events_ = 0;
};

// The order of a queue at one moment.
class Ranking {
 public:
  Ranking(const Queue& queue, const Teams& teams, Time now);

  // The lower goes first.
  using Key = std::tuple<int, double, double, std::int64_t, int, RunId, RunId>;
  Key key(const Line& line) const { return key(line, line.head); }

  bool ahead(const Line& a, const Line& b) const { return key(a) < key(b); }
  bool outranks(const Line& a, const Line& b) const { return teams.outranks(a.owner, a.priority, b.owner, b.priority); }

  // Whether `a` has been waiting, with none of its owner's runs started, since before `b` came.
  bool senior(const Line& a, const Line& b) const;

  const std::optional<Load>& headroom(const Line& line) const { return entries_[line.standing].headroom; }

  // The runs as they would be served if each fitted in its turn, up to `most` or to `last`. `first` are lines whose
  // next run goes before all others.
  std::vector<RunId> served(const std::vector<int>& first, std::size_t most, std::optional<RunId> last) const;

  const Teams& teams;
  const Time now;

 private:
  struct Entry {
    double own_use = 0;
    int team = 0;
    int max_rank = 0;
    std::int64_t waiting_since = 0;
    std::optional<Load> headroom;
  };

  Key key(const Line& line, const Ticket& ticket) const {
    const Entry& entry = entries_[line.standing];
    return {-std::min(line.priority, entry.max_rank),
            team_uses_[entry.team],
            entry.own_use,
            entry.waiting_since,
            -line.priority,
            ticket.place,
            ticket.run};
  }

  const Queue& queue_;
  std::vector<Entry> entries_;  // by standing
  std::vector<double> team_uses_;
};

}  // namespace inspan::scheduler
