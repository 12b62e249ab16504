// The routes for fleets that rent their machines, and for volumes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/model/instance.h"
#include "protocol/api/accounts.h"
#include "protocol/api/offers.h"
#include "protocol/api/routes.h"

namespace inspan::api {

struct FleetParams {
  bool dry_run = false;
};
INSPAN_FIELDS(FleetParams, dry_run)

// What applying a fleet file would do.
struct FleetPlan {
  std::string name;
  bool is_new = true;
  int machines = 0;               // How many machines the fleet has now.
  std::vector<OfferView> offers;  // The first few of the cheapest offers of each instance type.
  std::int64_t types = 0;
  int rents = 0;             // How many machines of the first offer the fleet would rent at once.
  double hourly_price = 0;   // The price of those machines together.
  double highest_price = 0;  // The most that one machine could cost, at today's prices.
  bool suspended = false;    // The fleet rents nothing until it is resumed.
};
INSPAN_FIELDS(FleetPlan, name, is_new, machines, offers, types, rents, hourly_price, highest_price, suspended)

inline constexpr Route<FleetParams, FleetFile, FleetPlan> kSetFleet{
    {"PUT", "/api/v1/fleets", "setFleet", Access::admin, "Makes or changes a fleet that rents its machines"}};

inline constexpr Route<Named, None, None> kDeleteFleet{{"DELETE", "/api/v1/fleets/{name}", "deleteFleet", Access::admin,
                                                        "Has such a fleet give back each machine once it is idle"}};

inline constexpr Route<Named, None, None> kResumeFleet{{"POST", "/api/v1/fleets/{name}/resume", "resumeFleet",
                                                        Access::admin,
                                                        "Lets a fleet rent again after its machines kept failing"}};

inline constexpr Route<Named, None, Raw> kAgentProgram{{"GET", "/api/v1/agent/programs/{name}", "getProgram",
                                                        Access::joiner,
                                                        "One of the agent's programs, for a new machine"}};

struct VolumeView {
  std::string name;
  std::string backend;
  std::string region;
  std::optional<std::string> availability_zone;
  std::optional<Bytes> size_bytes;
  VolumeStatus status = VolumeStatus::creating;
  std::optional<std::string> volume_id;
  std::optional<std::string> node;  // The node that the volume is attached to.
  std::optional<std::string> error;
  Time created_at;
};
INSPAN_FIELDS(VolumeView, name, backend, region, availability_zone, size_bytes, status, volume_id, node, error,
              created_at)

struct ApplyVolumeParams {
  std::optional<std::string> project;
  bool dry_run = false;
};
INSPAN_FIELDS(ApplyVolumeParams, project, dry_run)

struct VolumeParams {
  std::string name;
  std::optional<std::string> project;
};
INSPAN_FIELDS(VolumeParams, name, project)

inline constexpr Route<ProjectParams, None, std::vector<VolumeView>> kVolumes{
    {"GET", "/api/v1/volumes", "listVolumes", Access::viewer, "The project's volumes"}};

inline constexpr Route<ApplyVolumeParams, VolumeFile, None> kSetVolume{
    {"PUT", "/api/v1/volumes", "setVolume", Access::manager, "Has a volume made; it may be repeated"}};

inline constexpr Route<VolumeParams, None, None> kDeleteVolume{
    {"DELETE", "/api/v1/volumes/{name}", "deleteVolume", Access::manager,
     "Deletes a volume and its data; one that was given by its `volume_id` is only forgotten"}};

}  // namespace inspan::api
