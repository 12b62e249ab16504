// The live state of rented fleets, their machines and volumes.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/autoscaler/plan.h"

namespace inspan::control {

// Why something failed. A backend's own words may name accounts, hosts and arguments, so only administrators get them.
struct Cause {
  std::string summary;  // In our words.
  std::string detail;   // In the backend's, if it gave any.

  static Cause of(const Answer& answer);
  static Cause of(const Sighting& seen);

  bool empty() const { return summary.empty(); }
  const std::string& text(bool for_admin) const { return for_admin && !detail.empty() ? detail : summary; }
  Cause after(const std::string& start) const { return {start + summary, detail.empty() ? "" : start + detail}; }

  friend bool operator==(const Cause&, const Cause&) = default;
};

// Of the calls to a backend about one thing. None of it is stored: every call is safe to lose.
struct Calls {
  bool under_way = false;
  int failures = 0;
  Time next;
  Cause error;

  bool is_due(Time now) const { return !under_way && next <= now; }

  // A second, and twice as long each further time, up to a minute.
  void wait(Time now);
};

struct RentalState {
  Rental record;
  Calls calls;
  int unanswered = 0;  // creates
  bool attached = false;
  bool inherited = false;          // from an earlier server, while it was in doubt
  std::optional<Time> deleted_at;  // when the backend agreed to delete it
  bool deleted_knowingly = false;  // the backend had shown it by then
  std::optional<Time> unneeded_since;
  std::optional<Duration> leaves_after;  // so long idle, by the last review
  std::optional<bool> within_terms;      // of its fleet; absent until it has joined, and when those change
  Time stage_since;
  std::vector<RunId> rented_for;
  bool awaits_peers = false;            // It takes no work until the other machines of its gang have joined.
  bool token_revoked = false;           // Every try to create it has failed, so it may no longer join.
  std::optional<Time> defective_since;  // Since when a defect has kept it from working.
  std::optional<std::string> defect;    // Set once that has lasted too long. It is then given back.
};

struct VolumeState {
  VolumeRecord record;
  Calls calls;
};

struct Survey {
  Calls calls;
  Time last;  // when the latest listing was asked for
  bool hurried = false;
  int quiet = 0;  // listings since anything was asked of the backend

  // The backend has answered listings from then until then, with no long break. So the server was not cut off.
  Time answering_since;
  Time answered_at;
  std::map<std::string, std::string> unlisted;  // As in the latest Answer.
  std::optional<Time> recheck_at;               // When a deleted machine that is still listed is believed to exist.
  bool follows_restore = false;                 // The cluster has resumed, and no whole listing has come since.
};

struct Failure {
  Time at;
  std::string fleet;
  std::string node;
  Offer offer;
  Cause cause;
  std::optional<Time> paused_until;
};

struct Cloud {
  autoscaler::Market market;
  std::map<std::string, FleetRecord> fleets;
  std::map<std::string, RentalState> rentals;  // by id
  std::map<std::string, std::string> by_node;  // the id of each rental that has or will have a node
  std::map<std::string, VolumeState> volumes;  // by key
  std::map<std::string, Survey> surveys;       // by backend
  std::deque<Failure> failures;                // the latest
  std::map<std::string, Time> tombstones;      // By id: until when a listing may still show a deleted machine.

  // From the last plan.
  std::map<RunId, std::string> awaited;
  std::map<RunId, std::string> hindrances;
  std::set<std::string> needed;
  std::set<std::string> in_the_way;
  std::set<std::string> to_drain;

  std::optional<Time> review_at;
  std::optional<Time> survey_at;  // apart, since a listing seldom brings news and a review makes a plan

  // What the step has touched.
  std::set<std::string> changed_fleets;
  std::set<std::string> changed_rentals;
  std::set<std::string> changed_volumes;
  std::vector<std::string> revoked_nodes;
  std::vector<Errand> errands;

  bool is_unused() const { return market.sellers().empty() && rentals.empty() && fleets.empty(); }
  void review_by(Time time) { review_at = std::min(review_at.value_or(time), time); }
  bool awaits_peers(const std::string& node) const;
  RentalState* rental_of(const std::string& node);
  const RentalState* rental_of(const std::string& node) const;
};

}  // namespace inspan::control
