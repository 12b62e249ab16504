#include "core/model/offer.h"

#include <fmt/core.h>

#include "base/text/text.h"

namespace inspan {
namespace {

std::string in_gigabytes(Bytes size) {
  const std::int64_t tenths = (10 * size.value + kGigabyte.value / 2) / kGigabyte.value;
  return fmt::format("{}GB", static_cast<double>(tenths) / 10);
}

}  // namespace

bool OfferConstraints::allows(const Offer* offer) const {
  if (offer == nullptr) {
    return (backends.empty() || contains_ignore_case(backends, kOwnBackend) || contains_ignore_case(backends, "ssh")) &&
           regions.empty() && zones.empty() && instance_types.empty() && spot != SpotPolicy::spot;
  }
  const auto among = [](const std::vector<std::string>& names, const std::string& name) {
    return names.empty() || contains_ignore_case(names, name);
  };
  return (spot == SpotPolicy::either || offer->spot == (spot == SpotPolicy::spot)) && among(backends, offer->backend) &&
         among(regions, offer->region) && among(zones, offer->zone) && among(instance_types, offer->machine.name);
}

std::string to_text(const MachineType& machine) {
  std::string text =
      fmt::format("cpu={}:{} mem={}", name_of(machine.arch), to_text(machine.cpus), in_gigabytes(machine.memory));
  if (machine.disk) text += " disk=" + in_gigabytes(*machine.disk);
  if (machine.gpus == 0) return text;
  return fmt::format("{} gpu={}{}:{}", text, machine.gpu,
                     machine.gpu_memory ? ":" + in_gigabytes(*machine.gpu_memory) : "",
                     to_text(machine.gpu_part * machine.gpus));
}

std::string place_of(const Offer& offer) {
  const std::string& where = offer.zone.empty() ? offer.region : offer.zone;
  return where.empty() ? offer.backend : fmt::format("{} ({})", offer.backend, where);
}

std::string to_text(const Offer& offer) {
  return fmt::format("{}{} at {}", offer.spot ? "spot " : "", offer.machine.name, place_of(offer));
}

std::string_view to_text(SpotPolicy policy) {
  if (policy == SpotPolicy::either) return "auto";
  return policy == SpotPolicy::spot ? "spot" : "on-demand";
}

}  // namespace inspan
