#include "protocol/api/offers.h"

#include "base/json/codec_impl.h"
#include "protocol/api/renting.h"

INSPAN_JSON(inspan::api::OfferQuery);
INSPAN_JSON(inspan::api::Offers);
INSPAN_JSON(inspan::api::FleetParams);
INSPAN_JSON(inspan::api::FleetPlan);
INSPAN_JSON(inspan::api::VolumeParams);
INSPAN_JSON(inspan::api::ApplyVolumeParams);
INSPAN_JSON(inspan::api::VolumeView);
INSPAN_JSON(std::vector<inspan::api::VolumeView>);

namespace inspan::api {

OfferView view_of(const Offer& offer) {
  const MachineType& machine = offer.machine;
  const auto mebibytes = [](Bytes size) { return size.value / kMegabyte.value; };
  const double part = static_cast<double>(machine.gpu_part.value) / kWholeGpu.value;
  OfferedGpu gpu{machine.gpu, machine.vendor, std::nullopt, part};
  if (machine.gpu_memory) gpu.memory_mib = mebibytes(*machine.gpu_memory);
  OfferView view{.backend = offer.backend,
                 .region = offer.region,
                 .price = in_dollars(offer.price),
                 .instance = {machine.name,
                              {.cpus = static_cast<double>(machine.cpus.value) / kCore.value,
                               .cpu_arch = machine.arch,
                               .memory_mib = mebibytes(machine.memory),
                               .spot = offer.spot,
                               .gpus = std::vector(machine.gpus, gpu),
                               .description = to_text(machine) + (offer.spot ? " (spot)" : "")}}};
  if (machine.disk) view.instance.resources.disk = {mebibytes(*machine.disk)};
  if (machine.gpus > 0)
    view.price_per_gpu = in_dollars(offer.price * kWholeGpu.value / (machine.gpu_part.value * machine.gpus));
  if (!offer.zone.empty()) view.availability_zones = {offer.zone};
  return view;
}

}  // namespace inspan::api
