#include "server/cloud/backends/aws/aws.h"

#include <algorithm>
#include <set>

#include <boost/algorithm/string/erase.hpp>

#include "base/os/digest.h"
#include "base/os/system.h"
#include "base/text/text.h"
#include "config/schema/codecs.h"
#include "config/task/names.h"
#include "config/task/sourcing.h"
#include "server/cloud/backends/aws/launch_resources.h"
#include "server/cloud/backends/aws/ssh_access.h"
#include "server/cloud/backends/boot.h"

namespace inspan::backends {
namespace aws {
namespace {

using Kind = BackendAnswer::Kind;

constexpr const char* kIdTag = "inspan-id";

BackendAnswer answer_of(const Ec2Result<BackendAnswer>& result) {
  return result ? *result : result.error().answer;
}

std::int64_t whole_gigabytes(Bytes size) {
  return (size + kGigabyte - Bytes{1}).value / kGigabyte.value;
}

// Returns the families of burstable instance types, whose cores are either throttled or billed on top of their price.
std::vector<std::string> burstable_families() {
  return {"t2.", "t3.", "t3a.", "t4g."};
}

// Adds the parameters that keep the bill of a spot or burstable machine within the price that was agreed to.
void add_price_limits(Parameters& parameters, const Instance& instance) {
  constexpr Microdollars kLowestMaxPrice{1001};  // EC2 refuses a tenth of a cent or less.
  const Offer& offer = instance.lease.offer;
  if (offer.spot && instance.max_price) {
    parameters["InstanceMarketOptions.SpotOptions.MaxPrice"] =
        fmt::format("{:.6f}", in_dollars(std::max(*instance.max_price, kLowestMaxPrice)));
  }
  const auto is_of = [&](const std::string& family) { return offer.machine.name.starts_with(family); };
  if (std::ranges::any_of(burstable_families(), is_of)) parameters["CreditSpecification.CpuCredits"] = "standard";
}

char drive_letter(std::size_t volume) {
  return static_cast<char>('f' + volume);
}

class Aws : public Backend {
 public:
  Aws(config::BackendSettings shared, Settings settings, Context context)
      : shared_(std::move(shared)), settings_(std::move(settings)), context_(std::move(context)) {
    if (shared_.regions.empty()) shared_.regions = {ec2_.credentials.default_region()};
  }

  BackendTraits traits() const override {
    return {.idempotent = true,
            .has_volumes = true,
            .sizes_disk = true,
            .arch = kOwnArch,
            .regions = shared_.regions,
            .listing_lag = shared_.listing_lag,
            .boot_limit = shared_.boot_timeout,
            .only_if_named = burstable_families()};
  }

  BackendAnswer create(const Instance& instance, const JoinConfig& join_config) override {
    std::string zone;
    const Ec2Result<Parameters> parameters = launch_parameters(instance, join_config, zone);
    // If the preparation failed, no machine was asked for, so a retry is safe. EC2 is eventually consistent, and may
    // not find a security group that was only just made.
    if (!parameters &&
        (parameters.error().answer.kind == Kind::unknown || parameters.error().code == "InvalidGroup.NotFound"))
      return {Kind::busy, parameters.error().answer.message};
    const Ec2Result<Xml> launched = parameters.and_then(
        [&](const Parameters& ready) { return ec2_.call(instance.lease.offer.region, "RunInstances", ready); });
    if (launched) {
      const std::string id = launched->text("instancesSet/item/instanceId");
      return id.empty() ? BackendAnswer{Kind::unknown, "EC2's answer names no instance"}
                        : BackendAnswer{.cloud_id = id, .zone = zone};
    }
    BackendAnswer refusal = launched.error().answer;
    if (refusal.kind == Kind::denied) launch_resources_.invalidate_cache();
    // The image, the subnet and the security group are the same for all of the region's offers, so a failure with them
    // holds for the whole region.
    if (!parameters && refusal.scope == BackendAnswer::Scope::offer) refusal.scope = BackendAnswer::Scope::region;
    // A lack of capacity holds for one zone, while a quota holds for the whole region.
    if (refusal.message.starts_with("no capacity")) refusal.zone = zone;
    return refusal;
  }

  BackendAnswer remove(const Instance& instance) override { return answer_of(terminate(instance)); }

