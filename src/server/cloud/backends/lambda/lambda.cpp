// Lambda's launch call has no idempotency key, so a machine is found again by its name, which is the instance's id.
// Powering a machine off does not end its billing.
#include "server/cloud/backends/lambda/lambda.h"

#include <algorithm>
#include <mutex>

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/trim.hpp>

#include "base/fetch/fetch.h"
#include "base/json/text.h"
#include "base/os/digest.h"
#include "base/os/file.h"
#include "base/os/redaction.h"
#include "base/os/system.h"
#include "base/text/encoding.h"
#include "base/text/text.h"
#include "config/task/names.h"
#include "config/task/paths.h"
#include "server/cloud/backends/boot.h"

namespace inspan::backends {
namespace {

namespace bj = boost::json;
using Kind = BackendAnswer::Kind;
using Reply = tl::expected<bj::value, BackendAnswer>;

constexpr int kMaxPages = 1000;

tl::unexpected<BackendAnswer> refusal(Kind kind, std::string message) {
  return tl::unexpected(BackendAnswer{kind, std::move(message)});
}

BackendAnswer answer_of(int status, const bj::value& body) {
  const std::string code = json::text_at(body, "/error/code");
  const std::string error_text = printable(json::text_at(body, "/error/message").substr(0, 500));
  const std::string message = code.empty() ? fmt::format("Lambda answered with status {}", status)
                                           : fmt::format("{} ({})", error_text, printable(code));
  if (status == 429) return {Kind::busy, message};
  if (status < 400 || status >= 500) return {Kind::unknown, message};
  if (status == 401) return {Kind::denied, "Lambda does not accept the API key: " + message};
  if (code == "global/quota-exceeded") return {Kind::unavailable, "the quota is used up: " + message};
  if (code.ends_with("/insufficient-capacity")) return {Kind::unavailable, "no capacity: " + message};
  return {status == 403 ? Kind::denied : Kind::unavailable, message};
}

struct LambdaSettings {
  std::optional<std::string> api_key_file;
  std::optional<std::string> endpoint;
};

config::Table<LambdaSettings> lambda_table() {
  return {{
      row("api_key_file", &LambdaSettings::api_key_file, config::kLocalPath,
          "Has the API key; LAMBDA_API_KEY when left out"),
      row("endpoint", &LambdaSettings::endpoint, config::kWebAddress, "Another address for its API"),
  }};
}

class Lambda : public Backend {
 public:
  Lambda(config::BackendSettings shared, LambdaSettings settings, Context context)
      : shared_(std::move(shared)), settings_(std::move(settings)), context_(std::move(context)) {}

  BackendTraits traits() const override {
    return {.arch = kOwnArch,
            .regions = shared_.regions,
            .listing_lag = shared_.listing_lag,
            .boot_limit = shared_.boot_timeout};
  }

  BackendAnswer create(const Instance& instance, const JoinConfig& join_config) override {
    const auto key = register_key(join_config.public_key);
    if (!key)
      return {key.error().kind == Kind::busy || key.error().kind == Kind::unknown ? Kind::busy : Kind::denied,
              key.error().message};
    bj::array tags;
    tags.emplace_back(bj::object{{"key", "inspan-cluster"}, {"value", context_.tag}});
    for (const auto& [name, value] : instance.tags)
      tags.emplace_back(
          bj::object{{"key", boost::replace_all_copy(boost::to_lower_copy(name), "_", "-")}, {"value", value}});
    bj::object launch{{"region_name", instance.lease.offer.region},
                      {"instance_type_name", instance.lease.offer.machine.name},
                      {"name", instance.id},
                      {"user_data", boot_script(instance, join_config, {})}};
    launch["ssh_key_names"].emplace_array().emplace_back(*key);
    launch["tags"] = std::move(tags);
    const Reply reply = call("/instance-operations/launch", launch);
    if (!reply) return reply.error();
    const std::string id = json::text_at(*reply, "/data/instance_ids/0");
    return id.empty() ? BackendAnswer{Kind::unknown, "Lambda's answer names no instance"}
                      : BackendAnswer{.cloud_id = id};
  }

  BackendAnswer remove(const Instance& instance) override {
    BackendAnswer found = list({});
    if (found.kind != Kind::done) return found;
    bj::array ids;
    for (const ListedInstance& machine : found.machines) {
      if (machine.id == instance.id) ids.emplace_back(machine.cloud_id);
    }
    const bool is_listed = !ids.empty();
    if (!is_listed && instance.cloud_id.empty()) return {};
    if (!is_listed) ids.emplace_back(instance.cloud_id);
    const Reply reply = call("/instance-operations/terminate", bj::object{{"instance_ids", ids}});
    return reply ? BackendAnswer() : reply.error();
  }

