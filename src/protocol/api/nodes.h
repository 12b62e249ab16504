// The routes that join, drain, reset, price and remove nodes, and that record the hosts of an SSH fleet.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/model/fleet.h"
#include "protocol/api/accounts.h"
#include "protocol/api/cluster.h"
#include "protocol/api/route.h"

namespace inspan::api {

struct JoinTokenRequest {
  std::string fleet = "default";
  Duration lasts_ms = std::chrono::hours(24);
};
INSPAN_FIELDS(JoinTokenRequest, fleet, lasts_ms)

inline constexpr Route<None, JoinTokenRequest, NewToken> kJoinToken{
    {"POST", "/api/v1/nodes/tokens", "createJoinToken", Access::admin,
     "Makes a token with which any number of nodes can join a fleet until it expires"}};

struct JoinRequest {
  int protocol = 0;
  std::string name;
  std::string token_hash;  // The hash of the token that the agent has made for itself.
};
INSPAN_FIELDS(JoinRequest, protocol, name, token_hash)

inline constexpr Route<None, JoinRequest, None> kJoin{
    {"POST", "/api/v1/agent/join", "joinNode", Access::joiner, "Registers a node's own token; it may be repeated"}};

inline constexpr Route<Named, None, None> kDrainNode{
    {"POST", "/api/v1/nodes/{name}/drain", "drainNode", Access::admin, "Gives a node no new work; its jobs run on"}};

inline constexpr Route<Named, None, None> kResumeNode{
    {"POST", "/api/v1/nodes/{name}/resume", "resumeNode", Access::admin, "Gives a node work again"}};

inline constexpr Route<Named, None, None> kAllowUnisolated{
    {"PUT", "/api/v1/nodes/{name}/unisolated", "allowUnisolated", Access::admin,
     "Lets a node take ordinary users' jobs though it cannot keep jobs off each other's GPUs"}};

inline constexpr Route<Named, None, None> kForbidUnisolated{{"DELETE", "/api/v1/nodes/{name}/unisolated",
                                                             "forbidUnisolated", Access::admin,
                                                             "Takes that back; its jobs run on"}};

struct PriceRequest {
  std::optional<double> price;  // Dollars an hour. Null removes the price.
};
INSPAN_FIELDS(PriceRequest, price)

inline constexpr Route<Named, PriceRequest, None> kPriceNode{
    {"PUT", "/api/v1/nodes/{name}/price", "priceNode", Access::admin, "Says what one of your own machines costs"}};

struct GpuParams {
  std::string name;
  int gpu = 0;
};
INSPAN_FIELDS(GpuParams, name, gpu)

inline constexpr Route<GpuParams, None, None> kDrainGpu{
    {"POST", "/api/v1/nodes/{name}/gpus/{gpu}/drain", "drainGpu", Access::admin, "Sets a GPU aside; its jobs run on"}};

inline constexpr Route<GpuParams, None, None> kResumeGpu{
    {"POST", "/api/v1/nodes/{name}/gpus/{gpu}/resume", "resumeGpu", Access::admin, "Returns a GPU that was set aside"}};

struct ResetRequest {
  std::optional<int> gpu;  // The index of a GPU to reset, which must have no job.
  Duration pause_ms{};     // How long to leave the driver alone, up to an hour.
};
INSPAN_FIELDS(ResetRequest, gpu, pause_ms)

inline constexpr Route<Named, ResetRequest, ResetProgress> kResetNode{
    {"POST", "/api/v1/nodes/{name}/reset", "resetNode", Access::admin,
     "Has a node let go of the GPU driver, and find and test its GPUs again. The node's `reset` shows the progress"}};

struct RemoveNodeParams {
  std::string name;
  bool force = false;
};
INSPAN_FIELDS(RemoveNodeParams, name, force)

inline constexpr Route<RemoveNodeParams, None, None> kRemoveNode{
    {"DELETE", "/api/v1/nodes/{name}", "removeNode", Access::admin,
     "Forgets a node that has no jobs, and revokes its token. With `force`, the jobs of a silent one are given up"}};

// The SSH login by which a fleet file reached a node. It is kept so that the agent can be uninstalled once the file no
// longer lists the host.
struct FleetHost {
  std::string node;
  SshLogin login;
  std::optional<SshLogin> proxy_jump;
};
INSPAN_FIELDS(FleetHost, node, login, proxy_jump)

struct FleetHosts {
  std::vector<FleetHost> hosts;
};
INSPAN_FIELDS(FleetHosts, hosts)

inline constexpr Route<Named, None, FleetHosts> kFleetHosts{{"GET", "/api/v1/fleets/{name}/hosts", "getFleetHosts",
                                                             Access::admin,
                                                             "The hosts on which a fleet file has installed an agent"}};

inline constexpr Route<Named, FleetHosts, None> kSetFleetHosts{
    {"PUT", "/api/v1/fleets/{name}/hosts", "setFleetHosts", Access::admin, "Records those hosts"}};

}  // namespace inspan::api
