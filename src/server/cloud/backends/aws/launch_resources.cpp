#include "server/cloud/backends/aws/launch_resources.h"

#include <algorithm>

#include "base/os/system.h"
#include "base/text/text.h"

namespace inspan::backends::aws {
namespace {

// The default image has NVIDIA's driver and toolkit, Docker and EFA's libraries, and also boots without a GPU.
std::string default_image_pattern(CpuArch arch) {
  return fmt::format("Deep Learning {}Base OSS Nvidia Driver GPU AMI (Ubuntu 22.04) *",
                     arch == CpuArch::arm ? "ARM64 " : "");
}

// Returns where a subnet's default route leads. A subnet that no route table names uses its VPC's main route table.
Egress egress_of(const std::string& subnet, const std::vector<Xml>& tables) {
  const Xml* own = nullptr;
  const Xml* main_table = nullptr;
  for (const Xml& table : tables) {
    for (const Xml& association : table.items("associationSet")) {
      if (association.text("subnetId") == subnet) own = &table;
      if (association.text("main") == "true") main_table = &table;
    }
  }
  if (own == nullptr && main_table == nullptr) return Egress::unknown;
  for (const Xml& route : (own != nullptr ? own : main_table)->items("routeSet")) {
    if (route.text("destinationCidrBlock") == "0.0.0.0/0" && route.text("state") == "active")
      return route.text("gatewayId").starts_with("igw-") ? Egress::internet_gateway : Egress::other;
  }
  return Egress::none;
}

// Ranks a subnet's route, with the lowest rank as the best. A machine without a public address cannot use an internet
// gateway.
int rank_of(Egress egress, bool public_ips) {
  if (egress == Egress::internet_gateway) return public_ips ? 0 : 3;
  return egress == Egress::other ? 1 : egress == Egress::unknown ? 2 : 3;
}

}  // namespace

template <class T, class Find>
Ec2Result<T> LaunchResources::cached(Cache<T>& cache, const std::string& key, Find find) {
  const std::scoped_lock lock(mutex_);
  if (os::now() > cache_cleared_at_ + std::chrono::hours(1)) {
    cache_cleared_at_ = os::now();
    images_.clear();
    subnets_.clear();
    groups_.clear();
  }
  if (cache.contains(key)) return cache.at(key);
  INSPAN_TRY_EC2(found, find());
  return cache[key] = std::move(found);
}

void LaunchResources::invalidate_cache() {
  const std::scoped_lock lock(mutex_);
  cache_cleared_at_ = {};
}

Ec2Result<Image> LaunchResources::image(const std::string& region, CpuArch arch) {
  return cached(images_, region + (arch == CpuArch::arm ? " arm" : " x86"), [&]() -> Ec2Result<Image> {
    const std::string wanted = settings_.image.value_or(default_image_pattern(arch));
    Parameters parameters{{"ImageId.1", wanted}};
    if (!wanted.starts_with("ami-")) {
      // The owners are restricted, because anybody can publish an image under any name.
      parameters = {{"Owner.1", "amazon"}, {"Owner.2", "self"}};
      add_filter(parameters, "name", {wanted});
      add_filter(parameters, "state", {"available"});
    }
    INSPAN_TRY_EC2(images, ec2_.describe(region, "DescribeImages", parameters, "imagesSet"));
    if (images.empty())
      return denied(fmt::format("{} has no image '{}'; name one with `image`", region, printable(wanted)));
    const Xml& newest =
        *std::ranges::max_element(images, {}, [](const Xml& each) { return each.text("creationDate"); });
    Image found{newest.text("imageId"), newest.text("rootDeviceName")};
    for (const Xml& disk : newest.items("blockDeviceMapping")) {
      if (disk.text("deviceName") == found.root_device) found.gigabytes = disk.number("ebs/volumeSize");
    }
    return found;
  });
}

Ec2Result<std::string> LaunchResources::find_vpc(const std::string& region) {
  const std::optional<std::string>& wanted = settings_.vpc;
  if (wanted && wanted->starts_with("vpc-")) return *wanted;
  Parameters parameters;
  add_filter(parameters, wanted ? "tag:Name" : "is-default", {wanted.value_or("true")});
  INSPAN_TRY_EC2(vpcs, ec2_.describe(region, "DescribeVpcs", parameters, "vpcSet"));
  if (vpcs.empty())
    return denied(
        fmt::format("{} has no {}", region, wanted ? "VPC named " + *wanted : "default VPC; name one with `vpc`"));
  return vpcs.front().text("vpcId");
}

Ec2Result<std::vector<Subnet>> LaunchResources::candidate_subnets(const std::string& region) {
  const std::vector<std::string>& named = settings_.subnets;
  INSPAN_TRY_EC2(vpc, named.empty() ? find_vpc(region) : std::string());
  Parameters parameters;
  named.empty() ? add_filter(parameters, "vpc-id", {vpc}) : add_filter(parameters, "subnet-id", named);
  INSPAN_TRY_EC2(all, ec2_.describe(region, "DescribeSubnets", parameters, "subnetSet"));
  // Subnets that an administrator names are trusted to have a route out, such as through a firewall.
  INSPAN_TRY_EC2(tables, named.empty() ? ec2_.describe(region, "DescribeRouteTables", parameters, "routeTableSet")
                                       : std::vector<Xml>());
  std::vector<Subnet> found;
  for (const Xml& each : all) {
    const std::string id = each.text("subnetId");
    if (!named.empty() && !contains_ignore_case(named, id)) continue;
    found.push_back({id, named.empty() ? vpc : each.text("vpcId"), each.text("availabilityZone"),
                     each.text("availabilityZoneId"), egress_of(id, tables)});
  }
  if (!found.empty()) return found;
  return denied(named.empty() ? fmt::format("{} has no subnets in {}", printable(vpc), region)
                              : fmt::format("none of the backend's `subnets` is in {}", region));
}

Ec2Result<std::vector<Subnet>> LaunchResources::subnets(const std::string& region) {
  return cached(subnets_, region, [&]() -> Ec2Result<std::vector<Subnet>> {
    INSPAN_TRY_EC2(all, candidate_subnets(region));
    const auto rank = [&](const Subnet& each) { return rank_of(each.egress, settings_.public_ips); };
    const int best = rank(std::ranges::min(all, {}, rank));
    std::erase_if(all, [&](const Subnet& each) { return rank(each) > best; });
    std::ranges::sort(all, {}, [](const Subnet& each) { return std::tie(each.zone, each.id); });
    all.erase(std::ranges::unique(all, {}, &Subnet::zone).begin(), all.end());
    return std::move(all);
  });
}

Ec2Result<std::string> LaunchResources::security_group(const std::string& region, const std::string& vpc,
                                                       const std::string& fleet, bool tunnel) {
  // The name says who may use SSH, so a group that has once let some network in is never reused with other settings.
  const std::string name =
      fmt::format("{}-{}{}", tag_, fleet, tunnel ? " ssh " + settings_.ssh_from.value_or("server") : "");
  return cached(groups_, fmt::format("{} {} {}", region, vpc, name), [&]() -> Ec2Result<std::string> {
    Parameters query;
    add_filter(query, "group-name", {name});
    add_filter(query, "vpc-id", {vpc});
    INSPAN_TRY_EC2(groups, ec2_.describe(region, "DescribeSecurityGroups", query, "securityGroupInfo"));
    Parameters parameters{
        {"GroupName", name}, {"GroupDescription", "Machines of the inspan fleet " + fleet}, {"VpcId", vpc}};
    add_tags(parameters, "security-group", {{kClusterTag, tag_}});
    INSPAN_TRY_EC2(group, groups.empty() ? ec2_.call(region, "CreateSecurityGroup", parameters) : groups.front());
    std::string id = group.text("groupId");
    const Parameters itself{
        {"GroupId", id}, {"IpPermissions.1.IpProtocol", "-1"}, {"IpPermissions.1.Groups.1.GroupId", id}};
    INSPAN_TRY_EC2(inward, ignore_duplicate(ec2_.call(region, "AuthorizeSecurityGroupIngress", itself)));
    // EFA's traffic is not IP, so the default egress rule, which allows all IP traffic, does not cover it.
    INSPAN_TRY_EC2(outward, ignore_duplicate(ec2_.call(region, "AuthorizeSecurityGroupEgress", itself)));
    return id;
  });
}

Ec2Result<std::string> LaunchResources::placement_group(const std::string& region, const std::string& zone,
                                                        const std::string& fleet) {
  const std::string name = fmt::format("{}-{}-{}", tag_, fleet, zone);
  return cached(groups_, "placement " + name, [&]() -> Ec2Result<std::string> {
    INSPAN_TRY_EC2(made, ignore_duplicate(ec2_.call(region, "CreatePlacementGroup",
                                                    {{"GroupName", name}, {"Strategy", "cluster"}})));
    return name;
  });
}

Ec2Result<int> LaunchResources::efa_count(const std::string& region, const std::string& type) {
  return cached(efa_counts_, type, [&]() -> Ec2Result<int> {
    INSPAN_TRY_EC2(types,
                   ec2_.describe(region, "DescribeInstanceTypes", {{"InstanceType.1", type}}, "instanceTypeSet"));
    if (types.empty() || types.front().text("networkInfo/efaSupported") != "true") return 0;
    return std::max(types.front().number("networkInfo/efaInfo/maximumEfaInterfaces"), 1);
  });
}

}  // namespace inspan::backends::aws