  BackendAnswer list(const std::vector<std::string>& regions) override {
    std::set<std::string> all(regions.begin(), regions.end());
    all.insert(shared_.regions.begin(), shared_.regions.end());
    BackendAnswer answer;
    for (const std::string& region : all) {
      auto found = machines_in(region, std::nullopt);
      if (found) {
        std::ranges::move(*found, std::back_inserter(answer.machines));
        continue;
      }
      const BackendAnswer& failure = found.error().answer;
      answer.unlisted[region] = failure.message;
      if (answer.unlisted.size() == all.size())
        return {failure.kind, fmt::format("{}: {}", printable(region), failure.message)};
    }
    return answer;
  }

  BackendAnswer allow_server_access(const Instance& instance) override { return answer_of(renew_access(instance)); }

  BackendAnswer attach(const Instance& instance) override { return answer_of(attach_all(instance)); }
  BackendAnswer create_volume(const VolumeRecord& volume) override { return answer_of(make_volume(volume)); }

  BackendAnswer remove_volume(const VolumeRecord& volume) override {
    const Ec2Result<Xml> deleted = ec2_.call(volume.spec.region, "DeleteVolume", {{"VolumeId", volume.cloud_id}});
    // EC2 also reports a volume that was only just made as not found.
    const bool is_gone = !deleted && deleted.error().code == "InvalidVolume.NotFound" &&
                         os::now() > volume.created_at + shared_.listing_lag;
    return deleted || is_gone ? BackendAnswer() : deleted.error().answer;
  }

 private:
  Tags tags_for(Tags tags, const std::string& id, const std::string& name) const {
    tags.insert({{kClusterTag, context_.tag}, {kIdTag, id}, {"Name", "inspan-" + name}});
    return tags;
  }

  // Returns the subnet in `zone`, or if that is empty, in the first zone that is not avoided. An instance always gets
  // the same zone, so that a repeated call cannot make a second machine in another.
  Ec2Result<Subnet> subnet_for(const std::string& region, const std::string& zone,
                               const std::vector<std::string>& avoided) {
    INSPAN_TRY_EC2(subnets, launch_resources_.subnets(region));
    const auto subnet = std::ranges::find_if(subnets, [&](const Subnet& each) {
      return zone.empty() ? !contains_ignore_case(avoided, each.zone)
                          : equals_ignore_case(zone, each.zone) || equals_ignore_case(zone, each.zone_id);
    });
    if (subnet != subnets.end()) return *subnet;
    return tl::unexpected(Ec2Error{
        "",
        {Kind::unavailable, zone.empty()
                                ? "every zone has refused it of late"
                                : fmt::format("no capacity: the VPC in {} has no subnet in a zone {}", region, zone)}});
  }

  // Adds the network interfaces. EC2 gives a public address only to a machine with one interface.
  void add_interfaces(Parameters& parameters, const Subnet& subnet, const std::string& group, int efa_count) const {
    for (int card = 0; card < (settings_.public_ips ? 1 : std::max(efa_count, 1)); ++card) {
      const std::string own = fmt::format("NetworkInterface.{}.", card + 1);
      parameters.insert({{own + "DeviceIndex", card == 0 ? "0" : "1"},
                         {own + "SubnetId", subnet.id},
                         {own + "SecurityGroupId.1", group},
                         {own + "DeleteOnTermination", "true"}});
      if (efa_count > 0) parameters[own + "InterfaceType"] = card == 0 ? "efa" : "efa-only";
      if (card > 0) parameters[own + "NetworkCardIndex"] = std::to_string(card);
    }
    if (settings_.public_ips || efa_count <= 1)
      parameters["NetworkInterface.1.AssociatePublicIpAddress"] = settings_.public_ips ? "true" : "false";
  }

  Ec2Result<BackendAnswer> renew_access(const Instance& instance) {
    const Offer& offer = instance.lease.offer;
    INSPAN_TRY_EC2(subnet, subnet_for(offer.region, offer.zone, {}));
    INSPAN_TRY_EC2(group, launch_resources_.security_group(offer.region, subnet.vpc, instance.fleet, true));
    return ssh_access_.renew(offer.region, group, instance.address);
  }

  std::string user_data(const Instance& instance, const JoinConfig& join_config) const {
    BootOptions boot{.powers_off = true};
    boot.echoes_address = join_config.tunnel && ssh_access_.needs_address_echo();
    if (instance.lease.offer.spot) boot.extra_arguments = {"--spot-notices", "169.254.169.254:80"};
    for (const std::string& id : instance.volume_ids) {
      boot.devices.push_back({"/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_" + boost::erase_all_copy(id, "-"),
                              fmt::format("/dev/xvd{}", drive_letter(boot.devices.size()))});
    }
    return os::to_base64(boot_script(instance, join_config, boot));
  }

