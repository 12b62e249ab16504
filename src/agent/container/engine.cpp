#include "agent/container/engine.h"

#include <sys/stat.h>
#include <unistd.h>

#include <sstream>

#include <boost/algorithm/string/trim.hpp>

#include "agent/container/client.h"
#include "agent/container/container.h"
#include "base/json/codec_impl.h"
#include "base/os/system.h"

INSPAN_JSON(inspan::container::EngineFacts);

namespace inspan::container {
namespace {

using namespace std::chrono_literals;

Result<Engine> engine_at(const std::string& socket) {
  INSPAN_TRY(version, call(socket, {.path = "version", .timeout = 4s}));
  const bool is_podman = text_at(version, "/Components/0/Name").starts_with("Podman");
  return Engine{socket, fmt::format("{} {}", is_podman ? "Podman" : "Docker", text_at(version, "/Version"))};
}

void remove_orphaned_containers(const std::string& socket, const std::string& attempts) {
  const std::string filters = fmt::format(R"({{"label":["{}"]}})", kAttemptLabel);
  const auto listing = call(socket, {.path = "containers/json", .query = {{"all", "1"}, {"filters", filters}}});
  for (const auto& container : list_at(listing.value_or(nullptr), "")) {
    const std::string folder = text_at(container, fmt::format("/Labels/{}", kAttemptLabel));
    if (os::parent_of(folder) != attempts || os::exists(folder)) continue;
    std::ignore = remove_container(socket, text_at(container, "/Id"));
  }
}

// containerd's configuration is TOML, in which `root` comes before the first table.
std::string root_in_containerd_config(const std::string& path) {
  std::istringstream lines(os::read_file(path).value_or(""));
  for (std::string line; std::getline(lines, line) && !boost::trim_copy(line).starts_with('[');) {
    const std::size_t quote = line.find_first_of("\"'");
    if (boost::trim_copy(line.substr(0, line.find('='))) == "root" && quote != std::string::npos)
      return line.substr(quote + 1, line.find(line[quote], quote + 1) - quote - 1);
  }
  return "/var/lib/containerd";
}

// Returns containerd's root, if Docker keeps its images there. Docker does not report this folder, and its data-root
// does not move it. A containerd that Docker started itself has its configuration beside its socket.
std::optional<std::string> containerd_root_of(const boost::json::value& info) {
  const auto is_containerd_store = [](const auto& row) { return text_at(row, "/1").starts_with("io.containerd.snap"); };
  if (std::ranges::none_of(list_at(info, "/DriverStatus"), is_containerd_store)) return std::nullopt;
  const std::string socket = text_at(info, "/Containerd/Address");
  const std::string managed = socket.empty() ? "" : os::parent_of(socket) + "/containerd.toml";
  const std::string root = root_in_containerd_config(os::exists(managed) ? managed : "/etc/containerd/config.toml");
  return os::exists(root) ? std::optional(root) : std::nullopt;
}

// Returns whether the cached facts can be used. A socket that is newer than the cache file may be another engine's.
bool is_fresh(const std::string& cache_file, const std::string& socket) {
  const Result<Time> cached_at = os::modified_at(cache_file);
  const Result<Time> made = os::modified_at(socket);
  return cached_at && made && *cached_at > *made && os::now() - *cached_at < 10min;
}

}  // namespace

Result<std::optional<Engine>> find_engine() {
  constexpr std::string_view kScheme = "unix://";
  for (const char* name : {"DOCKER_HOST", "CONTAINER_HOST"}) {
    const std::optional<std::string> host = os::variable(name);
    if (!host) continue;
    if (host == "none") return std::nullopt;
    if (!host->starts_with(kScheme)) {
      return fail(ErrorKind::invalid, "{} must be unix://PATH, since jobs' containers have to be on this machine",
                  name);
    }
    return engine_at(os::absolute(host->substr(kScheme.size())));
  }
  std::vector<std::string> usual{"/var/run/docker.sock", "/run/podman/podman.sock"};
  if (const auto own = os::variable("XDG_RUNTIME_DIR"); own && ::geteuid() != 0) {
    usual.insert(usual.end(), {*own + "/docker.sock", *own + "/podman/podman.sock"});
  }
  Result<std::optional<Engine>> outcome;
  for (const std::string& socket : usual) {
    if (!os::exists(socket)) continue;
    Result<Engine> engine = engine_at(socket);
    if (engine) return *engine;
    if (outcome) outcome = fail(engine.error());
  }
  return outcome;
}

Result<EngineFacts> engine_facts(const std::string& socket, const std::string& state_folder,
                                 const std::string& attempts) {
  std::string name = socket;
  std::ranges::replace(name, '/', '_');
  const std::string cache_file = fmt::format("{}/facts{}.json", state_folder, name);
  if (is_fresh(cache_file, socket)) {
    if (auto facts = json::decode<EngineFacts>(os::read_file(cache_file).value_or(""))) return facts;
  }
  INSPAN_TRY(engine, engine_at(socket));
  INSPAN_TRY(info, call(socket, {.path = "info"}));
  EngineFacts facts{.is_podman = engine.name.starts_with("Podman"),
                    .takes_cgroup_path = text_at(info, "/CgroupDriver") == "cgroupfs",
                    .root = text_at(info, "/DockerRootDir"),
                    .containerd_root = containerd_root_of(info)};
  // A cache file that is missing or damaged costs only time.
  if (os::make_folder(state_folder))
    std::ignore = os::replace_file(cache_file, json::encode(facts), os::Durability::process_crash);
  remove_orphaned_containers(socket, attempts);
  return facts;
}

Result<> remove_leftover(const attempt::Record& record) {
  return record.engine ? remove_container(*record.engine, record.container) : Result<>();
}

}  // namespace inspan::container
