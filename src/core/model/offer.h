// Machines on sale, the terms on which one may be taken, and one that has been.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/model/chips.h"

namespace inspan {

struct MachineType {
  std::string name;
  CpuArch arch = CpuArch::x86;
  Millicores cpus;
  Bytes memory;
  std::optional<Bytes> disk;  // absent where it is unknown or can be chosen
  int gpus = 0;
  GpuVendor vendor = GpuVendor::nvidia;
  std::string gpu;
  std::optional<Bytes> gpu_memory;  // of each; absent where it is unknown
  MilliGpus gpu_part = kWholeGpu;   // less where a slice of a card is sold as one GPU

  friend auto operator<=>(const MachineType&, const MachineType&) = default;
};
INSPAN_FIELDS(MachineType, name, arch, cpus, memory, disk, gpus, vendor, gpu, gpu_memory, gpu_part)

struct Offer {
  std::string backend;
  std::string region;
  std::string zone;  // empty where the backend has none, or has yet to choose
  bool spot = false;
  Microdollars price;  // of an hour
  MachineType machine;

  friend auto operator<=>(const Offer&, const Offer&) = default;
};
INSPAN_FIELDS(Offer, backend, region, zone, spot, price, machine)

enum class SpotPolicy : std::uint8_t { on_demand, spot, either };
INSPAN_VALUES(SpotPolicy, on_demand, spot, either)

// Which offers will do. An empty list allows any, and letter case does not matter.
struct Sourcing {
  std::vector<std::string> backends;
  std::vector<std::string> regions;
  std::vector<std::string> zones;
  std::vector<std::string> instance_types;
  std::optional<SpotPolicy> spot;  // for a run or a fleet, absent is on demand
  std::optional<Microdollars> max_price;

  // Price aside. Null stands for one of the group's own machines.
  bool allows(const Offer* offer) const;

  friend auto operator<=>(const Sourcing&, const Sourcing&) = default;
};
INSPAN_FIELDS(Sourcing, backends, regions, zones, instance_types, spot, max_price)

// What dstack's files call the backend of one's own machines.
inline constexpr const char* kOwnBackend = "remote";

struct Lease {
  Offer offer;         // with the size of the disk that it was given
  Bytes found_memory;  // by its agent
  // Work that is worth less an hour than this does better on a machine of its own than keeping this one up.
  Microdollars worth;
  std::optional<std::int64_t> sole_run;  // that it was rented for
  bool single_job = false;               // it goes once that has ended
  std::vector<std::string> volumes;      // as PROJECT/NAME
  std::optional<std::string> image;      // of a machine that is a pod, and so takes only jobs with that image

  friend bool operator==(const Lease&, const Lease&) = default;
};
INSPAN_FIELDS(Lease, offer, found_memory, worth, sole_run, single_job, volumes, image)

std::string to_text(const MachineType& machine);  // cpu=x86:8 mem=32GB disk=100GB gpu=H100:80GB:2
std::string place_of(const Offer& offer);         // aws (us-east-1a)
std::string to_text(const Offer& offer);          // spot g4dn.xlarge at aws (us-east-1a)
std::string_view to_text(SpotPolicy policy);

}  // namespace inspan
