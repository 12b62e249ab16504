#include "config/cluster/backends.h"

#include "base/text/ascii.h"
#include "base/text/text.h"
#include "config/schema/codecs.h"
#include "config/task/names.h"
#include "config/task/paths.h"
#include "config/task/sourcing.h"

namespace inspan::config {
namespace {

using Backend = BackendSettings;

std::vector<std::string> type_words() {
  return {"command", "aws", "lambda", "kubernetes"};
}

Result<std::string> read_web_address(const Field& field) {
  INSPAN_TRY(url, field.text("a URL"));
  if (url.ends_with('/')) url.pop_back();
  if ((url.starts_with("https://") || url.starts_with("http://")) && printable(url) == url && !contains(url, " "))
    return url;
  return field.error("expected an address that begins with https:// or http://");
}

Result<std::string> read_catalog(const Field& field) {
  INSPAN_TRY(source, field.text("a file or a URL"));
  if (source.starts_with("gpuhunt:") || source.starts_with("skypilot:")) return source;
  return contains(source, "://") ? read_web_address(field) : kLocalPath.read(field);
}

Result<std::string> read_label(const Field& field) {
  INSPAN_TRY(label, field.text("NAME=VALUE"));
  if (contains(label, "=") && is_word(label, "=./_-")) return label;
  return field.error("{} is not a label such as pool=gpu", shown(label));
}

constexpr Codec<std::string> kLabel = {read_label, write_text, text_schema};

Table<Backend> with_common_keys(Table<Backend> own) {
  constexpr Codec<std::string> kCatalog = {read_catalog, write_text, text_schema};
  own.rows.insert(
      own.rows.begin(),
      {row("name", &Backend::name, kName, "What fleets call it; its type when left out"),
       row("type", &Backend::type, kChoice<Backend::Type, type_words>, "Its type: command, aws, lambda or kubernetes"),
       row("catalog", &Backend::catalog, kCatalog, "Its price list, as in 'catalog: ./lab.csv'"),
       row("regions", &Backend::regions, kCloudNames, "The only regions to rent in"),
       row("listing_lag", &Backend::listing_lag, kDuration,
           "The longest that a new machine can be missing from its lists"),
       row("boot_timeout", &Backend::boot_timeout, kDurationAboveZero, "How long a machine has to join")});
  return own;
}

Table<Backend> with_cloud_keys(Table<Backend> own) {
  own.rows.push_back(row("endpoint", &Backend::endpoint, kWebAddress, "Another address for its API"));
  own.rows.push_back(row("tunnel", &Backend::tunnel, kBoolean,
                         "Whether nodes reach the server through SSH; true unless it has a url"));
  return with_common_keys(std::move(own));
}

// Returns the table for one type of backend. The tables are in the order of the enumeration, as the words of
// `type_words` are.
const Table<Backend>& table_for(Backend::Type type) {
  static const std::array tables{
      with_common_keys(
          {.rows = {row("program", &Backend::program, kLocalPath, "The program that makes, lists and deletes machines"),
                    row("call_timeout", &Backend::call_timeout, kDurationAboveZero, "How long that may take"),
                    row("single_job", &Backend::single_job, kBoolean, "Whether each machine serves one job only")},
           .required = {"program", "catalog"}}),
      with_cloud_keys(
          {.rows = {row("profile", &Backend::profile, kCloudName, "The profile in ~/.aws to use"),
                    row("image", &Backend::image, kText, "An AMI's id, or the pattern of the name of one of Amazon's"),
                    row("vpc", &Backend::vpc, kCloudName, "The id or name of a VPC; the default one when left out"),
                    row("subnets", &Backend::subnets, kCloudNames, "The ids of the only subnets to put machines in"),
                    row("public_ips", &Backend::public_ips, kBoolean, "Whether machines get a public address"),
                    row("iam_instance_profile", &Backend::instance_profile, kCloudName, "The role of its machines"),
                    row("ssh_from", &Backend::ssh_from, kNetwork,
                        "The network that the tunnel comes from; the server's own address when left out")}}),
      with_cloud_keys({.rows = {row("api_key_file", &Backend::api_key_file, kLocalPath,
                                    "Has the API key; LAMBDA_API_KEY when left out")}}),
      with_common_keys(
          {.rows = {row("image", &Backend::image, kText, "inspan's own image, from which the agent is copied"),
                    row("kubeconfig", &Backend::kubeconfig, kLocalPath,
                        "As kubectl finds it, or the pod's account, when left out"),
                    row("context", &Backend::context, kText, "The kubeconfig's current one when left out"),
                    row("namespace", &Backend::name_space, kCloudName, "The context's when left out"),
                    row("node_selector", &Backend::node_selector, ListOf<std::string, kLabel, 100>::kCodec,
                        "Labels of the nodes to use, as NAME=VALUE"),
                    row("tolerations", &Backend::tolerations, ListOf<std::string, kText, 100>::kCodec,
                        "The keys of the taints that its pods tolerate"),
                    row("image_pull_secrets", &Backend::pull_secrets, kCloudNames, "Secrets of the namespace"),
                    row("runtime_class", &Backend::runtime_class, kCloudName,
                        "The RuntimeClass of pods with GPUs, or none; when left out, nvidia if the cluster has it"),
                    row("schedule_timeout", &Backend::schedule_timeout, kDuration, "How long a pod may wait for room")},
           .required = {"image"}})};
  return tables.at(static_cast<std::size_t>(type));
}

Result<Backend> read_backend(const Field& field) {
  if (!field.is_mapping()) return field.type_error("a mapping such as {type: aws}");
  if (!field.given("type")) return missing_key(field, "type", "one of command, aws, lambda and kubernetes");
  INSPAN_TRY(type, (kChoice<Backend::Type, type_words>.read(*field.given("type"))));
  INSPAN_TRY(backend, table_for(type).read(field, {.name = type_words().at(static_cast<std::size_t>(type))}));
  if (backend.name == kOwnBackend || backend.name == "ssh")
    return field.error("'{}' stands for your own machines; choose another name", backend.name);
  if (backend.catalog.empty() && type != Backend::Type::kubernetes)
    backend.catalog = type == Backend::Type::aws ? "gpuhunt:aws" : "gpuhunt:lambdalabs";
  return std::move(backend);
}

constexpr Codec<Backend> kBackend = {read_backend,
                                     [](const Backend& backend) { return table_for(backend.type).write(backend); },
                                     [] { return schema_of({"object"}); }};
using Backends = ListOf<Backend, kBackend, 100>;

Result<std::vector<Backend>> read_backends(const Field& field) {
  INSPAN_TRY(backends, Backends::read(field));
  INSPAN_CHECK(
      check_distinct(field, backends, [](const Backend& backend) { return "the name " + shown(backend.name); }));
  return std::move(backends);
}

}  // namespace

const Codec<std::vector<BackendSettings>> kBackends = {read_backends, Backends::write, Backends::schema};
const Codec<std::string> kWebAddress = {read_web_address, write_text, text_schema};

}  // namespace inspan::config