  // Returns the parameters of RunInstances, after finding or making the resources that they name. Sets `zone` to the
  // zone that was chosen.
  Ec2Result<Parameters> launch_parameters(const Instance& instance, const JoinConfig& join_config, std::string& zone) {
    const Offer& offer = instance.lease.offer;
    zone = offer.zone;
    INSPAN_TRY_EC2(subnet, subnet_for(offer.region, offer.zone, instance.avoided_zones));
    if (zone.empty()) zone = subnet.zone;
    if (join_config.tunnel && settings_.public_ips &&
        (subnet.egress == Egress::other || subnet.egress == Egress::none)) {
      return denied(
          fmt::format("no subnet of {} in {} has a route to an internet gateway, so the tunnel could not reach "
                      "a machine there; name `subnets`, or set `public_ips: false`",
                      printable(subnet.vpc), offer.region));
    }
    INSPAN_TRY_EC2(image, launch_resources_.image(offer.region, offer.machine.arch));
    INSPAN_TRY_EC2(group,
                   launch_resources_.security_group(offer.region, subnet.vpc, instance.fleet, join_config.tunnel));
    INSPAN_TRY_EC2(opened, join_config.tunnel ? ssh_access_.prepare(offer.region, group) : BackendAnswer());
    INSPAN_TRY_EC2(efa_count, instance.cluster ? launch_resources_.efa_count(offer.region, offer.machine.name) : 0);
    // The file system keeps a twentieth for itself.
    const std::int64_t disk = image.gigabytes + whole_gigabytes(offer.machine.disk.value_or(Bytes{}) * 21 / 20);
    Parameters parameters{{"ImageId", image.id},
                          {"InstanceType", offer.machine.name},
                          {"MinCount", "1"},
                          {"MaxCount", "1"},
                          {"ClientToken", instance.id},
                          {"UserData", user_data(instance, join_config)},
                          {"InstanceInitiatedShutdownBehavior", "terminate"},
                          {"MetadataOptions.HttpTokens", "required"},
                          {"MetadataOptions.HttpPutResponseHopLimit", "1"},
                          {"BlockDeviceMapping.1.DeviceName", image.root_device},
                          {"BlockDeviceMapping.1.Ebs.VolumeSize", std::to_string(disk)},
                          {"BlockDeviceMapping.1.Ebs.VolumeType", "gp3"},
                          {"BlockDeviceMapping.1.Ebs.Encrypted", "true"},
                          {"BlockDeviceMapping.1.Ebs.DeleteOnTermination", "true"}};
    add_interfaces(parameters, subnet, group, efa_count);
    for (const char* resource : {"instance", "volume"})
      add_tags(parameters, resource, tags_for(instance.tags, instance.id, instance.node));
    if (offer.spot) {
      parameters.insert({{"InstanceMarketOptions.MarketType", "spot"},
                         {"InstanceMarketOptions.SpotOptions.SpotInstanceType", "one-time"},
                         {"InstanceMarketOptions.SpotOptions.InstanceInterruptionBehavior", "terminate"}});
    }
    add_price_limits(parameters, instance);
    if (settings_.instance_profile) parameters["IamInstanceProfile.Name"] = *settings_.instance_profile;
    if (instance.reservation) {
      parameters["CapacityReservationSpecification.CapacityReservationTarget.CapacityReservationId"] =
          *instance.reservation;
    } else if (instance.cluster) {
      INSPAN_TRY_EC2(placement, launch_resources_.placement_group(offer.region, subnet.zone, instance.fleet));
      parameters["Placement.GroupName"] = placement;
    }
    return parameters;
  }

  // Lists the cluster's machines in a region, or only those with one id. A machine that is shutting down is included:
  // it costs nothing, but its jobs may still run and it still has its volumes.
  Ec2Result<std::vector<ListedInstance>> machines_in(const std::string& region, const std::optional<std::string>& id) {
    Parameters parameters{{"MaxResults", "500"}};
    add_filter(parameters, fmt::format("tag:{}", kClusterTag), {context_.tag});
    add_filter(parameters, "instance-state-name", {"pending", "running", "shutting-down", "stopping", "stopped"});
    if (id) add_filter(parameters, fmt::format("tag:{}", kIdTag), {*id});
    INSPAN_TRY_EC2(reservations, ec2_.describe(region, "DescribeInstances", parameters, "reservationSet"));
    std::vector<ListedInstance> machines;
    for (const Xml& reservation : reservations) {
      for (const Xml& instance : reservation.items("instancesSet")) {
        Tags tags;
        for (const Xml& tag : instance.items("tagSet")) tags[tag.text("key")] = tag.text("value");
        if (tags[kClusterTag] != context_.tag || tags[kIdTag] != id.value_or(tags[kIdTag])) continue;
        machines.push_back({tags[kIdTag], instance.text("instanceId"), region,
                            instance.text("placement/availabilityZone"),
                            instance.text(settings_.public_ips ? "ipAddress" : "privateIpAddress")});
      }
    }
    return machines;
  }

