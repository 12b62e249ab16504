#include "config/task/traffic.h"

#include <boost/algorithm/string/case_conv.hpp>

#include "base/text/ascii.h"
#include "base/text/number.h"
#include "base/text/text.h"
#include "config/schema/codecs.h"
#include "config/task/idleness.h"
#include "config/task/references.h"

namespace inspan::config {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMaxLineLength = 2048;

Result<std::string> read_line(const Field& field) {
  INSPAN_TRY(text, field.text());
  if (text.size() <= kMaxLineLength && printable(text) == text) return text;
  return field.error("this must be one line of up to {} characters", kMaxLineLength);
}

Result<std::string> read_url_path(const Field& field) {
  INSPAN_TRY(path, read_line(field));
  if (path.starts_with('/') && is_word(path, "/-._~")) return path;
  return field.error("{} is not a path such as /v1, of letters, digits, '/', '-', '.', '_' and '~'", shown(path));
}

Result<std::string> checked_probe_template(const Field& field, Result<std::string> text) {
  if (text) INSPAN_CHECK(field.with_location(check_names_in_probe(*text)));
  return text;
}

Result<std::string> read_url(const Field& field) {
  INSPAN_TRY(url, checked_probe_template(field, read_line(field)));
  if (url.starts_with('/')) return url;
  return field.error("a probe's url is a path on the replica, such as /health");
}

Result<std::string> read_header_name(const Field& field) {
  INSPAN_TRY(name, read_line(field));
  if (is_word(name, "-_")) return name;
  return field.error("{} is not a header's name, which has letters, digits, '-' and '_'", shown(name));
}

template <int Min, int Max>
constexpr Codec<Duration> kSeconds = {
    [](const Field& field) -> Result<Duration> {
      INSPAN_TRY(length, kDuration.read(field));
      if (length >= 1s * Min && length <= 1s * Max) return length;
      return field.error("must be from {} to {}", to_text(1s * Min), to_text(1s * Max));
    },
    [](const Duration& length) { return kDuration.write(length); }, [] { return kDuration.schema(); }};

Result<double> read_above_zero(const Field& field) {
  INSPAN_TRY(text, field.text("a number"));
  const std::optional<double> number = parse_number(text);
  if (number && *number >= 0.001 && *number <= 1e9) return *number;
  return field.error("{} is not a number from 0.001 to 1000000000", shown(text));
}

constexpr Codec<double> kAboveZero = {read_above_zero, [](const double& number) { return bj::value(number); },
                                      [] { return schema_of({"number"}); }};
constexpr Codec<std::string> kPath = {read_url_path, write_text, text_schema};
constexpr Codec<std::string> kHeaderName = {read_header_name, write_text, text_schema};

std::vector<std::string> methods() {
  return {"get", "post", "put", "delete", "patch", "head"};
}

constexpr Codec<std::string> kMethod = {
    [](const Field& field) {
      return read_choice(field, methods()).map([](std::size_t at) { return boost::to_upper_copy(methods()[at]); });
    },
    [](const std::string& method) { return write_text(lower_case(method)); }, [] { return choice_schema(methods()); }};

const Table<Header>& header_table() {
  constexpr Codec<std::string> kValue = {
      [](const Field& field) { return checked_probe_template(field, read_line(field)); }, write_text,
      any_scalar_schema};
  static const Table<Header> table = {.rows = {row("name", &Header::name, kHeaderName, "The header's name"),
                                               row("value", &Header::value, kValue, "The header's value")},
                                      .required = {"name", "value"}};
  return table;
}

std::vector<std::string> probe_types() {
  return {"http"};
}

const Table<Probe>& probe_table() {
  constexpr Codec<std::string> kBody = {[](const Field& field) { return checked_probe_template(field, field.text()); },
                                        write_text, any_scalar_schema};
  static const Table<Probe> table = {{
      ignored_row<Probe>("type", kChoice<bool, probe_types>, "The kind of probe"),
      row("url", &Probe::url, Codec<std::string>{read_url, write_text, text_schema}, "The path; / when left out"),
      row("method", &Probe::method, kMethod, "get when left out, or post with a body"),
      row("headers", &Probe::headers, ListOf<Header, kMapping<Header, header_table>, 16>::kCodec, "Headers to send"),
      row("body", &Probe::body, kBody, "A body to send"),
      row("timeout", &Probe::timeout, kSeconds<1, 300>, "How long an answer may take; 10s when left out"),
      row("interval", &Probe::interval, kAtLeastOneSecond, "The time between probes; 15s when left out"),
      row("ready_after", &Probe::ready_after, kInteger<1, 1000>, "How many successes in a row make it ready"),
      row("until_ready", &Probe::until_ready, kBoolean, "Stop probing once it is ready"),
      row("fail_after", &Probe::fail_after, kAtLeastOneSecond,
          "Replace a replica that fails for so long; 1m when left out"),
  }};
  return table;
}

Result<Probe> read_probe(const Field& field) {
  INSPAN_TRY(probe, probe_table().read(field));
  if (probe.body && !field.given("method")) probe.method = "POST";
  if (probe.body && (probe.method == "GET" || probe.method == "HEAD"))
    return field.find("body")->error("a {} request has no body; write 'method: post'", lower_case(probe.method));
  return std::move(probe);
}

constexpr Codec<Probe> kProbe = {read_probe, [](const Probe& probe) { return probe_table().write(probe); },
                                 [] { return probe_table().schema(); }};

struct RateLimitKey {
  bool is_header = false;
  std::optional<std::string> header;
};

std::vector<std::string> key_types() {
  return {"ip_address", "header"};
}

const Table<RateLimitKey>& key_table() {
  static const Table<RateLimitKey> table = {
      .rows = {row("type", &RateLimitKey::is_header, kChoice<bool, key_types>,
                   "What tells callers apart: ip_address or header"),
               row("header", &RateLimitKey::header, kHeaderName, "The header's name")},
      .required = {"type"}};
  return table;
}

Result<> read_key(const Field& field, RateLimit& limit) {
  INSPAN_TRY(key, key_table().read(field));
  if (key.is_header != key.header.has_value()) return field.error("'type: header' and 'header' go together");
  limit.header = key.header;
  return {};
}

const Table<RateLimit>& limit_table() {
  static const Table<RateLimit> table = {
      .rows = {row("prefix", &RateLimit::prefix, kPath, "The paths that it is for; / when left out"),
               {"key", "What tells callers apart; their address when left out", [] { return key_table().schema(); },
                read_key,
                [](const RateLimit& limit) { return key_table().write({limit.header.has_value(), limit.header}); }},
               row("rps", &RateLimit::per_second, kAboveZero, "The requests a second that each caller may make"),
               row("burst", &RateLimit::burst, kInteger<0, 1'000'000>, "How many more may come at once")},
      .required = {"rps"}};
  return table;
}

using RateLimits = ListOf<RateLimit, kMapping<RateLimit, limit_table>, 100>;

Result<std::vector<RateLimit>> read_limits(const Field& field) {
  INSPAN_TRY(limits, RateLimits::read(field));
  INSPAN_CHECK(check_distinct(field, limits, [](const RateLimit& limit) { return "the prefix " + limit.prefix; }));
  return std::move(limits);
}

std::vector<std::string> metrics() {
  return {"rps", "in_flight", "gpu_utilization"};
}

const Table<Scaling>& scaling_table() {
  static const Table<Scaling> table = {
      .rows = {row("metric", &Scaling::metric, kChoice<ScalingMetric, metrics>,
                   "What it scales by: rps, in_flight or gpu_utilization"),
               row("target", &Scaling::target, kAboveZero, "The metric's value for one replica"),
               row("window", &Scaling::window, kSeconds<1, 3600>, "What the metric is averaged over; 1m when left out"),
               row("scale_up_delay", &Scaling::up_delay, kDuration, "The time since the last change; 5m when left out"),
               row("scale_down_delay", &Scaling::down_delay, kDuration, "The same; 10m when left out")},
      .required = {"metric", "target"}};
  return table;
}

Result<Scaling> read_scaling(const Field& field) {
  INSPAN_TRY(scaling, scaling_table().read(field));
  if (scaling.metric == ScalingMetric::gpu_utilization && (scaling.target < 1 || scaling.target >= 100))
    return field.find("target")->error("this is a percentage from 1 to 99, such as 70");
  return scaling;
}

Result<std::string> read_model_name(const Field& field) {
  INSPAN_TRY(name, read_line(field));
  if (is_word(name, "/-._:@+ ")) return name;
  return field.error("{} is not a model's name, which has letters, digits, spaces and /-._:@+", shown(name));
}

Result<> read_format(const Field& field, ServedModel& /*unused*/) {
  if (field.text() == "tgi")
    return field.error("tgi is not translated; write 'format: openai', which TGI serves too since version 1.4");
  return read_choice(field, {"openai"}).map([](std::size_t /*unused*/) {});
}

Result<std::string> read_prefix(const Field& field) {
  if (field.text() == "") return "";
  return read_url_path(field).map(
      [](const std::string& path) { return path.substr(0, path.find_last_not_of('/') + 1); });
}

std::vector<std::string> model_types() {
  return {"chat"};
}

const Table<ServedModel>& model_table() {
  static const Table<ServedModel> table = {
      .rows = {row("name", &ServedModel::name, Codec<std::string>{read_model_name, write_text, text_schema},
                   "The name that requests give"),
               ignored_row<ServedModel>("type", kChoice<bool, model_types>, "The kind of model"),
               {"format", "The API that it serves", [] { return choice_schema({"openai"}); }, read_format, nullptr},
               row("prefix", &ServedModel::prefix, Codec<std::string>{read_prefix, write_text, text_schema},
                   "Where that API is; /v1 when left out")},
      .rejected = {{{"chat_template", "eos_token"}, "is for the tgi format; give it to the model's server instead"}},
      .required = {"name"}};
  return table;
}

Result<ServedModel> read_model(const Field& field) {
  if (field.is_mapping()) return model_table().read(field);
  return read_model_name(field).map([](std::string name) { return ServedModel{std::move(name)}; });
}

}  // namespace

const Codec<std::vector<Probe>> kProbes = ListOf<Probe, kProbe, 10>::kCodec;
const Codec<std::vector<RateLimit>> kRateLimits = {read_limits, RateLimits::write, RateLimits::schema};
const Codec<Scaling> kScaling = {read_scaling, [](const Scaling& scaling) { return scaling_table().write(scaling); },
                                 [] { return scaling_table().schema(); }};
const Codec<ServedModel> kModel = {read_model, [](const ServedModel& model) { return model_table().write(model); },
                                   [] { return model_table().schema({"string", "object"}); }};

}  // namespace inspan::config
