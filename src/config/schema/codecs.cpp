#include "config/schema/codecs.h"

#include <cmath>
#include <map>

#include "base/text/number.h"
#include "base/text/text.h"
#include "config/schema/units.h"

namespace inspan::config {
namespace {

// Returns the size in GB, with the fewest decimals that read back as the same number of bytes, so that 0.1GB is written
// as 0.1.
double gigabytes(Bytes size) {
  const auto unit = static_cast<double>(kGigabyte.value);
  const double exact = static_cast<double>(size.value) / unit;
  for (int decimals = 0; decimals <= 8; ++decimals) {
    const double scale = std::pow(10.0, decimals);
    const double rounded = std::round(exact * scale) / scale;
    if (std::abs(rounded - exact) * unit < 0.49) return rounded;
  }
  return exact;
}

bj::object quantity_schema() {
  bj::object schema = schema_of({"string", "number"});
  schema["minimum"] = 0;
  return schema;
}

Result<Duration> read_duration_above_zero(const Field& field) {
  INSPAN_TRY(duration, kDuration.read(field));
  if (duration == Duration::zero()) return field.error("must be more than 0");
  return duration;
}

Result<Microdollars> read_dollars(const Field& field) {
  INSPAN_TRY(typed, field.text("dollars, such as 2.50"));
  const std::optional<double> dollars = parse_number(typed.substr(typed.starts_with('$') ? 1 : 0));
  if (!dollars || *dollars > 1e9) return field.error("{} is not an amount of dollars, such as 2.50", shown(typed));
  return Microdollars{std::llround(*dollars * 1e6)};
}

Result<bool> read_boolean(const Field& field) {
  if (const std::optional<bool> on = field.as_boolean()) return *on;
  return field.error("expected true or false");
}

}  // namespace

bj::value from_thousandths(std::int64_t thousandths) {
  if (thousandths % 1000 == 0) return thousandths / 1000;
  return static_cast<double>(thousandths) / 1000;
}

const Codec<Bytes> kSize = {
    [](const Field& field) { return field.parsed(parse_size, "a size such as 8GB"); },
    [](const Bytes& size) { return bj::value(gigabytes(size)); },
    quantity_schema,
};

const Codec<Millicores> kCores = {
    [](const Field& field) { return field.parsed(parse_cores, "a number of cores"); },
    [](const Millicores& cores) { return from_thousandths(cores.value); },
    quantity_schema,
};

const Codec<Duration> kDuration = {
    [](const Field& field) { return field.parsed(parse_duration, "a duration such as 1h30m"); },
    [](const Duration& duration) { return from_thousandths(duration.count()); },
    quantity_schema,
};

const Codec<Duration> kDurationAboveZero = {
    read_duration_above_zero,
    [](const Duration& duration) { return kDuration.write(duration); },
    quantity_schema,
};

const Codec<Microdollars> kDollars = {
    read_dollars,
    [](const Microdollars& money) { return bj::value(in_dollars(money)); },
    quantity_schema,
};

const Codec<bool> kBoolean = {
    read_boolean,
    [](const bool& on) { return bj::value(on); },
    [] { return schema_of({"boolean"}); },
};

const Codec<std::string> kText = {[](const Field& field) { return field.text(); }, write_text, any_scalar_schema};

Result<std::optional<Duration>> read_duration_or_off(const Field& field, std::optional<Duration> default_value) {
  if (const std::optional<bool> on = field.as_boolean()) return *on ? default_value : std::nullopt;
  INSPAN_TRY(text, field.text("a duration such as 1h30m, or 'off'"));
  const Result<Duration> duration = parse_duration(text);
  if (!duration) return field.error("{}, or 'off' for no limit", duration.error().message);
  return *duration;
}

Result<std::optional<Duration>> read_positive_duration_or_off(const Field& field,
                                                              std::optional<Duration> default_value) {
  INSPAN_TRY(duration, read_duration_or_off(field, default_value));
  if (duration == Duration::zero()) return field.error("must be more than 0; write 'off' for no limit");
  return duration;
}

bj::value write_duration_or_off(const std::optional<Duration>& duration) {
  return duration ? kDuration.write(*duration) : bj::value("off");
}

bj::object duration_or_off_schema() {
  bj::object schema = quantity_schema();
  schema["type"].as_array().emplace_back("boolean");
  return schema;
}

Result<int> read_integer(const Field& field, int min, int max) {
  const std::string expected = fmt::format("a whole number from {} to {}", min, max);
  INSPAN_TRY(text, field.text(expected));
  const std::optional<double> number = parse_number(text);
  if (!number || *number < min || *number > max || *number != std::floor(*number)) {
    return field.error("{} is not {}", shown(text), expected);
  }
  return static_cast<int>(*number);
}

bj::object integer_schema(int min, int max) {
  bj::object schema = schema_of({"integer", "string"});
  schema["minimum"] = min;
  schema["maximum"] = max;
  schema["pattern"] = "^[0-9]+$";
  return schema;
}

bj::value write_text(const std::string& text) {
  return bj::string(text);
}

bj::value write_texts(const std::vector<std::string>& texts) {
  bj::array array;
  for (const std::string& text : texts) array.push_back(write_text(text));
  return array;
}

bj::object text_schema() {
  return schema_of({"string"});
}

bj::object pattern_schema(std::string_view pattern) {
  bj::object schema = text_schema();
  schema["pattern"] = pattern;
  return schema;
}

Result<std::size_t> read_choice(const Field& field, const std::vector<std::string>& choices) {
  const std::string expected = listed(choices, "or");
  INSPAN_TRY(typed, field.text(expected));
  const auto found = std::find(choices.begin(), choices.end(), typed);
  if (found != choices.end()) return static_cast<std::size_t>(found - choices.begin());
  return field.error("{} is not a choice; write {}", shown(typed), expected);
}

bj::object choice_schema(const std::vector<std::string>& choices) {
  bj::object schema = text_schema();
  schema["enum"] = write_texts(choices);
  schema["enum"].as_array().emplace_back(nullptr);
  return schema;
}

bj::object any_scalar_schema() {
  return schema_of({"string", "number", "boolean"});
}

bj::object list_schema(std::initializer_list<const char*> types, bj::object items) {
  bj::object schema = schema_of(types);
  schema["items"] = std::move(items);
  return schema;
}

Result<std::vector<Field>> entries_of(const Field& field, std::size_t max) {
  std::vector<Field> entries = field.one_or_many();
  if (entries.size() > max) return field.error("there are more than the limit of {} entries", max);
  for (const Field& entry : entries) {
    if (entry.is_null()) return entry.error("this entry is empty or null; remove it, or put its text in quotes");
  }
  return entries;
}

bj::object one_or_many_schema(const bj::object& each) {
  bj::object schema = each;
  schema["type"].as_array().emplace_back("array");
  schema["items"] = each;
  return schema;
}

Result<> check_distinct(const Field& list, const std::vector<std::string>& identities) {
  const std::vector<Field> entries = list.one_or_many();
  std::map<std::string_view, int> lines;
  for (std::size_t i = 0; i < identities.size(); ++i) {
    const auto [first, is_new] = lines.emplace(identities[i], entries[i].line());
    if (is_new || identities[i].empty()) continue;
    return entries[i].error("{} is given twice{}; keep one", identities[i],
                            first->second == 0 ? "" : fmt::format(", here and on line {}", first->second));
  }
  return {};
}

}  // namespace inspan::config
