#include "server/cloud/backends/aws/aws.h"

#include <algorithm>
#include <set>

#include <boost/algorithm/string/erase.hpp>

#include "base/os/digest.h"
#include "base/os/system.h"
#include "base/text/text.h"
#include "server/cloud/backends/aws/launch_resources.h"
#include "server/cloud/backends/aws/ssh_access.h"
#include "server/cloud/backends/boot.h"

namespace inspan::backends {
namespace aws {
namespace {

using Kind = Answer::Kind;

constexpr const char* kIdTag = "inspan-id";

Answer answer_of(const Outcome<Answer>& outcome) {
  return outcome ? *outcome : outcome.error().answer;
}

std::int64_t whole_gigabytes(Bytes size) {
  return (size + kGigabyte - Bytes{1}).value / kGigabyte.value;
}

// Returns the families of burstable instance types, whose cores are either throttled or billed on top of their price.
std::vector<std::string> burstable_families() {
  return {"t2.", "t3.", "t3a.", "t4g."};
}

// Adds the parameters that keep the bill of a spot or burstable machine within the price that was agreed to.
void add_price_terms(Fields& fields, const Rental& rental) {
  constexpr Microdollars kLowestMaxPrice{1001};  // EC2 refuses a tenth of a cent or less.
  const Offer& offer = rental.lease.offer;
  if (offer.spot && rental.max_price) {
    fields["InstanceMarketOptions.SpotOptions.MaxPrice"] =
        fmt::format("{:.6f}", in_dollars(std::max(*rental.max_price, kLowestMaxPrice)));
  }
  const auto is_of = [&](const std::string& family) { return offer.machine.name.starts_with(family); };
  if (std::ranges::any_of(burstable_families(), is_of)) fields["CreditSpecification.CpuCredits"] = "standard";
}

char drive_letter(std::size_t volume) {
  return static_cast<char>('f' + volume);
}

class Aws : public Backend {
 public:
  Aws(config::BackendSettings settings, Context context)
      : settings_(std::move(settings)), context_(std::move(context)) {
    if (settings_.regions.empty()) settings_.regions = {ec2_.credentials.default_region()};
  }

  Traits traits() const override {
    return {.idempotent = true,
            .has_volumes = true,
            .sizes_disk = true,
            .arch = kOwnArch,
            .regions = settings_.regions,
            .listing_lag = settings_.listing_lag,
            .boot_limit = settings_.boot_timeout,
            .only_if_named = burstable_families()};
  }

  Answer create(const Rental& rental, const Joining& joining) override {
    std::string zone;
    const Outcome<Fields> fields = launch_of(rental, joining, zone);
    // If the preparation failed, no machine was asked for, so a retry is safe. EC2 is eventually consistent, and may
    // not find a security group that was only just made.
    if (!fields && (fields.error().answer.kind == Kind::unknown || fields.error().code == "InvalidGroup.NotFound"))
      return {Kind::busy, fields.error().answer.message};
    const Outcome<Xml> launched = fields.and_then(
        [&](const Fields& ready) { return ec2_.call(rental.lease.offer.region, "RunInstances", ready); });
    if (launched) {
      const std::string id = launched->text("instancesSet/item/instanceId");
      return id.empty() ? Answer{Kind::unknown, "EC2's answer names no instance"}
                        : Answer{.cloud_id = id, .zone = zone};
    }
    Answer refusal = launched.error().answer;
    if (refusal.kind == Kind::denied) grounds_.forget();
    // The image, the subnet and the security group are the same for all of the region's offers, so a failure with them
    // holds for the whole region.
    if (!fields && refusal.scope == Answer::Scope::offer) refusal.scope = Answer::Scope::region;
    // A lack of capacity holds for one zone, while a quota holds for the whole region.
    if (refusal.message.starts_with("no capacity")) refusal.zone = zone;
    return refusal;
  }

  Answer remove(const Rental& rental) override { return answer_of(terminate(rental)); }

