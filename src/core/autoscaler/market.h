// The market knows what can be rented: the backends' catalogs, the fleets, which offers have failed of late, and what
// machines turned out to be.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "core/model/catalog.h"
#include "core/model/instance.h"
#include "core/policy/offer_filter.h"
#include "core/scheduler/placement/fit.h"

namespace inspan::autoscaler {

// What the core knows of one backend.
struct BackendInfo {
  BackendTraits traits;
  std::shared_ptr<const Catalog> catalog;  // The catalog is null until one has been read.
  std::optional<std::string> trouble;      // The error of the latest try to read the catalog.
};
using BackendInfos = std::map<std::string, BackendInfo>;

// An offer that a fleet could rent, modelled as an empty node so that the scheduler's own `fit` can judge it.
struct Choice {
  std::string fleet;
  Offer offer;
  std::unique_ptr<const scheduler::NodeKind> kind;
  scheduler::Node node;

  // Fits one job in `room`. The demand must have been through `offer_demand`.
  std::optional<scheduler::Use> fit(const scheduler::Demand& demand, const scheduler::DemandPart& part,
                                    const scheduler::Room& room) const;
};
using ChoicePtr = std::shared_ptr<const Choice>;
using Choices = std::vector<ChoicePtr>;

// Returns the demand without what has no bearing on which offers hold it, so that more searches share a cache entry.
scheduler::Demand offer_demand(scheduler::Demand demand);

// A zone of a backend. A gang's machines, and a run's volumes, are all at one site.
struct Site {
  std::string backend;
  std::string region;
  std::string zone;

  static Site of(const Offer& offer) { return {offer.backend, offer.region, offer.zone}; }
  friend auto operator<=>(const Site&, const Site&) = default;
};

// A search of one fleet's offers, for a job of one part of a demand.
struct OfferSearch {
  std::string fleet;
  // The demand has been through `offer_demand`. With no parts, any machine of the fleet will do.
  scheduler::Demand demand;
  std::size_t part = 0;
  std::optional<Site> site;
  bool paused_too = false;
  bool dearer_too = false;  // Dearer offers are listed too, and not only the cheapest of each type.

  // How widely the search keeps away from offers whose machines did no work. `Market::choices` sets it.
  enum class AvoidScope : std::uint8_t { none, offer, region, backend };
  AvoidScope avoid_scope = AvoidScope::none;

  friend auto operator<=>(const OfferSearch&, const OfferSearch&) = default;
};

// The market is a plain value, as the scheduler is. Its const functions fill caches, so each thread needs its own copy.
class Market {
 public:
  void set_backend(const std::string& name, BackendInfo backend_info);
  void set_fleet(const CloudFleet& fleet);
  void remove_fleet(const std::string& name);
  const BackendInfos& backend_infos() const { return backend_infos_; }
  const std::map<std::string, CloudFleet>& fleets() const { return fleets_; }

  // Pauses an offer with exponential backoff: for 5 seconds, and twice as long each further time, up to 10 minutes.
  // Returns for how long.
  //
  // An offer with no zone pauses all zones, and one with no type pauses all of the region's types. One with no region
  // pauses the backend, or its spot offers.
  Duration pause(const Offer& offer, const std::string& cause, Time now);
  // Forgets the pauses over the offer that have ended, so that the next pause is short again.
  void reset_backoff(const Offer& offer);
  std::vector<std::string> paused_zones(const Offer& offer) const;
  std::optional<std::string> why_paused(const Offer& offer) const;

  // Records that a machine of that offer did no work. For some hours any other offer comes first. After two such offers
  // in a region or a backend, so does any other region or backend.
  void distrust(const Offer& offer, Time now);
  void trust(const Offer& offer);
  void forget_failures();

  // Ends the pauses, the distrust and the records of hardware whose time is up. Returns when a pause or a record next
  // ends.
  std::optional<Time> expire(Time now);

  // Records what a machine turned out to have. For an hour, others of its type are expected to have the same.
  void record_hardware(const Offer& offer, const Hardware& found, Time now);
  Hardware hardware_for(const CloudFleet& fleet, InstanceSpec instance_spec) const;

  // Returns the cheapest offer that holds one job, and after it the cheapest offers that hold ever more of them.
  Choices choices(const OfferSearch& query) const;

  // Returns the fleets that the run may grow, or whose fixed nodes it may use.
  std::vector<const CloudFleet*> fleets_for(const scheduler::Demand& demand) const;

  // Returns the least that machines for the run's jobs cost an hour, counting paused offers too.
  std::optional<Microdollars> least_price(const scheduler::Demand& demand, const std::optional<Site>& site) const;

  // Returns whether a catalog that might have an offer is yet to be read.
  bool is_undecided() const;

  // Explains which filters removed the offers, for a search that found no choices.
  std::string why_none(const OfferSearch& query, const CloudFleet& fleet) const;

  // Returns the offers that the fleet's own settings allow. The fleet need not have been set.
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
  // An offer's backend, region, type, whether it is spot, and zone.
  using PauseKey = std::tuple<std::string, std::string, std::string, bool, std::string>;

  static PauseKey key_of(const Offer& offer);
  static PauseKey key_in_any_zone(const Offer& offer);
  static std::array<PauseKey, 5> keys_over(const Offer& offer);
  const Pause* pause_of(const Offer& offer) const;
  bool is_distrusted(const Offer& offer, OfferSearch::AvoidScope avoid_scope) const;
  std::optional<Offer> offer_of(const std::string& backend, const Catalog::Listing& listing, const OfferSearch& query,
                                const CloudFleet& fleet) const;
  std::vector<Offer> filter_offers(const OfferSearch& query, const CloudFleet& fleet,
                                   std::vector<FilterCount>* removals) const;
  ChoicePtr choice_of(const CloudFleet& fleet, const Offer& offer) const;
  void clear_caches();

  BackendInfos backend_infos_;
  std::map<std::string, CloudFleet> fleets_;
  std::map<PauseKey, Pause> pauses_;
  std::map<PauseKey, Time> distrusted_;  // The time until which each offer is distrusted.
  // By backend and type, when the record expires and what it says.
  std::map<std::pair<std::string, MachineType>, std::pair<Time, Hardware>> observed_hardware_;
  mutable std::map<OfferSearch, Choices> choices_;
  mutable std::map<std::pair<std::string, Offer>, ChoicePtr> choice_by_offer_;
};

// Returns what keeping a rented machine up is worth to a job whose cheapest machine of its own costs `alone`.
Microdollars worth_of(Microdollars alone);

}  // namespace inspan::autoscaler
