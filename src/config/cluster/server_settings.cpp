#include "config/cluster/server_settings.h"

#include <boost/algorithm/string/replace.hpp>

#include "base/os/file.h"
#include "base/text/ascii.h"
#include "base/text/number.h"
#include "base/text/text.h"
#include "config/schema/codecs.h"
#include "config/schema/yaml.h"
#include "config/task/container.h"
#include "config/task/idleness.h"
#include "config/task/names.h"
#include "config/task/paths.h"
#include "config/task/ports.h"

namespace inspan::config {
namespace {

using Settings = Table<ServerSettings>;

Result<Bytes> read_size_limit(const Field& field) {
  INSPAN_TRY(size, kSize.read(field));
  if (size < kMegabyte) return field.error("{} is too small; allow at least 1MB", to_text(size));
  return size;
}

Codec<Bytes> size_limit_codec() {
  return {read_size_limit, kSize.write, kSize.schema};
}

const Settings& logs_table() {
  constexpr Codec<std::optional<Duration>> kRetention = {
      [](const Field& field) { return read_positive_duration_or_off(field, ServerSettings().log_retention); },
      write_duration_or_off,
      duration_or_off_schema,
  };
  static const Settings table = {{
      row("quota", &ServerSettings::log_quota, size_limit_codec(), "How much of each attempt's log is kept"),
      row("retention", &ServerSettings::log_retention, kRetention, "How long logs are kept after a run ends, or off"),
      row("max_size", &ServerSettings::logs_max_size, size_limit_codec(), "The most that all logs may take"),
  }};
  return table;
}

const Settings& history_table() {
  constexpr Codec<std::optional<Duration>> kRetention = {
      [](const Field& field) { return read_positive_duration_or_off(field, ServerSettings().history_retention); },
      write_duration_or_off,
      duration_or_off_schema,
  };
  static const Settings table = {{
      row("retention", &ServerSettings::history_retention, kRetention, "How long they are kept, or off"),
      row("max_size", &ServerSettings::history_max_size, size_limit_codec(), "The most that they may take"),
  }};
  return table;
}

const Settings& disk_table() {
  static const Settings table = {{
      row("reserve", &ServerSettings::disk_reserve, size_limit_codec(),
          "The free space that logs and files leave to the databases"),
  }};
  return table;
}

const Settings& metrics_table() {
  static const Settings table = {{
      row("retention", &ServerSettings::metrics_retention, kDurationAboveZero, "How long samples are kept"),
      row("max_size", &ServerSettings::metrics_max_size, size_limit_codec(),
          "The most that all samples may take on disk"),
  }};
  return table;
}

const Settings& nodes_table() {
  static const Settings table = {{
      row("lost_after", &ServerSettings::lost_after, kAtLeastOneSecond,
          "How long a node may be silent before it is lost"),
      row("blocked_addresses", &ServerSettings::blocked_addresses, ListOf<std::string, kIpAddress, 100>::kCodec,
          "IP addresses that ordinary users' jobs cannot reach"),
  }};
  return table;
}

const Settings& scheduler_table() {
  static const Settings table = {{
      row("eviction_grace", &ServerSettings::eviction_grace, kDuration,
          "The most that an evicted run gets of its stop_duration"),
  }};
  return table;
}

const Settings& tls_table() {
  static const Settings table = {{
      row("certificate", &ServerSettings::tls_certificate, kAbsolutePath, "The path of the certificate chain, as PEM"),
      row("key", &ServerSettings::tls_key, kAbsolutePath, "The path of the certificate's private key, as PEM"),
  }};
  return table;
}

Result<std::string> read_url(const Field& field) {
  INSPAN_TRY(text, field.text("a URL"));
  std::vector<std::string> urls;
  for (std::string_view url : split(text, ",")) {
    url = url.substr(0, url.find_last_not_of("/ ") + 1);
    if (!(url.starts_with("http://") || url.starts_with("https://")) ||
        !is_word(url.substr(url.find("//") + 2), "._-:[]"))
      return field.error("expected a scheme, a host and perhaps a port, as in https://gpu.example.org:3000");
    urls.emplace_back(url);
  }
  return joined(urls, ",");
}

Result<std::string> read_image_pattern(const Field& field) {
  INSPAN_TRY(pattern, field.text("an image"));
  INSPAN_CHECK(field.with_location(check_image(boost::replace_all_copy(pattern, "{python}", "3.12"))));
  return pattern;
}

const Settings& images_table() {
  constexpr Codec<std::string> kPattern = {read_image_pattern, write_text, text_schema};
  static const Settings table = {{
      row("default", &ServerSettings::default_image, kPattern, "The default image; {python} stands for the version"),
      row("nvcc", &ServerSettings::nvcc_image, kPattern, "The image for tasks with nvcc"),
      row("docker", &ServerSettings::docker_image, kPattern, "The image for tasks with docker"),
      row("python", &ServerSettings::default_python, kPython, "The version of Python for tasks that name none"),
  }};
  return table;
}

const Settings& files_table() {
  static const Settings table = {{
      row("max_upload", &ServerSettings::max_upload, size_limit_codec(),
          "The most that one run's files and repos may take"),
      row("max_outputs", &ServerSettings::max_outputs, size_limit_codec(), "The most that one job's outputs may take"),
      row("max_size", &ServerSettings::files_max_size, size_limit_codec(),
          "The most that all uploads and outputs may take"),
      row("retention", &ServerSettings::files_retention, kDurationAboveZero,
          "How long uploads and outputs are kept after their last use"),
      row("work_retention", &ServerSettings::work_retention, kDurationAboveZero,
          "How long a working folder is kept after its job ends"),
  }};
  return table;
}

Result<std::string> read_domain(const Field& field) {
  INSPAN_TRY(domain, field.text("a domain"));
  if (is_word(domain, ".-") && !domain.starts_with('.') && !domain.ends_with('.')) return lower_case(domain);
  return field.error("{} is not a domain such as apps.example.org", shown(domain));
}

Result<Range<int>> read_port_range(const Field& field) {
  INSPAN_TRY(text, field.text("a range of ports"));
  const std::vector<std::string_view> parts = split(text, "..");
  const Range<int> ports{parse_digits(parts.front()), parse_digits(parts.back())};
  if (parts.size() <= 2 && ports.min > 0 && ports.min <= ports.max && ports.max <= kMaxPort) return ports;
  return field.error("{} is not a range of ports such as 3001..3999", shown(text));
}

const Settings& services_table() {
  constexpr Codec<Range<int>> kRange = {
      read_port_range, [](const Range<int>& ports) { return write_text(to_text(ports)); }, any_scalar_schema};
  static const Settings table = {{
      row("domain", &ServerSettings::service_domain, Codec<std::string>{read_domain, write_text, text_schema},
          "Each service is then at RUN.DOMAIN"),
      row("certificate", &ServerSettings::service_certificate, kAbsolutePath,
          "The path of a chain for *.DOMAIN, as PEM"),
      row("key", &ServerSettings::service_key, kAbsolutePath, "The path of its private key, as PEM"),
      row("ports", &ServerSettings::service_ports, kRange, "Without a domain, each service has one of these ports"),
  }};
  return table;
}

const Settings& catalogs_table() {
  static const Settings table = {{
      row("gpuhunt", &ServerSettings::gpuhunt_url, kWebAddress, "Where gpuhunt's catalogs are fetched from"),
      row("skypilot", &ServerSettings::skypilot_url, kWebAddress, "Where SkyPilot's are"),
  }};
  return table;
}

std::vector<std::string> webhook_event_kinds() {
  return WebhookSettings().events;
}

Result<std::string> read_kind(const Field& field) {
  return read_choice(field, webhook_event_kinds()).map([](std::size_t at) { return webhook_event_kinds()[at]; });
}

constexpr Codec<std::string> kKind = {read_kind, write_text, [] { return choice_schema(webhook_event_kinds()); }};

const Table<WebhookSettings>& webhook_table() {
  static const Table<WebhookSettings> table = {
      .rows = {row("url", &WebhookSettings::url, kWebAddress, "Where to post"),
               row("events", &WebhookSettings::events, ListOf<std::string, kKind, 100>::kCodec, "Only these kinds"),
               row("projects", &WebhookSettings::projects, ListOf<std::string, kText, 1000>::kCodec,
                   "Only about these projects' runs")},
      .required = {"url"},
  };
  return table;
}

Result<WebhookSettings> read_webhook(const Field& field) {
  INSPAN_TRY(hook, webhook_table().read(field));
  const auto is_of_runs = [](const std::string& kind) {
    return kind.starts_with("run.") || kind.starts_with("service.");
  };
  if (!hook.projects.empty() && !hook.events.empty() && std::ranges::none_of(hook.events, is_of_runs))
    return field.find("projects")->error("none of the hook's events is about a project, so it would never be called");
  return hook;
}

constexpr Codec<WebhookSettings> kWebhook = {read_webhook,
                                             [](const WebhookSettings& hook) { return webhook_table().write(hook); },
                                             [] { return webhook_table().schema(); }};

Row<ServerSettings> backends_row(const BackendReader& read_backend) {
  constexpr std::size_t kMaxBackends = 100;
  const auto read = [read_backend](const Field& field, ServerSettings& settings) -> Result<> {
    INSPAN_TRY(entries, entries_of(field, kMaxBackends));
    for (const Field& entry : entries) {
      INSPAN_TRY(backend, read_backend(entry));
      settings.backends.push_back(std::move(backend));
    }
    return check_distinct(field, settings.backends,
                          [](const BackendSettings& backend) { return "the name " + shown(backend.name); });
  };
  return {"backends", "Where fleets rent machines", [] { return one_or_many_schema(schema_of({"object"})); }, read,
          nullptr};
}

Settings settings_table(const BackendReader& read_backend) {
  constexpr Codec<std::string> kUrl = {read_url, write_text, text_schema};
  return {{
      row("listen", &ServerSettings::listen, kText, "As --listen"),
      row("no_agent", &ServerSettings::no_agent, kBoolean, "As --no-agent"),
      row("cpus", &ServerSettings::cpus, kCores, "As --cpus"),
      row("memory", &ServerSettings::memory, kSize, "As --memory"),
      row("database", &ServerSettings::database, kText, "As --database"),
      row("secret_key_file", &ServerSettings::secret_key_file, kAbsolutePath, "The path of the key of secrets"),
      section<ServerSettings, logs_table>("logs", "What is kept of jobs' output"),
      section<ServerSettings, metrics_table>("metrics", "What is kept of jobs' samples"),
      section<ServerSettings, history_table>("history", "What is kept of finished runs and of events"),
      section<ServerSettings, disk_table>("disk", "What applies to the server's disk"),
      section<ServerSettings, nodes_table>("nodes", "What applies to every node"),
      section<ServerSettings, scheduler_table>("scheduler", "What applies to every project"),
      section<ServerSettings, tls_table>("tls", "A certificate to use in place of one from the server's own CA"),
      row("url", &ServerSettings::url, kUrl, "Where others reach the server, if not at its host name"),
      section<ServerSettings, images_table>("images", "The images for tasks that name none"),
      section<ServerSettings, files_table>("files", "What is kept of uploads, outputs and working folders"),
      section<ServerSettings, services_table>("services", "Where services are reached"),
      backends_row(read_backend),
      section<ServerSettings, catalogs_table>("catalogs", "The addresses of public price lists"),
      row("webhooks", &ServerSettings::webhooks, ListOf<WebhookSettings, kWebhook, 100>::kCodec,
          "Where endings, evictions, warnings and bad GPUs are announced"),
      row("banner", &ServerSettings::banner, kText, "A line that the web page shows to everyone"),
  }};
}

}  // namespace

Result<ServerSettings> read_server_settings(const std::string& path, const BackendReader& read_backend) {
  // Only a missing file gives the defaults. Any other failure must be reported, because running on the defaults could
  // delete what the file says to keep.
  if (const auto size = os::file_size(path); !size && size.error().kind == ErrorKind::not_found) {
    return ServerSettings{};
  }
  INSPAN_TRY(document, read_yaml_file(path));
  const Field root(document, [] { return settings_table(nullptr).schema(); });
  if (root.is_null()) return ServerSettings{};
  INSPAN_TRY(settings, settings_table(read_backend).read(root));
  if (settings.tls_certificate.has_value() != settings.tls_key.has_value()) {
    return root.find("tls")->error("give both 'certificate' and 'key', or neither");
  }
  if (settings.service_certificate.has_value() != settings.service_key.has_value() ||
      (settings.service_key && !settings.service_domain)) {
    return root.find("services")->error("'certificate' and 'key' go together, and need 'domain'");
  }
  return std::move(settings);
}

}  // namespace inspan::config
