#include "server/http/routes/submission.h"

#include <algorithm>
#include <climits>

#include "base/json/text.h"
#include "base/os/file.h"
#include "base/text/template.h"
#include "base/text/text.h"
#include "config/task/task.h"
#include "core/control/runs/footprint.h"
#include "protocol/api/link.h"
#include "protocol/bundle/git.h"
#include "server/agents/assignment.h"
#include "server/http/views/run_view.h"
#include "server/store/runs.h"

namespace inspan::server {
namespace {

constexpr std::size_t kMaxIdempotencyKeyLength = 128;
constexpr Bytes kMaxCallerEnvironmentBytes = kKilobyte * 512;

// Removes from the body a key that is not part of the task, and returns its value.
template <class Part>
Result<std::optional<Part>> take_part(boost::json::value& body, const char* name) {
  const boost::json::value* value = body.is_object() ? body.get_object().if_contains(name) : nullptr;
  if (value == nullptr) return std::nullopt;
  auto part = json::Codec<Part>::from_value(*value, json::UnknownKeys::refuse);
  if (!part) return fail(ErrorKind::invalid, "{}: {}", name, part.error().message);
  body.get_object().erase(name);
  return std::move(*part);
}

Result<bool> take_switch(boost::json::value& body, const char* name) {
  const boost::json::value* value = body.is_object() ? body.get_object().if_contains(name) : nullptr;
  if (value == nullptr) return false;
  if (!value->is_bool()) return fail(ErrorKind::invalid, "{}: expected true or false", name);
  const bool is_on = value->get_bool();
  body.get_object().erase(name);
  return is_on;
}

Result<> check_caller(const api::CallerContext& caller) {
  Bytes size;
  for (const auto& [name, text] : caller.environment) size += Bytes{std::ssize(name) + std::ssize(text) + 2};
  if (size > kMaxCallerEnvironmentBytes) {
    return fail(ErrorKind::too_large, "the caller's environment is {}; the limit is {}", to_text(size),
                to_text(kMaxCallerEnvironmentBytes));
  }
  if (caller.directory && (!caller.directory->starts_with('/') || caller.directory->size() > PATH_MAX)) {
    return fail(ErrorKind::invalid, "caller.directory: expected an absolute path");
  }
  return {};
}

}  // namespace

Result<> check_allowed(const RunSpec& spec, const Project& project) {
  if ((spec.privileged || spec.docker) && !project.allow_privileged) {
    return fail(ErrorKind::forbidden,
                "`{}` gives root on the node, so it needs an administrator's `inspan project set {} --privileged yes`",
                spec.docker ? "docker" : "privileged", project.name);
  }
  for (const Volume& volume : spec.volumes) {
    if (volume.name) continue;
    const std::string path = os::absolute(volume.instance_path + "/");
    const auto covers = [&](const std::string& prefix) { return prefix == "/" || path.starts_with(prefix + "/"); };
    if (std::ranges::none_of(project.mount_prefixes, covers)) {
      return fail(
          ErrorKind::forbidden,
          "project {0} may not mount {1}; an administrator can allow it with `inspan project set {0} --mount PREFIX`",
          project.name, printable(volume.instance_path));
    }
  }
  return {};
}

namespace {

// Fails if an array's elements would share an output or a checkpoint. Each would then save whatever one of them had
// written there last.
Result<> check_elements_have_own_outputs(const RunSpec& spec, const std::optional<api::CallerContext>& caller) {
  if (!spec.array || spec.array->size() == 1 || spec.array->limit == 1) return {};
  const bool has_own_folder =
      !spec.working_dir && (!spec.files.empty() || !spec.repos.empty() || !caller || !caller->directory);
  const auto is_shared = [&](const std::string& path) {
    if (!spec.in_container()) return path.starts_with('/') || !has_own_folder;
    const std::string whole = path.starts_with('/') ? path : spec.working_dir.value_or("") + "/" + path;
    return std::ranges::any_of(spec.volumes,
                               [&](const Volume& volume) { return (whole + "/").starts_with(volume.path + "/"); });
  };
  const auto check = [&](const char* kind, const std::string& path) -> Result<> {
    if (!is_shared(path) || with_array_index(path, 0) != path) return {};
    return fail(ErrorKind::invalid,
                "the array's elements would all have the same {} '{}', since they share its folder; put "
                "$INSPAN_ARRAY_INDEX in the path, or send the code in `repos` so that each has a folder of its own",
                kind, printable(path));
  };
  for (const std::string& path : spec.outputs) INSPAN_CHECK(check("output", path));
  return spec.checkpoint ? check("checkpoint", spec.checkpoint->path) : Result<>();
}

}  // namespace

Result<Submission> read_submission(const Call& call, StoreReaders& store, const Sealer& sealer) {
  store::Database& db = store.state;
  const bool is_yaml = net::header(call.request.headers, "content-type").starts_with("application/yaml");
  INSPAN_TRY(body, is_yaml ? boost::json::value() : json::parse(call.request.body));
  INSPAN_TRY(caller, take_part<api::CallerContext>(body, "caller"));
  INSPAN_TRY(uploads, take_part<std::vector<Upload>>(body, "uploads"));
  INSPAN_TRY(terminal, take_switch(body, "terminal"));
  INSPAN_TRY(spec, is_yaml ? config::task_from_yaml(call.request.body) : config::task_from_json(body));
  if (caller) INSPAN_CHECK(check_caller(*caller));
  INSPAN_CHECK(check_elements_have_own_outputs(spec, caller));
  spec.terminal = terminal;
  if (spec.terminal && (spec.array || !spec.schedule.empty() || spec.service || spec.dev))
    return fail(ErrorKind::invalid, "only a task with neither `array` nor `schedule` can run on a terminal");
  for (const RunSpec& kind : call.user.admin ? std::vector<RunSpec>() : spec.job_specs()) {
    if (check_allowed(kind, Project{call.project})) continue;
    INSPAN_TRY(project, store::find_project(db, call.project));
    INSPAN_CHECK(check_allowed(kind, project.value_or(Project{call.project})));
  }

  api::RunSecrets secret{.caller = spec.in_container() ? std::nullopt : std::move(caller),
                         .registry_auth = std::exchange(spec.registry_auth, {})};
  for (auto& [name, value] : spec.env) secret.env[name] = std::exchange(value, std::nullopt).value_or("");
  for (Repo& repo : spec.repos) {
    if (repo.url) repo.url = bundle::without_credentials(*repo.url);
  }
  INSPAN_CHECK(with_secrets(sealer, db, call.project, secret));

  std::string key = net::header(call.request.headers, "idempotency-key");
  if (key.size() > kMaxIdempotencyKeyLength)
    return fail(ErrorKind::invalid, "Idempotency-Key is longer than {} characters", kMaxIdempotencyKeyLength);
  Submission submission{.project = call.project,
                        .user = call.user.name,
                        .idempotency_key = std::move(key),
                        .spec = std::move(spec),
                        .sealed = sealer.seal(json::encode(secret)),
                        .origin = {.account = {call.user.unix_user, call.user.admin},
                                   .uploads = uploads.value_or(std::vector<Upload>())}};
  return submission;
}

Result<std::vector<control::NamedDependency>> find_dependencies(const Call& call, StoreReaders& store,
                                                                const RunSpec& spec) {
  std::map<std::string, control::NamedDependency> by_name;
  std::vector<control::NamedDependency> dependencies;
  for (const Dependency& dependency : spec.after) {
    if (!by_name.contains(dependency.run)) {
      INSPAN_TRY(run, call.find_run(store, dependency.run));
      by_name[dependency.run] = {run.id(), run.submission->name, run.submission->user, run.state.status};
    }
    dependencies.emplace_back(by_name.at(dependency.run)).needs_success = dependency.needs_success;
  }
  return dependencies;
}

control::InputsDiffer inputs_differ(const Sealer& sealer, bool restart) {
  // The caller's environment is left out, since it differs from one shell to the next. So are a dev environment's
  // uploads, which a restart would not put over its folder.
  const auto inputs_of = [&sealer](const Submission& submission) {
    const api::RunSecrets secret =
        json::decode<api::RunSecrets>(sealer.open(submission.sealed).value_or("")).value_or(api::RunSecrets());
    return std::tuple(secret.env, secret.registry_auth, secret.caller ? secret.caller->directory : std::nullopt,
                      submission.spec.dev ? std::vector<Upload>() : submission.origin.uploads);
  };
  return [inputs_of, restart](const Submission& live, const Submission& wanted) {
    return restart || inputs_of(live) != inputs_of(wanted);
  };
}

bool waits_for_local_node(Call& call) {
  return !call.context.status.ready && call.wait_for({Topic::Kind::events}, std::chrono::seconds(10));
}

void charge_memory(Call& call, const Submission& submission) {
  const int nodes = submission.spec.max_nodes.value_or(submission.spec.nodes) + submission.spec.spares;
  call.charge_memory(control::footprint_of(submission) * 2 + kJobViewMemoryEstimate * nodes +
                     Bytes{sizeof(Submission)} * std::ssize(submission.spec.after));
}

}  // namespace inspan::server
