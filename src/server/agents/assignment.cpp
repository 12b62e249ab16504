#include "server/agents/assignment.h"

#include <set>

#include <boost/algorithm/string/replace.hpp>

#include "base/json/codec.h"
#include "base/os/digest.h"
#include "base/text/template.h"
#include "base/text/text.h"
#include "core/control/recovery/snapshots.h"
#include "core/control/runs/delivery.h"
#include "core/control/runs/terminal_runs.h"
#include "server/auth/run_rights.h"
#include "server/proxy/paths.h"
#include "server/store/accounts.h"
#include "server/store/runs.h"

namespace inspan::server {
namespace {

Result<> resolve(std::string& text, const std::function<Result<std::string>(const std::string&)>& value_of) {
  return substitute(text, value_of).map([&](std::string plain) { text = std::move(plain); });
}

Result<std::string> resolve_address_variable(const std::string& name, const RunSpec& spec,
                                             const std::vector<api::Peer>& peers) {
  if (name == "run.args") return "";
  const std::vector<Group> groups = spec.all_groups();
  std::size_t rank = 0;
  for (std::size_t group = 0; group < groups.size(); ++group) {
    for (int node = 0; node < groups[group].nodes; ++node, ++rank) {
      if (name == fmt::format("groups[{}].nodes[{}].IP_ADDRESS", group, node)) return peers.at(rank).address;
    }
  }
  return fail(ErrorKind::invalid, "${{{{ {} }}}} names nothing in this run", printable(name));
}

// Finds the working folder that a dev environment saved in an earlier attempt, with a caveat if that is not its latest.
Result<api::PreviousWorkFolder> resumption_of(const AssignmentSources& sources, store::Database& db,
                                              const Submission& submission) {
  INSPAN_TRY(earlier, store::previous_dev_attempts(db, submission));
  if (!earlier.last) return api::PreviousWorkFolder();
  api::PreviousWorkFolder resumption{earlier.last->key};
  if (!submission.spec.keeps_folder()) return resumption;
  INSPAN_TRY(is_kept, earlier.saved
                          ? sources.store.outputs(submission.project).use(*earlier.saved->progress.ending->outputs)
                          : false);
  if (is_kept) resumption.saved = earlier.saved->progress.ending->outputs;
  if (is_kept && earlier.saved->key == earlier.last->key) return resumption;
  resumption.caveat = fmt::format(
      "its working folder is {}: what it last had was empty, was not saved or has expired; node {} may still have that",
      is_kept ? "an older copy" : "new", earlier.last->node);
  return resumption;
}

// Returns the snapshots that a job starts from. Job 0 takes over those of the jobs that a smaller attempt lacks.
api::SavedFiles saved_files_of(const Run& run, int job) {
  api::SavedFiles saved{.notice = control::resumption_notice(run)};
  saved.is_behind = run.state.recovery && !run.state.recovery->caveat.empty();
  if (!run.state.recovery || run.state.recovery->saved.empty()) return saved;
  for (const Snapshot& snapshot : run.state.recovery->saved.front().jobs) {
    if (job == (snapshot.job < run.job_count() ? snapshot.job : 0)) saved.own.push_back(snapshot.bundle);
    if (job != snapshot.job) saved.peers.push_back(snapshot.bundle);
    saved.is_doubtful |= snapshot.is_doubtful;
  }
  return saved;
}

// Returns whether the run is likely enough to get another attempt that its files are worth saving for it. A GPU's fault
// restarts any run.
bool may_restart(const Run& run, const Grant& grant) {
  const RunSpec& spec = run.spec();
  return spec.retry || spec.checkpoint || spec.preemptible.value_or(false) || !grant.devices.empty();
}

// Checks the user's rights once more, as the attempt is assigned. A run is normally barred when its user loses a right.
// This catches a run that was submitted at that very moment, and one whose user lost the right under a release that did
// not bar runs.
Result<> enforce_rights(const AssignmentSources& sources, store::Database& db, const Submission& submission,
                        api::Assignment& assignment) {
  INSPAN_TRY(rights, rights_of(db, submission));
  assignment.origin.account.admin = rights.has_admin_rights;
  if (rights.has_admin_rights) assignment.terms.blocked_addresses.clear();
  if (rights.barred.empty()) return {};
  sources.engine.post([filter = RunFilter{submission.user, submission.project}](Step& step) {
    std::ignore = recheck_run_rights(step, filter);
  });
  return fail(ErrorKind::forbidden, "{}", rights.barred);
}

Result<> fill_in(const AssignmentSources& sources, store::Database& db, const Submission& submission,
                 api::Assignment& assignment) {
  INSPAN_CHECK(enforce_rights(sources, db, submission, assignment));
  INSPAN_TRY(secret, unseal_private(sources.sealer, db, submission));
  INSPAN_TRY(resumption, submission.spec.dev ? resumption_of(sources, db, submission) : api::PreviousWorkFolder());
  assignment.resumption = std::move(resumption);
  assignment.secret = std::move(secret);
  for (std::string& command : assignment.spec.commands) {
    INSPAN_CHECK(resolve(command, [&](const std::string& name) {
      return resolve_address_variable(name, submission.spec, assignment.peers);
    }));
  }
  return {};
}

}  // namespace

std::optional<std::string> image_for(const RunSpec& spec, const config::ServerSettings& settings) {
  if (spec.image || !spec.in_container()) return spec.image;
  const std::string& usual = spec.nvcc ? settings.nvcc_image : settings.default_image;
  return boost::replace_all_copy(spec.docker ? settings.docker_image : usual, "{python}",
                                 spec.python.value_or(settings.default_python));
}

Result<api::RunSecrets> unseal_private(const Sealer& sealer, store::Database& db, const Submission& submission) {
  INSPAN_TRY(plain, sealer.open(submission.sealed));
  INSPAN_TRY(templates, json::decode<api::RunSecrets>(plain));
  return with_secrets(sealer, db, submission.project, std::move(templates));
}

Result<api::RunSecrets> with_secrets(const Sealer& sealer, store::Database& db, const std::string& project,
                                     api::RunSecrets secret) {
  std::set<std::string> used;
  const auto value_of = [&](const std::string& name) -> Result<std::string> {
    const std::string key = name.substr(name.find('.') + 1);
    if (name.starts_with("env.")) {
      if (!secret.env.contains(key))
        return fail(ErrorKind::invalid, "registry_auth names env.{}, which `env` does not have", printable(key));
      return secret.env.at(key);
    }
    INSPAN_TRY(sealed, store::find_secret(db, project, key));
    if (!sealed)
      return fail(ErrorKind::invalid, "project {0} has no secret {1}; `inspan secret set {1}` adds it", project,
                  printable(key));
    INSPAN_TRY(value, sealer.open(*sealed));
    if (used.insert(key).second) secret.masked.push_back(value);
    return value;
  };
  Bytes size;
  for (auto& [name, value] : secret.env) {
    // Each piece is counted as it is made, so that a short template cannot grow without bound.
    INSPAN_CHECK(resolve(value, [&](const std::string& inner) {
      return value_of(inner).and_then([&](std::string piece) -> Result<std::string> {
        size += Bytes{std::ssize(piece)};
        if (size <= kMegabyte / 2) return piece;
        return fail(ErrorKind::too_large, "the secrets in `env` come to more than {}", to_text(kMegabyte / 2));
      });
    }));
  }
  if (secret.registry_auth) {
    INSPAN_CHECK(resolve(secret.registry_auth->username, value_of));
    INSPAN_CHECK(resolve(secret.registry_auth->password, value_of));
  }
  return secret;
}

Result<std::optional<api::Assignment>> assignment_of(const AssignmentSources& sources, store::Database& db,
                                                     const control::State& state, const AttemptKey& key) {
  const auto found = state.runs.find(key.run);
  if (found == state.runs.end() || key.job >= std::ssize(found->second.jobs) || found->second.jobs[key.job].key != key)
    return std::nullopt;
  const Run& run = found->second;
  const Submission& submission = *run.submission;
  const config::ServerSettings& settings = sources.settings;
  api::Assignment assignment{.key = key,
                             .run = submission.name,
                             .project = submission.project,
                             .user = submission.user,
                             .spec = submission.spec,
                             .origin = submission.origin,
                             .image = image_for(submission.spec, settings),
                             .grant = run.jobs.at(key.job).grant,
                             .master_port = control::granted_to(run.jobs.front()).master_port.value_or(0),
                             // The sealed bytes begin with a random nonce and never leave the server.
                             .peer_secret = os::hmac_hex(submission.sealed, fmt::format("{}-{}", key.run, key.number)),
                             .terms = {settings.log_quota, settings.max_upload, settings.max_outputs,
                                       settings.work_retention, settings.blocked_addresses}};
  assignment.terms.takes_folder = true;
  assignment.submitted_at = submission.at;
  assignment.leased = run.jobs.at(key.job).leased;
  assignment.fenced = run.jobs.at(key.job).fenced;
  assignment.may_restart = may_restart(run, assignment.grant);
  assignment.saved = saved_files_of(run, key.job);
  // From here on, the assignment's spec describes only this job.
  RunSpec& spec = assignment.spec;
  if (spec.max_nodes) spec.nodes = run.job_count();
  Group group = spec.group_of(key.job);
  std::tie(spec.commands, spec.resources, spec.ports) =
      std::tuple(std::move(group.commands), group.resources, group.ports);
  spec.groups.clear();
  if (spec.terminal) control::use_placeholder_command(spec);
  for (std::vector<std::string>* paths : {&spec.outputs, &spec.optional_outputs}) {
    for (std::string& path : *paths)
      path = submission.origin.parent ? with_array_index(path, submission.origin.element) : path;
  }
  if (spec.checkpoint && submission.origin.parent)
    spec.checkpoint->path = with_array_index(spec.checkpoint->path, submission.origin.element);
  for (Volume& volume : spec.volumes) {
    if (volume.name) volume.instance_path = volume_folder(submission.project + "/" + *volume.name);
  }
  if (assignment.image && !spec.image && !spec.docker) spec.python = spec.python.value_or(settings.default_python);
  for (const Attempt& job : run.jobs) {
    const auto node = state.nodes.find(job.node);
    assignment.peers.push_back({node == state.nodes.end() ? "" : node->second.record.hardware.address,
                                control::granted_to(job).peer_port.value_or(0),
                                static_cast<int>(control::granted_to(job).devices.size())});
  }
  // The only job of a run may have a network namespace of its own, in which the node's address is not the job's.
  if (run.jobs.size() == 1) assignment.peers.front().address = "127.0.0.1";
  const Result<> filled = fill_in(sources, db, submission, assignment);
  if (!filled && filled.error().kind == ErrorKind::unavailable) return fail(filled.error());
  if (!filled) assignment.refusal = filled.error().message;
  if (submission.origin.adopted) assignment.refusal = "it was adopted after a restore, so its commands are not known";
  const auto own_node = state.nodes.find(run.jobs[key.job].node);
  if ((spec.checkpoint || spec.stop_signal) && own_node != state.nodes.end() &&
      !own_node->second.record.supports_recovery)
    assignment.refusal =
        fmt::format("the agent of node {} is too old for `checkpoint` and `stop_signal`; upgrade it", own_node->first);
  if (run.state.replica) {
    assignment.secret.env["INSPAN_PATH_PREFIX"] =
        proxy::path_of_service(submission.project, state.runs.at(*submission.origin.parent).submission->name);
  }
  return assignment;
}

}  // namespace inspan::server
