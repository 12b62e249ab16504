// What can be rented: the backends' catalogs, the fleets, what has been refused of late, and what machines turned out
// to be. It is a value, as the scheduler is.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "core/model/catalog.h"
#include "core/model/rental.h"
#include "core/policy/offer_filter.h"
#include "core/scheduler/placement/fit.h"

namespace inspan::autoscaler {

struct Seller {
  Traits traits;
  std::shared_ptr<const Catalog> catalog;  // null until one has been read
  std::optional<std::string> trouble;      // with the latest try to read it
};
using Sellers = std::map<std::string, Seller>;

// An offer as an empty node, for the scheduler's own `fit`.
struct Choice {
  std::string fleet;
  Offer offer;
  std::unique_ptr<const scheduler::Kind> kind;
  scheduler::Node node;

  // Of a demand that has been through `bare`.
  std::optional<scheduler::Use> fit(const scheduler::Demand& demand, const scheduler::Part& part,
                                    const scheduler::Room& room) const;
};
using ChoicePtr = std::shared_ptr<const Choice>;
using Choices = std::vector<ChoicePtr>;

// Without what has no bearing on which offers hold it.
scheduler::Demand bare(scheduler::Demand demand);

struct Site {
  std::string backend;
  std::string region;
  std::string zone;

  static Site of(const Offer& offer) { return {offer.backend, offer.region, offer.zone}; }
  friend auto operator<=>(const Site&, const Site&) = default;
};

struct Query {
  std::string fleet;
  scheduler::Demand demand;  // bare; with no parts, any machine of the fleet will do
  std::size_t part = 0;
  std::optional<Site> site;
  bool paused_too = false;
  bool dearer_too = false;  // than the cheapest of each type

  // How widely it keeps away from offers whose machines did no work. `Market::choices` sets it.
  enum class Berth : std::uint8_t { none, offer, region, backend };
  Berth berth = Berth::none;

  friend auto operator<=>(const Query&, const Query&) = default;
};

class Market {
 public:
  void set_seller(const std::string& name, Seller seller);
  void set_fleet(const CloudFleet& fleet);
  void remove_fleet(const std::string& name);
  const Sellers& sellers() const { return sellers_; }
  const std::map<std::string, CloudFleet>& fleets() const { return fleets_; }

  // For 5 seconds, and for twice as long each further time, up to 10 minutes. With no zone it is for all zones, with no
  // type for all of the region's, and with no region for the backend or for its spot offers. Gives for how long.
  Duration pause(const Offer& offer, const std::string& cause, Time now);
  void forgive(const Offer& offer);
  std::vector<std::string> paused_zones(const Offer& offer) const;
  std::optional<std::string> why_paused(const Offer& offer) const;

  // A machine of that offer did no work. For some hours any other offer comes first, and after two such offers in a
  // region or a backend, so does any other region or backend.
  void distrust(const Offer& offer, Time now);
  void trust(const Offer& offer);
  void forget_failures();

  // Ends the pauses and forgets the findings whose time is up, and gives when that is next due.
  std::optional<Time> expire(Time now);

  // For an hour, others of its type are expected to be the same.
  void learn(const Offer& offer, const Hardware& found, Time now);
  Hardware hardware_for(const CloudFleet& fleet, Lease lease) const;

  // The cheapest offer that holds one job, and after it the cheapest that hold ever more of them.
  Choices choices(const Query& query) const;

  // The fleets that the run may grow, or whose fixed nodes it may use.
  std::vector<const CloudFleet*> fleets_for(const scheduler::Demand& demand) const;

  // The least that machines for the run's jobs cost an hour, refusals aside.
  std::optional<Microdollars> least_price(const scheduler::Demand& demand, const std::optional<Site>& site) const;

  // Whether a catalog that might have an offer is yet to be read.
  bool is_undecided() const;

  // For a query with no choices: what removed the offers.
  std::string why_none(const Query& query, const CloudFleet& fleet) const;

  // Those that the fleet's own terms allow, for a fleet that need not have been set.
  std::vector<Offer> offers_for(const CloudFleet& fleet) const;
  Microdollars highest_price(const CloudFleet& fleet) const;
  bool allows(const CloudFleet& fleet, const Offer& offer) const;

 private:
  struct Pause {
    Time until;
    int count = 0;
    bool over = false;
    std::string cause;
  };
  using PauseKey = std::tuple<std::string, std::string, std::string, bool, std::string>;

  static PauseKey key_of(const Offer& offer);
  static PauseKey key_in_any_zone(const Offer& offer);
  static std::array<PauseKey, 5> keys_over(const Offer& offer);
  const Pause* pause_of(const Offer& offer) const;
  bool is_distrusted(const Offer& offer, Query::Berth berth) const;
  std::optional<Offer> offer_of(const std::string& backend, const Catalog::Listing& listing, const Query& query,
                                const CloudFleet& fleet) const;
  std::vector<Offer> sift(const Query& query, const CloudFleet& fleet, std::vector<Removal>* removals) const;
  ChoicePtr choice_of(const CloudFleet& fleet, const Offer& offer) const;
  void changed();

  Sellers sellers_;
  std::map<std::string, CloudFleet> fleets_;
  std::map<PauseKey, Pause> pauses_;
  std::map<PauseKey, Time> distrusted_;                                                // until when
  std::map<std::pair<std::string, MachineType>, std::pair<Time, Hardware>> findings_;  // by backend and type
  mutable std::map<Query, Choices> choices_;
  mutable std::map<std::pair<std::string, Offer>, ChoicePtr> models_;
};

// What keeping a rented machine up is worth to a job whose cheapest machine of its own costs so much.
Microdollars worth_of(Microdollars alone);

}  // namespace inspan::autoscaler
