// The server's config.yml.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/types/quantity.h"
#include "base/types/result.h"

namespace inspan::config {

struct BackendSettings {
  enum class Type : std::uint8_t { command, aws, lambda, kubernetes };

  std::string name;
  Type type = Type::command;
  std::string catalog;  // an absolute path, a URL, gpuhunt:NAME or skypilot:NAME
  std::vector<std::string> regions;
  Duration listing_lag = std::chrono::minutes(1);
  Duration boot_timeout = std::chrono::minutes(20);

  std::string program;
  Duration call_timeout = std::chrono::minutes(5);
  bool single_job = false;

  std::optional<std::string> endpoint;
  std::optional<bool> tunnel;

  std::optional<std::string> profile;
  std::optional<std::string> image;
  std::optional<std::string> vpc;
  bool public_ips = true;
  std::optional<std::string> instance_profile;
  std::optional<std::string> ssh_from;  // When it is absent, only the server's own address is admitted.
  std::vector<std::string> subnets;     // Machines are put only in these, if any are named.

  std::optional<std::string> api_key_file;

  std::optional<std::string> kubeconfig;
  std::optional<std::string> context;
  std::optional<std::string> name_space;
  std::vector<std::string> node_selector;  // as NAME=VALUE
  std::vector<std::string> tolerations;
  std::vector<std::string> pull_secrets;
  std::optional<std::string> runtime_class;  // Pods with GPUs get it. `none` means the nodes' default runtime.
  Duration schedule_timeout = std::chrono::minutes(10);
};

struct WebhookSettings {
  std::string url;
  std::vector<std::string> events{"run.done",        "run.failed",         "run.terminated", "run.evicted",
                                  "run.idle",        "gpu.failed",         "node.lost",      "node.unhealthy",
                                  "node.healthy",    "run.folder_removed", "machine.failed", "service.rolled_back",
                                  "fleet.suspended", "machine.stranded"};
  std::vector<std::string> projects;  // empty means all, and what concerns no project too
};

struct ServerSettings {
  // These stand in for the flags of the same names.
  std::string listen = "127.0.0.1:3000";
  bool no_agent = false;
  std::optional<Millicores> cpus;
  std::optional<Bytes> memory;
  std::optional<std::string> database;

  std::optional<std::string> secret_key_file;  // in place of secret-key in the server's folder

  Bytes log_quota = kGigabyte * 2;                                // logs.quota: kept of each attempt; at least 1MB
  std::optional<Duration> log_retention = std::chrono::days(90);  // logs.retention: after a run ends; off keeps all
  Duration metrics_retention = std::chrono::days(30);             // metrics.retention
  Bytes metrics_max_size = kGigabyte * 2;                         // metrics.max_size: at least 1MB

  Duration lost_after = std::chrono::minutes(5);  // nodes.lost_after: at least 1s
  // nodes.blocked_addresses: IP addresses that ordinary users' jobs cannot reach. These serve clouds' credentials.
  std::vector<std::string> blocked_addresses{"169.254.169.254", "169.254.170.2", "169.254.170.23", "100.100.100.200",
                                             "fd00:ec2::254",   "fd00:ec2::23",  "fd20:ce::254"};

  Duration eviction_grace = std::chrono::seconds(30);  // scheduler.eviction_grace

  std::optional<std::string> tls_certificate;  // tls.certificate and tls.key: absolute paths, both or neither
  std::optional<std::string> tls_key;
  std::optional<std::string> url;  // url: where others reach the server, or its several, if not at its host name

  // images.default, images.nvcc and images.docker. {python} stands for the version.
  std::string default_image = "ghcr.io/astral-sh/uv:python{python}-trixie";
  std::string nvcc_image = "nvidia/cuda:12.8.1-devel-ubuntu24.04";
  std::string docker_image = "docker:dind";
  std::string default_python = "3.12";  // images.python

  Bytes max_upload = kGigabyte * 2;                  // files.max_upload: of one run's files and repos
  Bytes max_outputs = kGigabyte * 50;                // files.max_outputs: of one job
  Duration files_retention = std::chrono::days(30);  // files.retention: of uploads and outputs, after their last use
  Duration work_retention = std::chrono::days(7);    // files.work_retention: of a working folder, after its job ends

  std::optional<std::string> service_domain;       // services.domain: each service is at RUN.DOMAIN
  std::optional<std::string> service_certificate;  // services.certificate and services.key, for *.DOMAIN
  std::optional<std::string> service_key;
  Range<int> service_ports{3001, 3999};  // services.ports: without a domain, each service has one of these

  std::vector<BackendSettings> backends;
  std::optional<std::string> gpuhunt_url;  // catalogs.gpuhunt and catalogs.skypilot: in place of the public addresses
  std::optional<std::string> skypilot_url;

  std::vector<WebhookSettings> webhooks;
  std::optional<std::string> banner;
  // These bound what the server keeps in all. An absent size is a part of the disk: see server/workers/disk_budget.h.
  std::optional<Bytes> logs_max_size;                                   // logs.max_size
  std::optional<Bytes> files_max_size;                                  // files.max_size: of uploads and outputs
  std::optional<Bytes> history_max_size;                                // history.max_size: of finished runs and events
  std::optional<Duration> history_retention = std::chrono::days(3650);  // history.retention: off keeps all
  std::optional<Bytes> disk_reserve;  // disk.reserve: the free space that logs and files leave to the store

  bool tunnels_to(const BackendSettings& backend) const {
    using enum BackendSettings::Type;
    return (backend.type == aws || backend.type == lambda) && backend.tunnel.value_or(!url);
  }
};

// A missing or empty file gives the defaults. Errors are `invalid`, as "FILE:LINE: what is wrong and how to fix it".
Result<ServerSettings> read_server_settings(const std::string& path);

}  // namespace inspan::config
