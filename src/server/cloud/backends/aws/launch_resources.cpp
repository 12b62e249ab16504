#include "server/cloud/backends/aws/launch_resources.h"

#include <algorithm>

#include "base/os/system.h"
#include "base/text/text.h"

namespace inspan::backends::aws {
namespace {

// The default image has NVIDIA's driver and toolkit, Docker and EFA's libraries, and also boots without a GPU.
std::string usual_image(CpuArch arch) {
  return fmt::format("Deep Learning {}Base OSS Nvidia Driver GPU AMI (Ubuntu 22.04) *",
                     arch == CpuArch::arm ? "ARM64 " : "");
}

// Returns where a subnet's default route leads. A subnet that no route table names uses its VPC's main route table.
Exit exit_of(const std::string& subnet, const std::vector<Xml>& tables) {
  const Xml* own = nullptr;
  const Xml* main_table = nullptr;
  for (const Xml& table : tables) {
    for (const Xml& association : table.items("associationSet")) {
      if (association.text("subnetId") == subnet) own = &table;
      if (association.text("main") == "true") main_table = &table;
    }
  }
  if (own == nullptr && main_table == nullptr) return Exit::unknown;
  for (const Xml& route : (own != nullptr ? own : main_table)->items("routeSet")) {
    if (route.text("destinationCidrBlock") == "0.0.0.0/0" && route.text("state") == "active")
      return route.text("gatewayId").starts_with("igw-") ? Exit::internet_gateway : Exit::other;
  }
  return Exit::none;
}

// Ranks a subnet's route, with the lowest rank as the best. A machine without a public address cannot use an internet
// gateway.
int rank_of(Exit exit, bool public_ips) {
  if (exit == Exit::internet_gateway) return public_ips ? 0 : 3;
  return exit == Exit::other ? 1 : exit == Exit::unknown ? 2 : 3;
}

}  // namespace

template <class T, class Find>
Outcome<T> Grounds::remembered(Known<T>& known, const std::string& key, Find find) {
  const std::scoped_lock lock(mutex_);
  if (os::now() > known_since_ + std::chrono::hours(1)) {
    known_since_ = os::now();
    images_.clear();
    subnets_.clear();
    groups_.clear();
  }
  if (known.contains(key)) return known.at(key);
  INSPAN_ASK(found, find());
  return known[key] = std::move(found);
}

void Grounds::forget() {
  const std::scoped_lock lock(mutex_);
  known_since_ = {};
}

Outcome<Image> Grounds::image(const std::string& region, CpuArch arch) {
  return remembered(images_, region, [&]() -> Outcome<Image> {
    const std::string wanted = settings_.image.value_or(usual_image(arch));
    Fields fields{{"ImageId.1", wanted}};
    if (!wanted.starts_with("ami-")) {
      // The owners are restricted, because anybody can publish an image under any name.
      fields = {{"Owner.1", "amazon"}, {"Owner.2", "self"}};
      add_filter(fields, "name", {wanted});
      add_filter(fields, "state", {"available"});
    }
    INSPAN_ASK(images, ec2_.describe(region, "DescribeImages", fields, "imagesSet"));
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

Outcome<std::string> Grounds::find_vpc(const std::string& region) {
  const std::optional<std::string>& wanted = settings_.vpc;
  if (wanted && wanted->starts_with("vpc-")) return *wanted;
  Fields fields;
  add_filter(fields, wanted ? "tag:Name" : "is-default", {wanted.value_or("true")});
  INSPAN_ASK(vpcs, ec2_.describe(region, "DescribeVpcs", fields, "vpcSet"));
  if (vpcs.empty())
    return denied(
        fmt::format("{} has no {}", region, wanted ? "VPC named " + *wanted : "default VPC; name one with `vpc`"));
  return vpcs.front().text("vpcId");
}

Outcome<std::vector<Subnet>> Grounds::candidate_subnets(const std::string& region) {
  const std::vector<std::string>& named = settings_.subnets;
  INSPAN_ASK(vpc, named.empty() ? find_vpc(region) : std::string());
  Fields fields;
  named.empty() ? add_filter(fields, "vpc-id", {vpc}) : add_filter(fields, "subnet-id", named);
  INSPAN_ASK(all, ec2_.describe(region, "DescribeSubnets", fields, "subnetSet"));
  // Subnets that an administrator names are trusted to have a route out, such as through a firewall.
  INSPAN_ASK(tables, named.empty() ? ec2_.describe(region, "DescribeRouteTables", fields, "routeTableSet")
                                   : std::vector<Xml>());
  std::vector<Subnet> found;
  for (const Xml& each : all) {
    const std::string id = each.text("subnetId");
    if (!named.empty() && !has_name(named, id)) continue;
    found.push_back({id, named.empty() ? vpc : each.text("vpcId"), each.text("availabilityZone"),
                     each.text("availabilityZoneId"), exit_of(id, tables)});
  }
  if (!found.empty()) return found;
  return denied(named.empty() ? fmt::format("{} has no subnets in {}", printable(vpc), region)
                              : fmt::format("none of the backend's `subnets` is in {}", region));
}

Outcome<std::vector<Subnet>> Grounds::subnets(const std::string& region) {
  return remembered(subnets_, region, [&]() -> Outcome<std::vector<Subnet>> {
    INSPAN_ASK(all, candidate_subnets(region));
    const auto rank = [&](const Subnet& each) { return rank_of(each.exit, settings_.public_ips); };
    const int best = rank(std::ranges::min(all, {}, rank));
    std::erase_if(all, [&](const Subnet& each) { return rank(each) > best; });
    std::ranges::sort(all, {}, [](const Subnet& each) { return std::tie(each.zone, each.id); });
    all.erase(std::ranges::unique(all, {}, &Subnet::zone).begin(), all.end());
    return std::move(all);
  });
}

Outcome<std::string> Grounds::security_group(const std::string& region, const std::string& vpc,
                                             const std::string& fleet, bool tunnel) {
  // The name says who may use SSH, so a group that has once let some network in is never reused with other settings.
  const std::string name =
      fmt::format("{}-{}{}", tag_, fleet, tunnel ? " ssh " + settings_.ssh_from.value_or("server") : "");
  return remembered(groups_, fmt::format("{} {} {}", region, vpc, name), [&]() -> Outcome<std::string> {
    Fields query;
    add_filter(query, "group-name", {name});
    add_filter(query, "vpc-id", {vpc});
    INSPAN_ASK(groups, ec2_.describe(region, "DescribeSecurityGroups", query, "securityGroupInfo"));
    Fields fields{{"GroupName", name}, {"GroupDescription", "Machines of the inspan fleet " + fleet}, {"VpcId", vpc}};
    add_tags(fields, "security-group", {{kClusterTag, tag_}});
    INSPAN_ASK(group, groups.empty() ? ec2_.call(region, "CreateSecurityGroup", fields) : groups.front());
    std::string id = group.text("groupId");
    const Fields itself{
        {"GroupId", id}, {"IpPermissions.1.IpProtocol", "-1"}, {"IpPermissions.1.Groups.1.GroupId", id}};
    INSPAN_ASK(inward, unless_duplicate(ec2_.call(region, "AuthorizeSecurityGroupIngress", itself)));
    // EFA's traffic is not IP, so the default egress rule, which allows all IP traffic, does not cover it.
    INSPAN_ASK(outward, unless_duplicate(ec2_.call(region, "AuthorizeSecurityGroupEgress", itself)));
    return id;
  });
}

Outcome<std::string> Grounds::placement_group(const std::string& region, const std::string& zone,
                                              const std::string& fleet) {
  const std::string name = fmt::format("{}-{}-{}", tag_, fleet, zone);
  return remembered(groups_, "placement " + name, [&]() -> Outcome<std::string> {
    INSPAN_ASK(made, unless_duplicate(
                         ec2_.call(region, "CreatePlacementGroup", {{"GroupName", name}, {"Strategy", "cluster"}})));
    return name;
  });
}

Outcome<int> Grounds::efas(const std::string& region, const std::string& type) {
  return remembered(efas_, type, [&]() -> Outcome<int> {
    INSPAN_ASK(types, ec2_.describe(region, "DescribeInstanceTypes", {{"InstanceType.1", type}}, "instanceTypeSet"));
    if (types.empty() || types.front().text("networkInfo/efaSupported") != "true") return 0;
    return std::max(types.front().number("networkInfo/efaInfo/maximumEfaInterfaces"), 1);
  });
}

}  // namespace inspan::backends::aws
