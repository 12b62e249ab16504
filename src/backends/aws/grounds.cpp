#include "backends/aws/grounds.h"

#include <algorithm>

#include "model/text.h"
#include "os/system.h"

namespace inspan::backends::aws {
namespace {

// It has NVIDIA's driver and toolkit, Docker and EFA's libraries, and boots without a GPU too.
std::string usual_image(CpuArch arch) {
  return fmt::format("Deep Learning {}Base OSS Nvidia Driver GPU AMI (Ubuntu 22.04) *",
                     arch == CpuArch::arm ? "ARM64 " : "");
}

Outcome<Xml> unless_duplicate(Outcome<Xml> outcome) {
  return !outcome && outcome.error().code.ends_with(".Duplicate") ? Xml() : std::move(outcome);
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
      // Anybody can publish an image under any name.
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

Outcome<std::vector<Subnet>> Grounds::subnets(const std::string& region) {
  return remembered(subnets_, region, [&]() -> Outcome<std::vector<Subnet>> {
    INSPAN_ASK(vpc, find_vpc(region));
    Fields fields;
    add_filter(fields, "vpc-id", {vpc});
    INSPAN_ASK(all, ec2_.describe(region, "DescribeSubnets", fields, "subnetSet"));
    // In each zone, one that gives public addresses if those are wanted, and else one that does not.
    std::ranges::sort(all, {}, [&](const Xml& each) {
      return std::tuple(each.text("availabilityZone"),
                        (each.text("mapPublicIpOnLaunch") == "true") != settings_.public_ips, each.text("subnetId"));
    });
    std::vector<Subnet> found;
    for (const Xml& each : all) {
      if (found.empty() || found.back().zone != each.text("availabilityZone"))
        found.push_back({each.text("subnetId"), vpc, each.text("availabilityZone"), each.text("availabilityZoneId")});
    }
    if (found.empty()) return denied(fmt::format("{} has no subnets in {}", printable(vpc), region));
    return found;
  });
}

Outcome<std::string> Grounds::security_group(const std::string& region, const std::string& vpc,
                                             const std::string& fleet, bool tunnel) {
  // A group that has once let some network in is never used without it.
  const std::string name = fmt::format("{}-{}{}", tag_, fleet, tunnel ? " ssh " + settings_.ssh_from : "");
  return remembered(groups_, region + " " + name, [&]() -> Outcome<std::string> {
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
    // EFA's traffic is not IP, so the usual rule for everything outward does not cover it.
    INSPAN_ASK(outward, unless_duplicate(ec2_.call(region, "AuthorizeSecurityGroupEgress", itself)));
    const Fields ssh{{"GroupId", id},
                     {"IpPermissions.1.IpProtocol", "tcp"},
                     {"IpPermissions.1.FromPort", "22"},
                     {"IpPermissions.1.ToPort", "22"},
                     {"IpPermissions.1.IpRanges.1.CidrIp", settings_.ssh_from}};
    INSPAN_ASK(opened, tunnel ? unless_duplicate(ec2_.call(region, "AuthorizeSecurityGroupIngress", ssh)) : Xml());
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
