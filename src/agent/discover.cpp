#include "agent/discover.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>

#include "agent/container/container.h"
#include "model/text.h"
#include "net/address.h"
#include "os/network.h"
#include "os/system.h"

namespace inspan::agent {
namespace {

Result<std::string> address_of(const std::optional<std::string>& given) {
  const std::vector<std::string> own = os::own_addresses();
  if (!given) return own.empty() ? "127.0.0.1" : own.front();
  if (net::is_ip_address(*given)) return *given;
  const auto within =
      std::ranges::find_if(own, [&](const std::string& address) { return net::is_in_network(address, *given); });
  if (within != own.end()) return *within;
  return fail(ErrorKind::invalid,
              "--address: '{}' is neither an IP address nor a network that this machine is in; it has {}",
              printable(*given), own.empty() ? "only loopback" : listed(own));
}

Result<std::optional<int>> blocks_of(const std::optional<std::string>& given, const Hardware& hardware) {
  if (!given) return std::nullopt;
  const auto gpus = static_cast<int>(hardware.gpus.size());
  const auto cores = std::max(1, static_cast<int>(hardware.cpus.value / kCore.value));
  if (given == "auto") return gpus > 0 ? gpus : cores;
  int blocks = 0;
  std::from_chars(given->data(), given->data() + given->size(), blocks);
  if (blocks < 1 || std::to_string(blocks) != *given)
    return fail(ErrorKind::invalid, "--blocks: give a number from 1, or auto");
  if (gpus % blocks != 0 || blocks > std::max(cores, gpus)) {
    return fail(ErrorKind::invalid, "--blocks: {} and {} do not make {} equal blocks", counted(gpus, "GPU"),
                counted(cores, "core"), blocks);
  }
  return blocks;
}

}  // namespace

Result<Description> describe_node(const flags::AgentFlags& given, const gpus::Devices& devices) {
  INSPAN_TRY(offer, flags::read_offer(given.offer));
  INSPAN_TRY(address, address_of(given.address));
  const cgroups::Capacity own = cgroups::own_capacity();
  Description description{{.arch = kOwnArch,
                           .cpus = offer.cpus.value_or(own.cpus),
                           .memory = offer.memory.value_or(own.memory),
                           .gpus = devices.found(),
                           .problems = devices.problems(),
                           .address = address,
                           .as_root = ::geteuid() == 0}};
  Hardware& hardware = description.hardware;
  INSPAN_TRY(blocks, blocks_of(given.blocks, hardware));
  hardware.blocks = blocks;
  for (const std::string& label : given.labels) {
    const std::size_t equals = label.find('=');
    if (equals == 0 || equals == std::string::npos)
      return fail(ErrorKind::invalid, "--label: write NAME=VALUE, such as rack=r1");
    hardware.labels[label.substr(0, equals)] = label.substr(equals + 1);
  }
  if (given.kubernetes && given.kubernetes != "beside" && given.kubernetes != "only")
    return fail(ErrorKind::invalid, "--kubernetes: give beside or only");
  if (given.kubernetes) hardware.pods = given.kubernetes == "only" ? Pods::only : Pods::beside;
  if (given.in_pod) {
    hardware.container_engine = "Kubernetes";
    hardware.as_root = true;
    api::Caller& image = description.pod_image.emplace(api::Caller{.environment = os::environment()});
    image.environment.erase(kTokenVariable);
    if (const std::string folder = os::absolute("."); folder != "/") image.directory = folder;
  } else if (const auto engine = container::find_engine(); !engine) {
    hardware.problems.push_back(engine.error().message);
  } else if (*engine) {
    hardware.container_engine = (*engine)->name;
    description.engine = (*engine)->socket;
  }
  return description;
}

Host prepare_host(const Identity& identity, const Description& description) {
  Hardware hardware = description.hardware;
  cgroups::NodeGroup node;
  if (!description.pod_image && hardware.pods != Pods::only)
    node = cgroups::prepare_node("inspan-" + identity.incarnation, {hardware.cpus, hardware.memory});
  hardware.enforcement = std::move(node.enforcement);
  return {identity.cluster, "", std::move(hardware), std::move(node.group), description.engine, description.pod_image};
}

}  // namespace inspan::agent