  BackendAnswer list(const std::vector<std::string>& /*regions*/) override {
    BackendAnswer answer;
    std::string token;
    for (int page = 0; page < kMaxPages; ++page) {
      const Reply reply = call(token.empty() ? "/instances" : "/instances?" + fetch::encoded({{"page_token", token}}));
      if (!reply) return reply.error();
      const bj::value* data = reply->is_object() ? reply->get_object().if_contains("data") : nullptr;
      if (data == nullptr || !data->is_array()) return {Kind::unknown, "Lambda's answer has no list of instances"};
      for (const bj::value& each : data->get_array()) {
        const std::string status = json::text_at(each, "/status");
        if (status == "terminated" || status == "preempted") continue;
        answer.machines.push_back({json::text_at(each, "/name"), json::text_at(each, "/id"),
                                   json::text_at(each, "/region/name"), "", json::text_at(each, "/ip")});
      }
      token = json::text_at(*reply, "/page_token");
      if (token.empty()) return answer;
    }
    return {Kind::unknown, "Lambda's list of instances does not end"};
  }

 private:
  // Returns the API key, which is read at each call so that it can be replaced without a restart.
  Result<std::string> api_key() const {
    if (!settings_.api_key_file) {
      const std::optional<std::string> key = os::variable("LAMBDA_API_KEY");
      return key ? Result<std::string>(*key)
                 : fail(ErrorKind::invalid, "there is no API key; set api_key_file, or LAMBDA_API_KEY for the server");
    }
    INSPAN_TRY(bytes, os::read_file(*settings_.api_key_file));
    return decode_text(bytes, *settings_.api_key_file).map([](const std::string& text) {
      return boost::trim_copy(text);
    });
  }

  Reply call(const std::string& path, const bj::value& body = {}) const {
    const Result<std::string> key = api_key();
    if (!key) return refusal(Kind::denied, key.error().message);
    const auto response =
        fetch::send({.method = body.is_null() ? "GET" : "POST",
                     .url = settings_.endpoint.value_or("https://cloud.lambda.ai") + "/api/v1" + path,
                     .headers = {{"Authorization", "Bearer " + *key}, {"Content-Type", "application/json"}},
                     .body = body.is_null() ? "" : json::compact(body),
                     .stop = context_.stop});
    if (!response)
      return refusal(response.error().kind == ErrorKind::unavailable ? Kind::busy : Kind::unknown,
                     "no answer from Lambda: " + response.error().message);
    bj::value parsed = json::parse(response->body).value_or(bj::value());
    if (response->status == 200) return parsed;
    BackendAnswer refused = answer_of(response->status, parsed);
    refused.message = os::redacted(refused.message, {*key});
    return tl::unexpected(std::move(refused));
  }

  // Registers the server's SSH key if Lambda lacks it, and returns its name, which every launch must give.
  tl::expected<std::string, BackendAnswer> register_key(const std::string& public_key) {
    const std::scoped_lock lock(mutex_);
    std::string name = fmt::format("{}-{}", context_.tag, os::sha256_hex(public_key).substr(0, 8));
    if (has_key_) return name;
    const Reply keys = call("/ssh-keys");
    if (!keys) return tl::unexpected(keys.error());
    for (int index = 0; !json::text_at(*keys, fmt::format("/data/{}/name", index)).empty(); ++index)
      has_key_ |= json::text_at(*keys, fmt::format("/data/{}/name", index)) == name;
    const Reply added = has_key_ ? Reply() : call("/ssh-keys", bj::object{{"name", name}, {"public_key", public_key}});
    has_key_ = added.has_value();
    return added.map([&](const bj::value& /*unused*/) { return name; });
  }

  config::BackendSettings shared_;
  LambdaSettings settings_;
  Context context_;
  std::mutex mutex_;
  bool has_key_ = false;
};

MadeBackend make_lambda(const config::BackendSettings& shared, const LambdaSettings& settings, const Context& context) {
  return std::make_unique<Lambda>(shared, settings, context);
}

}  // namespace

BackendType lambda_type() {
  // Lambda launches no machine without an SSH key.
  return backend_type(
      {.name = "lambda", .default_catalog = "gpuhunt:lambdalabs", .can_tunnel = true, .needs_ssh_key = true},
      lambda_table(), make_lambda);
}

}  // namespace inspan::backends
