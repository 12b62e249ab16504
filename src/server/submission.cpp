#include "server/submission.h"

#include <algorithm>
#include <climits>

#include "api/link.h"
#include "bundle/git.h"
#include "config/task.h"
#include "json/text.h"
#include "model/text.h"
#include "os/file.h"
#include "server/assignment.h"
#include "store/runs.h"

namespace inspan::server {
namespace {

constexpr std::size_t kLongestKey = 128;
constexpr Bytes kMostCallerEnvironment = kKilobyte * 512;

// Takes out of the body a part that is not the task's.
template <class Part>
Result<std::optional<Part>> take_part(boost::json::value& body, const char* name) {
  const boost::json::value* value = body.is_object() ? body.get_object().if_contains(name) : nullptr;
  if (value == nullptr) return std::nullopt;
  auto part = json::Codec<Part>::from_value(*value, json::UnknownKeys::refuse);
  if (!part) return fail(ErrorKind::invalid, "{}: {}", name, part.error().message);
  body.get_object().erase(name);
  return std::move(*part);
}

Result<> check_caller(const api::Caller& caller) {
  Bytes size;
  for (const auto& [name, text] : caller.environment) size += Bytes{std::ssize(name) + std::ssize(text) + 2};
  if (size > kMostCallerEnvironment) {
    return fail(ErrorKind::too_large, "the caller's environment is {}; the limit is {}", to_text(size),
                to_text(kMostCallerEnvironment));
  }
  if (caller.directory && (!caller.directory->starts_with('/') || caller.directory->size() > PATH_MAX)) {
    return fail(ErrorKind::invalid, "caller.directory: expected an absolute path");
  }
  return {};
}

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

}  // namespace

Result<Submission> read_submission(const Call& call, store::Database& db) {
  const bool is_yaml = net::header(call.request.headers, "content-type").starts_with("application/yaml");
  INSPAN_TRY(body, is_yaml ? boost::json::value() : json::parse(call.request.body));
  INSPAN_TRY(caller, take_part<api::Caller>(body, "caller"));
  INSPAN_TRY(uploads, take_part<std::vector<Upload>>(body, "uploads"));
  INSPAN_TRY(spec, is_yaml ? config::task_from_yaml(call.request.body) : config::task_from_json(body));
  if (caller) INSPAN_CHECK(check_caller(*caller));
  for (const RunSpec& kind : call.user.admin ? std::vector<RunSpec>() : spec.kinds_of_job()) {
    if (check_allowed(kind, Project{call.project})) continue;
    INSPAN_TRY(project, store::find_project(db, call.project));
    INSPAN_CHECK(check_allowed(kind, project.value_or(Project{call.project})));
  }

  api::Private secret{.caller = spec.in_container() ? std::nullopt : std::move(caller),
                      .registry_auth = std::exchange(spec.registry_auth, {})};
  for (auto& [name, value] : spec.env) secret.env[name] = std::exchange(value, std::nullopt).value_or("");
  for (Repo& repo : spec.repos) {
    if (repo.url) repo.url = bundle::without_credentials(*repo.url);
  }
  INSPAN_CHECK(with_secrets(call.server, db, call.project, secret));

  std::string key = net::header(call.request.headers, "idempotency-key");
  if (key.size() > kLongestKey)
    return fail(ErrorKind::invalid, "Idempotency-Key is longer than {} characters", kLongestKey);
  return Submission{.project = call.project,
                    .user = call.user.name,
                    .idempotency_key = std::move(key),
                    .spec = std::move(spec),
                    .sealed = call.server.sealer.seal(json::encode(secret)),
                    .origin = {.account = {call.user.unix_user, call.user.admin},
                               .uploads = uploads.value_or(std::vector<Upload>())}};
}

bool renews(const Server& server, const Submission& live, const Submission& wanted) {
  // The caller's environment is left out, since it differs from one shell to the next. So are a dev environment's
  // uploads, which a restart would not put over its folder.
  const auto given = [&](const Submission& submission) {
    const api::Private secret =
        json::decode<api::Private>(server.sealer.open(submission.sealed).value_or("")).value_or(api::Private());
    return std::tuple(secret.env, secret.registry_auth, secret.caller ? secret.caller->directory : std::nullopt,
                      submission.spec.dev ? std::vector<Upload>() : submission.origin.uploads);
  };
  return given(live) != given(wanted);
}

Result<std::vector<Prerequisite>> prerequisites_of(const Submission& submission, const control::State& state,
                                                   store::Database& db) {
  std::vector<Prerequisite> waits_for;
  for (const Dependency& dependency : submission.spec.after) {
    INSPAN_TRY(stored, store::find_run(db, submission.project, dependency.run));
    // It may have moved on earlier in this very step.
    const auto live = state.runs.find(stored.id());
    const Status status = (live == state.runs.end() ? stored : live->second).state.status;
    if (!is_final(status)) waits_for.push_back({stored.id(), dependency.needs_success});
    if (is_final(status) && status != Status::done && dependency.needs_success) {
      return fail(ErrorKind::unfit, "it is to run after {}, which has already ended as {}", stored.submission->name,
                  name_of(status));
    }
  }
  return waits_for;
}

}  // namespace inspan::server
