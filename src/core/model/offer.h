// Machines that are for rent, the constraints on choosing one, and the description of one that has been chosen.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/model/gpu_models.h"
#include "core/model/run_id.h"

namespace inspan {

struct MachineType {
  std::string name;
  CpuArch arch = CpuArch::x86;
  Millicores cpus;
  Bytes memory;
  std::optional<Bytes> disk;  // Absent if the size is unknown or can be chosen.
  int gpus = 0;
  GpuVendor vendor = GpuVendor::nvidia;
  std::string gpu;
  std::optional<Bytes> gpu_memory;  // The memory of each GPU. Absent if it is unknown.
  MilliGpus gpu_part = kWholeGpu;   // Less than a whole GPU where a slice of a card is sold as one GPU.

  friend auto operator<=>(const MachineType&, const MachineType&) = default;
};
INSPAN_FIELDS(MachineType, name, arch, cpus, memory, disk, gpus, vendor, gpu, gpu_memory, gpu_part)

struct Offer {
  std::string backend;
  std::string region;
  std::string zone;  // Empty if the backend has no zones, or has yet to choose one.
  bool spot = false;
  Microdollars price;  // The price of an hour.
  MachineType machine;

  friend auto operator<=>(const Offer&, const Offer&) = default;
};
INSPAN_FIELDS(Offer, backend, region, zone, spot, price, machine)

enum class SpotPolicy : std::uint8_t { on_demand, spot, either };
INSPAN_VALUES(SpotPolicy, on_demand, spot, either)

// Which offers are acceptable. An empty list allows any value, and letter case does not matter. Fields of this type are
// stored under the name `sourcing`.
struct OfferConstraints {
  std::vector<std::string> backends;
  std::vector<std::string> regions;
  std::vector<std::string> zones;
  std::vector<std::string> instance_types;
  std::optional<SpotPolicy> spot;  // For a run or a fleet, absent means on demand.
  std::optional<Microdollars> max_price;

  // Returns whether the offer meets every constraint but the price. Null stands for one of the operator's own machines.
  bool allows(const Offer* offer) const;

  friend auto operator<=>(const OfferConstraints&, const OfferConstraints&) = default;
};
INSPAN_FIELDS(OfferConstraints, backends, regions, zones, instance_types, spot, max_price)

// The name that dstack's files give to the backend of the operator's own machines.
inline constexpr const char* kOwnBackend = "remote";

// What a rented machine is, and what it was rented for. Fields of this type are stored under the name `lease`, but have
// nothing to do with the time-limited leases of attempts or of the leader.
struct InstanceSpec {
  Offer offer;         // The offer, with the size of the disk that the machine was given.
  Bytes found_memory;  // The memory that the machine's agent found.
  // An hourly threshold. Work that is worth less does better on a machine of its own than by keeping this one up.
  Microdollars worth;
  std::optional<RunId> sole_run;     // The one run that the machine was rented for.
  bool single_job = false;           // The machine is given back once its one job has ended.
  std::vector<std::string> volumes;  // The attached volumes, each as PROJECT/NAME.
  std::optional<std::string> image;  // Set if the machine is a pod, which takes only jobs with this image.

  friend bool operator==(const InstanceSpec&, const InstanceSpec&) = default;
};
INSPAN_FIELDS(InstanceSpec, offer, found_memory, worth, sole_run, single_job, volumes, image)

// Returns text such as "cpu=x86:8 mem=32GB disk=100GB gpu=H100:80GB:2".
std::string to_text(const MachineType& machine);
std::string place_of(const Offer& offer);  // Returns text such as "aws (us-east-1a)".
std::string to_text(const Offer& offer);   // Returns text such as "spot g4dn.xlarge at aws (us-east-1a)".
std::string_view to_text(SpotPolicy policy);

}  // namespace inspan