  Ec2Result<BackendAnswer> terminate(const Instance& instance) {
    const std::string& region = instance.lease.offer.region;
    INSPAN_TRY_EC2(listed, machines_in(region, instance.id));
    if (listed.empty() && !instance.cloud_id.empty()) listed.push_back({.cloud_id = instance.cloud_id});
    for (const ListedInstance& machine : listed) {
      INSPAN_TRY_EC2(ended, ec2_.call(region, "TerminateInstances", {{"InstanceId.1", machine.cloud_id}}));
    }
    return BackendAnswer();
  }

  Ec2Result<Xml> find_volume(const std::string& region, const std::string& id) {
    INSPAN_TRY_EC2(volumes, ec2_.describe(region, "DescribeVolumes", {{"VolumeId.1", id}}, "volumeSet"));
    if (volumes.empty()) return denied(fmt::format("{} has no volume {}", region, printable(id)));
    return volumes.front();
  }

  Ec2Result<BackendAnswer> attach_all(const Instance& instance) {
    const std::string& region = instance.lease.offer.region;
    for (std::size_t index = 0; index < instance.volume_ids.size(); ++index) {
      const std::string& id = instance.volume_ids[index];
      INSPAN_TRY_EC2(volume, find_volume(region, id));
      if (volume.text("attachmentSet/item/instanceId") == instance.cloud_id) continue;
      INSPAN_TRY_EC2(attached, ec2_.call(region, "AttachVolume",
                                         {{"VolumeId", id},
                                          {"InstanceId", instance.cloud_id},
                                          {"Device", fmt::format("/dev/sd{}", drive_letter(index))}}));
    }
    return BackendAnswer();
  }

  Ec2Result<BackendAnswer> make_volume(const VolumeRecord& volume) {
    const VolumeSpec& spec = volume.spec;
    const auto answer_for = [](const Xml& made) {
      return BackendAnswer{.cloud_id = made.text("volumeId"), .zone = made.text("availabilityZone")};
    };
    if (spec.volume_id) return find_volume(spec.region, *spec.volume_id).map(answer_for);
    INSPAN_TRY_EC2(subnet, subnet_for(spec.region, spec.zone.value_or(""), {}));
    Parameters parameters{{"AvailabilityZone", subnet.zone},
                          {"Size", std::to_string(whole_gigabytes(*spec.size))},
                          {"VolumeType", "gp3"},
                          {"Encrypted", "true"},
                          {"ClientToken", volume.id}};
    add_tags(parameters, "volume", tags_for(spec.tags, volume.id, spec.name));
    return ec2_.call(spec.region, "CreateVolume", parameters).map(answer_for);
  }

  config::BackendSettings shared_;
  Settings settings_;
  Context context_;
  Ec2 ec2_{settings_, context_.stop};
  LaunchResources launch_resources_{ec2_, settings_, context_.tag};
  SshAccess ssh_access_{ec2_, settings_, context_.stop};
};

config::Table<Settings> settings_table() {
  return {{
      row("profile", &Settings::profile, config::kCloudName, "The profile in ~/.aws to use"),
      row("image", &Settings::image, config::kText, "An AMI's id, or the pattern of the name of one of Amazon's"),
      row("vpc", &Settings::vpc, config::kCloudName, "The id or name of a VPC; the default one when left out"),
      row("subnets", &Settings::subnets, config::kCloudNames, "The ids of the only subnets to put machines in"),
      row("public_ips", &Settings::public_ips, config::kBoolean, "Whether machines get a public address"),
      row("iam_instance_profile", &Settings::instance_profile, config::kCloudName, "The role of its machines"),
      row("ssh_from", &Settings::ssh_from, config::kNetwork,
          "The network that the tunnel comes from; the server's own address when left out"),
      row("endpoint", &Settings::endpoint, config::kWebAddress, "Another address for its API"),
  }};
}

MadeBackend make_aws(const config::BackendSettings& shared, const Settings& settings, const Context& context) {
  return std::make_unique<Aws>(shared, settings, context);
}

}  // namespace
}  // namespace aws

BackendType aws_type() {
  return backend_type({.name = "aws", .default_catalog = "gpuhunt:aws", .can_tunnel = true}, aws::settings_table(),
                      aws::make_aws);
}

}  // namespace inspan::backends
