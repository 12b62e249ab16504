// Finds or creates the resources that a machine is launched with: its image, subnet, security group and placement
// group.
#pragma once

#include <cstdint>
#include <functional>
#include <mutex>

#include "server/cloud/backends/aws/ec2.h"

namespace inspan::backends::aws {

inline constexpr const char* kClusterTag = "inspan-cluster";

struct Image {
  std::string id;
  std::string root_device;
  int gigabytes = 0;
};

// Where a subnet's default route leads. `other` is a NAT gateway, a transit gateway or the like.
enum class Egress : std::uint8_t { unknown, internet_gateway, other, none };

struct Subnet {
  std::string id;
  std::string vpc;
  std::string zone;
  std::string zone_id;
  Egress egress = Egress::unknown;
};

// A cache of those resources, which looks each one up at most once an hour. Any thread may call it.
class LaunchResources {
 public:
  LaunchResources(Ec2& ec2, const Settings& settings, std::string tag)
      : ec2_(ec2), settings_(settings), tag_(std::move(tag)) {}

  Ec2Result<Image> image(const std::string& region, CpuArch arch);

  // Returns the subnets with the best route to the internet, one in each zone, sorted by the zones' names.
  Ec2Result<std::vector<Subnet>> subnets(const std::string& region);

  // Returns the id of the fleet's security group, which lets in the fleet's own machines. `SshAccess` adds the rule for
  // a tunnel.
  Ec2Result<std::string> security_group(const std::string& region, const std::string& vpc, const std::string& fleet,
                                        bool tunnel);
  Ec2Result<std::string> placement_group(const std::string& region, const std::string& zone, const std::string& fleet);

  // Returns how many Elastic Fabric Adapter (EFA) interfaces the instance type can have.
  Ec2Result<int> efa_count(const std::string& region, const std::string& type);

  // Empties the cache. This is called after a denial, whose cause may be a cached resource that has since been deleted.
  void invalidate_cache();

 private:
  template <class T>
  using Cache = std::map<std::string, T>;

  template <class T, class Find>
  Ec2Result<T> cached(Cache<T>& cache, const std::string& key, Find find);
  Ec2Result<std::string> find_vpc(const std::string& region);
  Ec2Result<std::vector<Subnet>> candidate_subnets(const std::string& region);

  Ec2& ec2_;
  const Settings& settings_;
  std::string tag_;
  std::mutex mutex_;  // The lock is held during calls to EC2, so that concurrent launches create only one group.
  Time cache_cleared_at_;
  Cache<Image> images_;
  Cache<std::vector<Subnet>> subnets_;
  Cache<std::string> groups_;
  Cache<int> efa_counts_;
};

}  // namespace inspan::backends::aws
