#include "config/task/sourcing.h"

#include "base/text/ascii.h"
#include "base/text/text.h"
#include "config/schema/codecs.h"

namespace inspan::config {
namespace {

constexpr std::size_t kMaxCloudNameLength = 100;
constexpr std::size_t kMaxTags = 40;

Result<std::string> read_cloud_name(const Field& field) {
  INSPAN_TRY(name, field.text("a name"));
  if (!name.empty() && name.size() <= kMaxCloudNameLength && printable(name) == name) return name;
  return field.error("a name has 1 to {} printable characters", kMaxCloudNameLength);
}

Result<Tags> read_tags(const Field& field) {
  if (!field.is_mapping()) return field.type_error("a mapping such as {team: vision}");
  Tags tags;
  for (const Field& child : field.children()) {
    INSPAN_TRY(value, child.text());
    const std::string key = lower_case(child.key());
    if (!is_word(key, "_-") || key.size() > 50 || value.size() > 128 || printable(value) != value)
      return child.error("a tag's name has up to 50 letters, digits, '_' and '-', and its value up to 128 characters");
    if (key == "name" || key.starts_with("inspan"))
      return child.error("inspan sets this tag itself; choose another name");
    tags.emplace(child.key(), std::move(value));
  }
  if (tags.size() > kMaxTags) return field.error("there are more than the limit of {} tags", kMaxTags);
  return tags;
}

bj::value write_tags(const Tags& tags) {
  bj::object object;
  for (const auto& [name, value] : tags) object[name] = value;
  return object;
}

Result<Microdollars> read_price(const Field& field) {
  INSPAN_TRY(price, kDollars.read(field));
  if (price.value == 0) return field.error("must be more than 0");
  return price;
}

std::vector<std::string> spot_words() {
  return {"on-demand", "spot", "auto"};
}

}  // namespace

const Codec<std::string> kCloudName = {read_cloud_name, write_text, any_scalar_schema};
const Codec<std::vector<std::string>> kCloudNames = ListOf<std::string, kCloudName, kMaxCloudNames>::kCodec;
const Codec<SpotPolicy> kSpotPolicy = kChoice<SpotPolicy, spot_words>;
const Codec<Tags> kTags = {read_tags, write_tags, [] { return schema_of({"object"}); }};

const Table<OfferConstraints>& sourcing_table() {
  static const Table<OfferConstraints> table = {{
      row("backends", &OfferConstraints::backends, kCloudNames, "Only machines of these backends")
          .with_flag({.group = FlagGroup::offers,
                      .names = "-b,--backend",
                      .value_name = "NAME",
                      .help = "Use only this backend's machines; may be repeated",
                      .repeats = true}),
      row("regions", &OfferConstraints::regions, kCloudNames, "Only machines in these regions")
          .with_flag({.group = FlagGroup::offers,
                      .names = "-r,--region",
                      .value_name = "NAME",
                      .help = "Use only machines in this region; may be repeated",
                      .repeats = true}),
      row("availability_zones", &OfferConstraints::zones, kCloudNames, "Only machines in these zones")
          .with_flag({.group = FlagGroup::offers,
                      .names = "--zone",
                      .value_name = "NAME",
                      .help = "Use only machines in this zone; may be repeated",
                      .repeats = true}),
      row("instance_types", &OfferConstraints::instance_types, kCloudNames, "Only machines of these types")
          .with_flag({.group = FlagGroup::offers,
                      .names = "--instance-type",
                      .value_name = "NAME",
                      .help = "Use only machines of this type; may be repeated",
                      .repeats = true}),
      row("spot_policy", &OfferConstraints::spot, kSpotPolicy, "Whether machines may be spot; on-demand when left out")
          .with_flag({.group = FlagGroup::offers,
                      .names = "--spot",
                      .help = "Use only spot machines, which cost less but may be taken back by the cloud",
                      .switch_value = "spot"})
          .with_flag({.group = FlagGroup::offers,
                      .names = "--on-demand",
                      .help = "Use only on-demand machines",
                      .switch_value = "on-demand"})
          .with_flag({.group = FlagGroup::offers,
                      .names = "--spot-auto",
                      .help = "Use either spot or on-demand machines",
                      .switch_value = "auto"})
          .with_flag({FlagGroup::offers, "--spot-policy", "POLICY",
                      "Choose the kind of machine by name: spot, on-demand or auto"}),
      row("max_price", &OfferConstraints::max_price, Codec<Microdollars>{read_price, kDollars.write, kDollars.schema},
          "The most that one machine may cost, in dollars an hour")
          .with_flag({FlagGroup::offers, "--max-price", "DOLLARS", "The most that one machine may cost per hour"}),
  }};
  return table;
}

}  // namespace inspan::config
