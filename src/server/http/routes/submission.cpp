#include "server/http/routes/submission.h"

#include <algorithm>
#include <climits>

#include "base/json/text.h"
#include "base/os/file.h"
#include "base/text/template.h"
#include "base/text/text.h"
#include "config/task/task.h"
#include "core/control/runs/terminal_runs.h"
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

// Fails if an array's elements would share an output path. Each would then save whatever one of them had written there
// last.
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
  for (const std::string& path : spec.outputs) {
    if (!is_shared(path) || with_array_index(path, 0) != path) continue;
    return fail(ErrorKind::invalid,
                "the array's elements would all have the same output '{}', since they share its folder; put "
                "$INSPAN_ARRAY_INDEX in the path, or send the code in `repos` so that each has a folder of its own",
                printable(path));
  }
  return {};
}

// Fails if another user's live run has the submission's name. To its user a name means their own run, so nothing that
// they submit may change or replace a colleague's.
Result<> check_name_is_not_a_colleagues(const Submission& submission, store::Database& db) {
  if (!submission.spec.name) return {};
  INSPAN_TRY(latest, db.number("SELECT max(id) FROM runs WHERE project = ? AND name = ?",
                               {submission.project, *submission.spec.name}));
  if (!latest) return {};
  INSPAN_TRY(namesake, store::load_run(db, *latest));
  if (is_final(namesake.state.status) || namesake.submission->user == submission.user) return {};
  INSPAN_TRY(repeated, store::find_by_idempotency_key(db, submission));
  if (repeated) return {};
  return fail(ErrorKind::conflict, "a run named {} is still active, and is {}'s (id {}); choose another name",
              namesake.submission->name, namesake.submission->user, *latest);
}

}  // namespace

Result<Submission> read_submission(const Call& call, StoreReaders& store) {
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
  INSPAN_CHECK(with_secrets(call.server, db, call.project, secret));

  std::string key = net::header(call.request.headers, "idempotency-key");
  if (key.size() > kMaxIdempotencyKeyLength)
    return fail(ErrorKind::invalid, "Idempotency-Key is longer than {} characters", kMaxIdempotencyKeyLength);
  Submission submission{.project = call.project,
                        .user = call.user.name,
                        .idempotency_key = std::move(key),
                        .spec = std::move(spec),
                        .sealed = call.server.sealer.seal(json::encode(secret)),
                        .origin = {.account = {call.user.unix_user, call.user.admin},
                                   .uploads = uploads.value_or(std::vector<Upload>())}};
  INSPAN_CHECK(check_name_is_not_a_colleagues(submission, db));
  return submission;
}

Result<> end_terminal_run(Call& call, const Run& run, int exit_code) {
  const Submission& submission = *run.submission;
  if (!submission.spec.terminal || exit_code < 0 || exit_code > UINT8_MAX)
    return fail(ErrorKind::invalid, "exit_code: only a run on a terminal is given one, from 0 to 255");
  if (submission.user != call.user.name)
    return fail(ErrorKind::forbidden, "{} is {}'s, so only they can say how it ended", submission.name,
                submission.user);
  call.server.engine->commit(
      [id = run.id(), exit_code](Step& step) {
        control::on_terminal_exit(step.state, id, exit_code, step.now);
        return Result<RunId>(id);
      },
      answer_with_run_later(call));
  return {};
}

bool has_other_inputs(const Server& server, const Submission& live, const Submission& wanted) {
  // The caller's environment is left out, since it differs from one shell to the next. So are a dev environment's
  // uploads, which a restart would not put over its folder.
  const auto given = [&](const Submission& submission) {
    const api::RunSecrets secret =
        json::decode<api::RunSecrets>(server.sealer.open(submission.sealed).value_or("")).value_or(api::RunSecrets());
    return std::tuple(secret.env, secret.registry_auth, secret.caller ? secret.caller->directory : std::nullopt,
                      submission.spec.dev ? std::vector<Upload>() : submission.origin.uploads);
  };
  return given(live) != given(wanted);
}

}  // namespace inspan::server