  Answer list(const std::vector<std::string>& regions) override {
    std::set<std::string> all(regions.begin(), regions.end());
    all.insert(settings_.regions.begin(), settings_.regions.end());
    Answer answer;
    for (const std::string& region : all) {
      auto found = machines_in(region, std::nullopt);
      if (found) {
        std::ranges::move(*found, std::back_inserter(answer.machines));
        continue;
      }
      const Answer& failure = found.error().answer;
      answer.unlisted[region] = failure.message;
      if (answer.unlisted.size() == all.size())
        return {failure.kind, fmt::format("{}: {}", printable(region), failure.message)};
    }
    return answer;
  }

  Answer admit_server(const Rental& rental) override { return answer_of(renew_access(rental)); }

  Answer attach(const Rental& rental) override { return answer_of(attach_all(rental)); }
  Answer create_volume(const VolumeRecord& volume) override { return answer_of(make_volume(volume)); }

  Answer remove_volume(const VolumeRecord& volume) override {
    const Outcome<Xml> deleted = ec2_.call(volume.spec.region, "DeleteVolume", {{"VolumeId", volume.cloud_id}});
    // EC2 also reports a volume that was only just made as not found.
    const bool is_gone = !deleted && deleted.error().code == "InvalidVolume.NotFound" &&
                         os::now() > volume.created_at + settings_.listing_lag;
    return deleted || is_gone ? Answer() : deleted.error().answer;
  }

 private:
  Tags tags_for(Tags tags, const std::string& id, const std::string& name) const {
    tags.insert({{kClusterTag, context_.tag}, {kIdTag, id}, {"Name", "inspan-" + name}});
    return tags;
  }

  // Returns the subnet in `zone`, or if that is empty, in the first zone that is not avoided. An instance always gets
  // the same zone, so that a repeated call cannot make a second machine in another.
  Outcome<Subnet> subnet_for(const std::string& region, const std::string& zone,
                             const std::vector<std::string>& avoided) {
    INSPAN_ASK(subnets, grounds_.subnets(region));
    const auto subnet = std::ranges::find_if(subnets, [&](const Subnet& each) {
      return zone.empty() ? !has_name(avoided, each.zone)
                          : same_letters(zone, each.zone) || same_letters(zone, each.zone_id);
    });
    if (subnet != subnets.end()) return *subnet;
    return tl::unexpected(Refusal{
        "",
        {Kind::unavailable, zone.empty()
                                ? "every zone has refused it of late"
                                : fmt::format("no capacity: the VPC in {} has no subnet in a zone {}", region, zone)}});
  }

  // Adds the network interfaces. EC2 gives a public address only to a machine with one interface.
  void add_interfaces(Fields& fields, const Subnet& subnet, const std::string& group, int efas) const {
    for (int card = 0; card < (settings_.public_ips ? 1 : std::max(efas, 1)); ++card) {
      const std::string own = fmt::format("NetworkInterface.{}.", card + 1);
      fields.insert({{own + "DeviceIndex", card == 0 ? "0" : "1"},
                     {own + "SubnetId", subnet.id},
                     {own + "SecurityGroupId.1", group},
                     {own + "DeleteOnTermination", "true"}});
      if (efas > 0) fields[own + "InterfaceType"] = card == 0 ? "efa" : "efa-only";
      if (card > 0) fields[own + "NetworkCardIndex"] = std::to_string(card);
    }
    if (settings_.public_ips || efas <= 1)
      fields["NetworkInterface.1.AssociatePublicIpAddress"] = settings_.public_ips ? "true" : "false";
  }

  Outcome<Answer> renew_access(const Rental& rental) {
    const Offer& offer = rental.lease.offer;
    INSPAN_ASK(subnet, subnet_for(offer.region, offer.zone, {}));
    INSPAN_ASK(group, grounds_.security_group(offer.region, subnet.vpc, rental.fleet, true));
    return ssh_access_.renew(offer.region, group, rental.address);
  }

