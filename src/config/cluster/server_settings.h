// The settings in the server's config.yml.
#pragma once

#include <any>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/types/quantity.h"
#include "base/types/result.h"

namespace inspan::config {

class Field;

// The settings of one backend. Its type, which is defined in a folder of server/cloud/backends, adds its own in `own`.
struct BackendSettings {
  std::string name;
  std::string type;
  std::string catalog;  // An absolute path, a URL, gpuhunt:NAME or skypilot:NAME.
  std::vector<std::string> regions;
  Duration listing_lag = std::chrono::minutes(1);
  Duration boot_timeout = std::chrono::minutes(20);
  // This is false for a type that has no tunnels. For any other type, it is absent unless config.yml sets it.
  std::optional<bool> tunnel = false;
  std::any own;
};

struct WebhookSettings {
  std::string url;
  std::vector<std::string> events{"run.done",        "run.failed",         "run.terminated", "run.evicted",
                                  "run.idle",        "gpu.failed",         "node.lost",      "node.unhealthy",
                                  "node.healthy",    "run.folder_removed", "machine.failed", "service.rolled_back",
                                  "fleet.suspended", "machine.stranded",   "run.not_saved"};
  std::vector<std::string> projects;  // An empty list means all projects, and also the events that concern no project.
};

// The whole of config.yml, with its defaults. A member's comment begins with its key in the file.
struct ServerSettings {
  // These are the defaults for the server's flags of the same names.
  std::string listen = "127.0.0.1:3000";
  bool no_agent = false;
  std::optional<Millicores> cpus;
  std::optional<Bytes> memory;
  std::optional<std::string> database;

  std::optional<std::string> secret_key_file;  // secret_key_file: replaces the file secret-key in the server's folder.

  Bytes log_quota = kGigabyte * 2;  // logs.quota: how much of each attempt's log is kept, at least 1MB.
  // logs.retention: how long logs are kept after a run ends. With `off`, they are kept forever.
  std::optional<Duration> log_retention = std::chrono::days(90);
  Duration metrics_retention = std::chrono::days(30);  // metrics.retention
  Bytes metrics_max_size = kGigabyte * 2;              // metrics.max_size: at least 1MB

  Duration lost_after = std::chrono::minutes(5);  // nodes.lost_after: at least 1s
  // nodes.blocked_addresses: IP addresses that ordinary users' jobs cannot reach. The defaults are the clouds' metadata
  // services, which give out credentials.
  std::vector<std::string> blocked_addresses{"169.254.169.254", "169.254.170.2", "169.254.170.23", "100.100.100.200",
                                             "fd00:ec2::254",   "fd00:ec2::23",  "fd20:ce::254"};

  Duration eviction_grace = std::chrono::seconds(30);  // scheduler.eviction_grace

  // tls.certificate and tls.key: absolute paths. Both are set, or neither is.
  std::optional<std::string> tls_certificate;
  std::optional<std::string> tls_key;
  // url: where others reach the server, if not at its host name. Several servers' URLs are joined by commas.
  std::optional<std::string> url;

  // images.default, images.nvcc and images.docker. In each, {python} stands for the version of Python.
  std::string default_image = "ghcr.io/astral-sh/uv:python{python}-trixie";
  std::string nvcc_image = "nvidia/cuda:12.8.1-devel-ubuntu24.04";
  std::string docker_image = "docker:dind";
  std::string default_python = "3.12";  // images.python

  Bytes max_upload = kGigabyte * 2;    // files.max_upload: the limit on one run's files and repos.
  Bytes max_outputs = kGigabyte * 50;  // files.max_outputs: the limit on one job's outputs.
  // files.retention: how long uploads and outputs are kept after their last use.
  Duration files_retention = std::chrono::days(30);
  // files.work_retention: how long a working folder is kept after its job ends.
  Duration work_retention = std::chrono::days(7);

  std::optional<std::string> service_domain;       // services.domain: each service is at RUN.DOMAIN
  std::optional<std::string> service_certificate;  // services.certificate and services.key, for *.DOMAIN
  std::optional<std::string> service_key;
  Range<int> service_ports{3001, 3999};  // services.ports: without a domain, each service has one of these

  std::vector<BackendSettings> backends;
  // catalogs.gpuhunt and catalogs.skypilot: these replace the public addresses of the catalogs.
  std::optional<std::string> gpuhunt_url;
  std::optional<std::string> skypilot_url;

  std::vector<WebhookSettings> webhooks;
  std::optional<std::string> banner;
  // These bound the total that the server keeps. An absent size defaults to a part of the disk: see
  // server/workers/disk_budget.h.
  std::optional<Bytes> logs_max_size;     // logs.max_size
  std::optional<Bytes> files_max_size;    // files.max_size: for uploads and outputs.
  std::optional<Bytes> history_max_size;  // history.max_size: for finished runs and events.
  std::optional<Duration> history_retention = std::chrono::days(3650);  // history.retention: `off` keeps everything.
  std::optional<Bytes> disk_reserve;  // disk.reserve: the free space that logs and files leave to the store.

  // Returns whether the backend's nodes reach the server through a reverse SSH tunnel, which is the default for a cloud
  // if the server has no `url`.
  bool tunnels_to(const BackendSettings& backend) const { return backend.tunnel.value_or(!url); }
};

// A function that reads one entry of `backends`. The server's registry of backends provides it.
using BackendReader = std::function<Result<BackendSettings>(const Field& entry)>;

// Reads config.yml. A missing or empty file gives the defaults. Errors are `invalid`, as "FILE:LINE: what is wrong and
// how to fix it".
Result<ServerSettings> read_server_settings(const std::string& path, const BackendReader& read_backend);

}  // namespace inspan::config
