// Sizes, cores, durations, the resource grammar and the server's settings.
#include "base/json/text.h"
#include "config/cluster/server_settings.h"
#include "config/schema/units.h"
#include "unit/config/files.h"

namespace inspan::config {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using Pairs = std::vector<std::pair<std::string, std::string>>;

Result<RunSpec> with_resource(const std::string& line) {
  return read_text(task_with("resources:\n  " + line));
}

TEST(Units, SizesAre1024Based) {
  for (const char* text : {"2", "2G", "2gb", " 2 GiB ", "2Gi", "2048M", "2048Mi", "2097152KB", "2.0", "0.001953125T"}) {
    EXPECT_EQ(accepted(parse_size(text)), kGigabyte * 2) << text;
  }
  EXPECT_EQ(accepted(parse_size("1024TB")), kTerabyte * 1024);
  for (const char* text : {"", "GB", "-1", "nan", "inf", ".inf", "1e999", "1025TB", "1PB", "1,5GB", "1 2", "0x10"}) {
    EXPECT_NE(refusal(parse_size(text)), "accepted") << text;
  }
}

TEST(Units, CoresMayBeFractions) {
  EXPECT_EQ(accepted(parse_cores("0.25")), Millicores{250});
  EXPECT_EQ(accepted(parse_cores("1000000")), kCore * 1'000'000);
  EXPECT_THAT(refusal(parse_cores("500m")), HasSubstr("write 0.5"));
  for (const char* text : {"", "-1", "nan", "1000001", "99999999999999999999999", "4 cores"}) {
    EXPECT_NE(refusal(parse_cores(text)), "accepted") << text;
  }
}

TEST(Units, DurationsGoLargestUnitFirst) {
  for (const char* text : {"5400", "90m", "90 m", "1h30m", "1h 30m", "1.5h", "1h29m59s1000ms"}) {
    EXPECT_EQ(accepted(parse_duration(text)), 90min) << text;
  }
  EXPECT_EQ(accepted(parse_duration("1w2d")), 216h);
  for (const char* text : {"", "h", "-1", "1h30", "30m1h", "1h1h", "1M", "3700d", "1e999s", "nan"}) {
    EXPECT_NE(refusal(parse_duration(text)), "accepted") << text;
  }
}

TEST(Units, SlurmsDurationsAreTakenUnlessTheyAreAmbiguous) {
  for (const char* text : {"36:00:00", "1-12:00:00", "1-12:00", "1-12", "0-35:59:60"}) {
    EXPECT_EQ(accepted(parse_duration(text)), 36h) << text;
  }
  EXPECT_THAT(refusal(parse_duration("4:00")),
              testing::HasSubstr("write 4m for minutes and seconds, as Slurm reads it, or 4h for"));
  EXPECT_THAT(refusal(parse_duration("01:30")), testing::ContainsRegex("1m30s for .* 1h30m for"));
  for (const char* text : {"1:2:3:4", "1-2-3", "1-", ":", "1::0", "1:00:0.5", "1h:00:00", "999999999-00"}) {
    EXPECT_NE(refusal(parse_duration(text)), "accepted") << text;
  }
}

TEST(Resources, EveryFormIsUnderstood) {
  for (const auto& [line, meaning] : Pairs{
           {"gpu: 3", "gpu=3"},
           {"gpu: L4", "gpu=L4:1.."},
           {"gpu: '2..6 : L4, L40S : 20Gi.. : Nvidia'", "gpu=nvidia:L4,L40S:20GB..:2..6"},
           {"gpu: RTX 3090:..2", "gpu=RTX3090:..2"},
           {"gpu: 12..48G", "gpu=12GB..48GB:1.."},
           {"gpu: tpu:tpu-v4-8", "gpu=google:v4-8:1.."},
           {"gpu: {name: 'L4,T4', count: {max: 2}}", "gpu=L4,T4:..2"},
           {"gpu: {total_memory: 90.., compute_capability: 8.10}",
            "gpu=1.. total_memory=90GB.. compute_capability=8.10"},
           {"gpu: null", ""},
           {"cpu: 0.5..1.5", "cpu=0.5..1.5"},
           {"cpu: x86", "cpu=x86:2.."},
           {"cpu: {arch: arm, count: 3}", "cpu=arm:3"},
           {"cpu: {min: 3}", "cpu=3.."},
           {"memory: 512", "mem=512GB"},
           {"memory: 1MB..", "mem=1MB.."},
           {"memory: {min: 256Mi, max: 1}", "mem=256MB..1GB"},
           {"disk: {size: ..1T}", "disk=..1024GB"},
           {"shm_size: 64M", "shm=64MB"},
       }) {
    EXPECT_EQ(to_text(accepted(with_resource(line)).resources), meaning) << line;
  }
}

TEST(Resources, ErrorsSayHowToFixIt) {
  for (const auto& [line, says] : Pairs{
           {"gpu: 1/2", "write it as in 0.25"},
           {"gpu: {count: 0.25}", "write it as in 0.25"},
           {"gpu: 4090Ti", "a name begins with a letter"},
           {"gpu: 1-4", "write '1..4'"},
           {"gpu: L4:T4", "join them with a comma"},
           {"gpu: L4::2", "empty part"},
           {"gpu: L4,", "empty name"},
           {"gpu: -1", "not a number of GPUs"},
           {"gpu: 4294967297", "limit of 1000000 GPUs"},
           {"gpu: [L4]", "but found a list"},
           {"gpu: {name: 'L4:2'}", "not a GPU name"},
           {"gpu: {model: L4}", "the keys here are vendor, name"},
           {"gpu: {vendor: acme}", "not a vendor"},
           {"gpu: {compute_capability: sm80}", "such as 8.0"},
           {"cpu: 0", "at least 0.01"},
           {"cpu: arm64", "x86 or arm"},
           {"cpu: 8..2", "smaller bound first"},
           {"cpu: 1...2", "not a range"},
           {"cpu: {arch: arm, min: 2}", "go under 'count'"},
           {"memory: 256..512MB", "a bare number is GB"},
           {"memory: 8589934592", "a bare number is GB"},
           {"memory: ..3MB", "at least 4MB"},
           {"memory: {}", "needs 'min', 'max' or both"},
           {"memory: {min: 2, max: 1}", "swap them"},
           {"disk: {min: 100GB}", "needs 'size'"},
           {"shm_size: 8GB..", "not a size"},
       }) {
    EXPECT_THAT(refusal(with_resource(line)), AllOf(testing::StartsWith("t.yml:4: resources."), HasSubstr(says)));
  }
}

TEST(Resources, TheLongFormHasGigabytesAndCores) {
  const RunSpec spec = accepted(with_resource("{cpu: 0.5..3, memory: 0.1..1000MB, disk: 7.., gpu: 'L4:20GB'}"));
  EXPECT_EQ(json::compact(long_form(spec).at("resources")),
            R"({"cpu":{"arch":null,"count":{"min":0.5,"max":3}},"memory":{"min":0.1,"max":0.9765625},)"
            R"("gpu":{"vendor":null,"name":["L4"],"count":{"min":1,"max":null},"memory":{"min":20,"max":20},)"
            R"("total_memory":null,"compute_capability":null},"disk":{"size":{"min":7,"max":null}},"shm_size":null})");
}

Result<ServerSettings> read_settings(std::string_view text) {
  const ScratchFolder folder;
  return folder.relative(read_server_settings(folder.write("config.yml", text), nullptr));
}

TEST(ServerSettings, WhatIsLeftOutKeepsItsDefault) {
  const ScratchFolder folder;
  for (const auto& settings : {read_server_settings(folder.path() + "/absent.yml", nullptr), read_settings(""),
                               read_settings("logs:\nmetrics: {}")}) {
    EXPECT_EQ(accepted(settings).log_quota, kGigabyte * 2);
    EXPECT_EQ(accepted(settings).metrics_retention, std::chrono::days(30));
  }
}

TEST(ServerSettings, EachOneIsRead) {
  const ServerSettings settings =
      accepted(read_settings("logs: {quota: 1MB, retention: off}\nmetrics: {retention: 2h, max_size: 5}"));
  EXPECT_EQ(settings.log_quota, kMegabyte);
  EXPECT_EQ(settings.log_retention, std::nullopt);
  EXPECT_EQ(settings.metrics_retention, 2h);
  EXPECT_EQ(settings.metrics_max_size, kGigabyte * 5);
}

TEST(ServerSettings, MistakesHaveALine) {
  for (const auto& [text, message] : Pairs{
           {"logs:\n  quota: 10KB", "config.yml:2: logs.quota: 10KB is too small; allow at least 1MB"},
           {"metrics:\n  retention: 0", "config.yml:2: metrics.retention: must be more than 0"},
           {"retention: 1d",
            "config.yml:1: unknown key 'retention'; it goes under 'logs', under 'metrics', under 'history' or under "
            "'files'"},
       }) {
    EXPECT_EQ(refusal(read_settings(text)), message);
  }
}

TEST(ServerSettings, CoverNodesTlsImagesAndFiles) {
  const ServerSettings settings = accepted(read_settings(R"(
nodes: {lost_after: 1s, blocked_addresses: [192.0.2.1, "2001:db8::1"]}
tls: {certificate: /etc/c.pem, key: /etc/k.pem}
url: https://gpu.example.org:3000/
images: {default: "lab/base:{python}", nvcc: lab/cuda, docker: lab/dind, python: 3.10}
files: {max_upload: 1MB, max_outputs: 2MB, retention: 1d, work_retention: 1h}
)"));
  EXPECT_EQ(settings.lost_after, 1s);
  EXPECT_THAT(settings.blocked_addresses, testing::ElementsAre("192.0.2.1", "2001:db8::1"));
  EXPECT_EQ(settings.tls_certificate, "/etc/c.pem");
  EXPECT_EQ(settings.tls_key, "/etc/k.pem");
  EXPECT_EQ(settings.url, "https://gpu.example.org:3000");
  EXPECT_EQ(settings.default_image, "lab/base:{python}");
  EXPECT_EQ(settings.nvcc_image, "lab/cuda");
  EXPECT_EQ(settings.docker_image, "lab/dind");
  EXPECT_EQ(settings.default_python, "3.10");
  EXPECT_EQ(settings.max_upload, kMegabyte);
  EXPECT_EQ(settings.max_outputs, kMegabyte * 2);
  EXPECT_EQ(settings.files_retention, 24h);
  EXPECT_EQ(settings.work_retention, 1h);

  for (const auto& [text, says] : {std::pair{"nodes: {lost_after: 0.5}", "at least 1s"},
                                   {"nodes: {blocked_addresses: [192.0.2.0/24]}", "not an IP address"},
                                   {"tls: {key: /k.pem}", "or neither"},
                                   {"url: gpu.example.org", "expected a scheme"},
                                   {"images: {default: 'a:{version}'}", "not an image"},
                                   {"files: {retention: 0}", "more than 0"}}) {
    EXPECT_THAT(refusal(read_settings(text)), AllOf(testing::StartsWith("config.yml:1: "), testing::HasSubstr(says)));
  }
}

}  // namespace
}  // namespace inspan::config