  std::string user_data(const Rental& rental, const Joining& joining) const {
    Boot boot{.powers_off = true};
    boot.echoes_address = joining.tunnel && ssh_access_.may_ask();
    if (rental.lease.offer.spot) boot.more_arguments = {"--spot-notices", "169.254.169.254:80"};
    for (const std::string& id : rental.volume_ids) {
      boot.devices.push_back({"/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_" + boost::erase_all_copy(id, "-"),
                              fmt::format("/dev/xvd{}", drive_letter(boot.devices.size()))});
    }
    return os::to_base64(boot_script(rental, joining, boot));
  }

  // Returns the parameters of RunInstances, after finding or making the resources that they name. Sets `zone` to the
  // zone that was chosen.
  Outcome<Fields> launch_of(const Rental& rental, const Joining& joining, std::string& zone) {
    const Offer& offer = rental.lease.offer;
    zone = offer.zone;
    INSPAN_ASK(subnet, subnet_for(offer.region, offer.zone, rental.avoided_zones));
    if (zone.empty()) zone = subnet.zone;
    if (joining.tunnel && settings_.public_ips && (subnet.exit == Exit::other || subnet.exit == Exit::none)) {
      return denied(
          fmt::format("no subnet of {} in {} has a route to an internet gateway, so the tunnel could not reach "
                      "a machine there; name `subnets`, or set `public_ips: false`",
                      printable(subnet.vpc), offer.region));
    }
    INSPAN_ASK(image, grounds_.image(offer.region, offer.machine.arch));
    INSPAN_ASK(group, grounds_.security_group(offer.region, subnet.vpc, rental.fleet, joining.tunnel));
    INSPAN_ASK(opened, joining.tunnel ? ssh_access_.prepare(offer.region, group) : Answer());
    INSPAN_ASK(efas, rental.cluster ? grounds_.efas(offer.region, offer.machine.name) : 0);
    // The file system keeps a twentieth for itself.
    const std::int64_t disk = image.gigabytes + whole_gigabytes(offer.machine.disk.value_or(Bytes{}) * 21 / 20);
    Fields fields{{"ImageId", image.id},
                  {"InstanceType", offer.machine.name},
                  {"MinCount", "1"},
                  {"MaxCount", "1"},
                  {"ClientToken", rental.id},
                  {"UserData", user_data(rental, joining)},
                  {"InstanceInitiatedShutdownBehavior", "terminate"},
                  {"MetadataOptions.HttpTokens", "required"},
                  {"MetadataOptions.HttpPutResponseHopLimit", "1"},
                  {"BlockDeviceMapping.1.DeviceName", image.root_device},
                  {"BlockDeviceMapping.1.Ebs.VolumeSize", std::to_string(disk)},
                  {"BlockDeviceMapping.1.Ebs.VolumeType", "gp3"},
                  {"BlockDeviceMapping.1.Ebs.Encrypted", "true"},
                  {"BlockDeviceMapping.1.Ebs.DeleteOnTermination", "true"}};
    add_interfaces(fields, subnet, group, efas);
    for (const char* resource : {"instance", "volume"})
      add_tags(fields, resource, tags_for(rental.tags, rental.id, rental.node));
    if (offer.spot) {
      fields.insert({{"InstanceMarketOptions.MarketType", "spot"},
                     {"InstanceMarketOptions.SpotOptions.SpotInstanceType", "one-time"},
                     {"InstanceMarketOptions.SpotOptions.InstanceInterruptionBehavior", "terminate"}});
    }
    add_price_terms(fields, rental);
    if (settings_.instance_profile) fields["IamInstanceProfile.Name"] = *settings_.instance_profile;
    if (rental.reservation) {
      fields["CapacityReservationSpecification.CapacityReservationTarget.CapacityReservationId"] = *rental.reservation;
    } else if (rental.cluster) {
      INSPAN_ASK(placement, grounds_.placement_group(offer.region, subnet.zone, rental.fleet));
      fields["Placement.GroupName"] = placement;
    }
    return fields;
  }

  // Lists the cluster's machines in a region, or only those with one id. A machine that is shutting down is included:
  // it costs nothing, but its jobs may still run and it still has its volumes.
  Outcome<std::vector<Sighting>> machines_in(const std::string& region, const std::optional<std::string>& id) {
    Fields fields{{"MaxResults", "500"}};
    add_filter(fields, fmt::format("tag:{}", kClusterTag), {context_.tag});
    add_filter(fields, "instance-state-name", {"pending", "running", "shutting-down", "stopping", "stopped"});
    if (id) add_filter(fields, fmt::format("tag:{}", kIdTag), {*id});
    INSPAN_ASK(reservations, ec2_.describe(region, "DescribeInstances", fields, "reservationSet"));
    std::vector<Sighting> machines;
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

  Outcome<Answer> terminate(const Rental& rental) {
    const std::string& region = rental.lease.offer.region;
    INSPAN_ASK(listed, machines_in(region, rental.id));
    if (listed.empty() && !rental.cloud_id.empty()) listed.push_back({.cloud_id = rental.cloud_id});
    for (const Sighting& machine : listed) {
      INSPAN_ASK(ended, ec2_.call(region, "TerminateInstances", {{"InstanceId.1", machine.cloud_id}}));
    }
    return Answer();
  }

  Outcome<Xml> find_volume(const std::string& region, const std::string& id) {
    INSPAN_ASK(volumes, ec2_.describe(region, "DescribeVolumes", {{"VolumeId.1", id}}, "volumeSet"));
    if (volumes.empty()) return denied(fmt::format("{} has no volume {}", region, printable(id)));
    return volumes.front();
  }

  Outcome<Answer> attach_all(const Rental& rental) {
    const std::string& region = rental.lease.offer.region;
    for (std::size_t index = 0; index < rental.volume_ids.size(); ++index) {
      const std::string& id = rental.volume_ids[index];
      INSPAN_ASK(volume, find_volume(region, id));
      if (volume.text("attachmentSet/item/instanceId") == rental.cloud_id) continue;
      INSPAN_ASK(attached, ec2_.call(region, "AttachVolume",
                                     {{"VolumeId", id},
                                      {"InstanceId", rental.cloud_id},
                                      {"Device", fmt::format("/dev/sd{}", drive_letter(index))}}));
    }
    return Answer();
  }

  Outcome<Answer> make_volume(const VolumeRecord& volume) {
    const VolumeSpec& spec = volume.spec;
    const auto answer_for = [](const Xml& made) {
      return Answer{.cloud_id = made.text("volumeId"), .zone = made.text("availabilityZone")};
    };
    if (spec.volume_id) return find_volume(spec.region, *spec.volume_id).map(answer_for);
    INSPAN_ASK(subnet, subnet_for(spec.region, spec.zone.value_or(""), {}));
    Fields fields{{"AvailabilityZone", subnet.zone},
                  {"Size", std::to_string(whole_gigabytes(*spec.size))},
                  {"VolumeType", "gp3"},
                  {"Encrypted", "true"},
                  {"ClientToken", volume.id}};
    add_tags(fields, "volume", tags_for(spec.tags, volume.id, spec.name));
    return ec2_.call(spec.region, "CreateVolume", fields).map(answer_for);
  }

  config::BackendSettings settings_;
  Context context_;
  Ec2 ec2_{settings_, context_.stop};
  Grounds grounds_{ec2_, settings_, context_.tag};
  SshAccess ssh_access_{ec2_, settings_, context_.stop};
};

}  // namespace
}  // namespace aws

std::unique_ptr<Backend> make_aws(const config::BackendSettings& settings, Context context) {
  return std::make_unique<aws::Aws>(settings, std::move(context));
}

}  // namespace inspan::backends
