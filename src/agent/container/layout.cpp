#include "agent/container/layout.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "agent/attempt/earlier_folders.h"
#include "agent/container/rsync_bundle.h"
#include "agent/container/set_up.h"
#include "base/os/system.h"
#include "protocol/bundle/store.h"
#include "share/api/protocol.h"

namespace inspan::container {
namespace {

constexpr const char* kHostFile = "hostfile";
constexpr const char* kWslGpuFile = "/dev/dxg";

Result<std::vector<std::string>> argv_of(const attempt::Job& job, const Image& image) {
  const auto& entrypoint = job.container->entrypoint;
  const bool images_own = !entrypoint && job.argv.empty();
  std::vector<std::string> argv = images_own ? image.entrypoint : entrypoint.value_or(std::vector<std::string>());
  std::ranges::copy(images_own ? image.command : job.argv, std::back_inserter(argv));
  if (argv.empty())
    return fail(ErrorKind::invalid, "the image {} has no command of its own; give `commands`", job.container->image);
  return argv;
}

std::string working_dir_of(const attempt::Job& job, const Image& image) {
  if (job.required_folder) return *job.required_folder;
  if (job.keeps_folder) return "/work";
  // The root of an image is no place for uploads, and the default image's folder may not be writable.
  const bool at_root = image.working_dir.empty() || image.working_dir == "/";
  if (job.container->is_default_image || (at_root && !job.uploads.empty()))
    return fmt::format("{}/run", init::kWritableFolder);
  return at_root ? "/" : image.working_dir;
}

// Returns the folders that inspan-init must create for uploads. Uploads are written as the job's user, who may be
// unable to create a folder such as /data.
Result<std::vector<std::string>> upload_folders(const attempt::Job& job) {
  const bundle::Store store(job.blob_folder);
  bundle::SizeTally tally = bundle::SizeTally::of_uploads(job.terms.max_upload);
  std::vector<std::string> folders;
  for (const Upload& upload : job.uploads) {
    if (!upload.path.starts_with('/')) continue;
    INSPAN_TRY(entries, bundle::load_upload(upload.bundle, store.reader(), tally));
    const bool names_folder = entries.front().kind == bundle::Kind::folder || upload.path.ends_with('/');
    folders.push_back(names_folder ? upload.path : os::parent_of(upload.path));
  }
  return folders;
}

// Returns the account that the container must run as, if any. An ordinary user's container with volumes has only their
// account's rights on the node's files.
Result<std::optional<attempt::UnixAccount>> confining_account(const attempt::Job& job,
                                                              std::vector<std::string>& notices) {
  const attempt::Container& wanted = *job.container;
  if (job.account.admin || wanted.volumes.empty()) return std::nullopt;
  INSPAN_TRY(account, attempt::account_for(job));
  account.groups = attempt::groups_for(account, job);
  if (wanted.docker)
    return fail(ErrorKind::forbidden, "`docker` needs root, but a container with volumes runs as {}", account.name);
  if (wanted.user)
    notices.push_back(fmt::format("a container with volumes runs as {}, and not as its `user`", account.name));
  return account;
}

// Creates a folder for the account inside the job's working folder. The working folder stays root's, so that the
// account cannot put a symbolic link where the engine will look.
Result<std::string> make_own_folder(const attempt::Job& job, const attempt::UnixAccount& account,
                                    std::string_view name) {
  const std::string work = node_folder_of(job);
  std::string folder = fmt::format("{}/{}", work, name);
  INSPAN_CHECK(os::make_folder(work));
  INSPAN_CHECK(os::make_folder(folder));
  if (::chmod(work.c_str(), 0755) != 0 || ::lchown(folder.c_str(), account.uid, account.gid) != 0)
    return os::system_failure("give away", folder);
  return folder;
}

// Creates inspan's writable folder on the node's disk, where a checkpoint outlasts its container. The image's user is
// not known outside the container, so the folder is open to all and its parent keeps other accounts out.
Result<std::string> make_lasting_folder(const attempt::Job& job) {
  INSPAN_TRY(folder, make_own_folder(job, {.uid = ::geteuid(), .gid = ::getegid()}, "inspan"));
  if (::chmod(os::parent_of(folder).c_str(), 0700) != 0 || ::chmod(folder.c_str(), 0777) != 0)
    return os::system_failure("give away", folder);
  return std::move(folder);
}

// Moves the last attempt's writable folder into this one's, since files can be moved only within one mount. If that
// fails, the saved files come from the server.
void adopt_earlier_folder(const attempt::Job& job, const std::string& own) {
  const std::vector<std::string> earlier = attempt::earlier_work_folders(job);
  if (earlier.empty()) return;
  const std::string adopted = fmt::format("{}/{}", own, attempt::kEarlierFolderName);
  const std::string last = earlier.front() + "/inspan";
  // What that attempt had adopted stays behind, and expires with its working folder.
  std::ignore = std::rename(fmt::format("{}/{}", last, attempt::kEarlierFolderName).c_str(),
                            fmt::format("{}/{}", earlier.front(), attempt::kEarlierFolderName).c_str());
  std::ignore = std::rename(last.c_str(), adopted.c_str());
}

// Creates the folder that a dev environment keeps. The image's user is not known outside the container, so the folder
// is open to all and its parent keeps other accounts out.
Result<std::string> make_kept_folder(const attempt::Job& job, const std::optional<attempt::UnixAccount>& account) {
  std::string folder = job.kept_folder();
  INSPAN_CHECK(os::make_folder(folder));
  if (::chmod(job.work_folder.c_str(), 0700) != 0 || ::chmod(folder.c_str(), 0777) != 0 ||
      (account && ::lchown(folder.c_str(), account->uid, account->gid) != 0))
    return os::system_failure("give away", folder);
  return folder;
}

Result<> prepare_shared_folder(const std::string& folder, const attempt::Job& job) {
  const std::string host_file = fmt::format("{}/{}", folder, kHostFile);
  INSPAN_CHECK(os::make_folder(folder));
  INSPAN_CHECK(os::replace_file(host_file, job.host_file, os::Durability::process_crash));
  if (::chmod(folder.c_str(), 0755) != 0 || ::chmod(host_file.c_str(), 0644) != 0)
    return os::system_failure("share", folder);
  return {};
}

std::vector<std::string> infiniband_devices() {
  std::vector<std::string> devices;
  for (const std::string& name : os::list_folder("/dev/infiniband").value_or(std::vector<std::string>())) {
    const std::string path = "/dev/infiniband/" + name;
    struct stat status{};
    if (::stat(path.c_str(), &status) == 0 && S_ISCHR(status.st_mode)) devices.push_back(path);
  }
  return devices;
}

ContainerSpec spec_of(const attempt::Record& record, const attempt::Job& job, const EngineFacts& engine) {
  constexpr Bytes kMinDockerMemory = kMegabyte * 6;
  const cgroups::Limits& limits = job.limits;
  ContainerSpec spec{.name = record.container,
                     .devices = job.gang ? infiniband_devices() : std::vector<std::string>(),
                     .gpu_minors = limits.granted_gpu_minors,
                     .privileged = job.container->privileged || job.container->docker,
                     .host_network = job.gang.has_value(),
                     .raw_sockets = job.terms.blocked_addresses.empty(),  // Raw packets bypass the address filter.
                     .unlimited_locked_memory = job.gang.has_value(),
                     .cpu_limit = limits.cpu_limit,
                     .reserved_memory = std::max(limits.reserved_memory, kMinDockerMemory),
                     .process_limit = limits.process_limit,
                     // Only the part that is used counts, and it counts against the job's memory.
                     .shared_memory = job.needs_shm.value_or(limits.memory_limit.value_or(job.node_memory))};
  if (limits.memory_limit) spec.memory_limit = std::max(*limits.memory_limit, kMinDockerMemory);
  for (const DeviceGrant& device : record.devices) {
    if (std::ranges::find(job.container->node_gpus, device.uuid, &Gpu::uuid)->vendor == GpuVendor::nvidia)
      spec.gpu_uuids.push_back(device.uuid);
  }
  // Under WSL2 one file leads to every GPU, and NVIDIA's toolkit offers them only together.
  if (!spec.gpu_uuids.empty() && spec.gpu_minors.empty()) {
    spec.gpu_uuids = {"all"};
    if (os::exists(kWslGpuFile)) spec.devices.emplace_back(kWslGpuFile);
  }
  for (const DeviceFile& file : limits.granted_files) spec.devices.push_back(file.path);
  if (engine.takes_cgroup_path) {
    if (const auto path = cgroups::engine_path(record.group)) spec.cgroup_parent = os::parent_of(*path);
  }
  return spec;
}

}  // namespace

std::string node_folder_of(const attempt::Job& job) {
  // Two jobs of a gang may be on one machine.
  return job.gang ? fmt::format("{}.{}", job.work_folder, job.gang->rank) : job.work_folder;
}

Result<Layout> make_layout(const attempt::Folder& folder, const attempt::Record& record, const attempt::Job& job,
                           const EngineFacts& engine, const Image& image, std::vector<std::string>& notices) {
  INSPAN_TRY(argv, argv_of(job, image));
  INSPAN_TRY(account, confining_account(job, notices));
  INSPAN_TRY(volumes, check_volumes(job.container->volumes, account));
  Layout layout{.spec = spec_of(record, job, engine),
                .shared_folder = os::absolute(folder.path) + "/container",
                .volumes = volumes,
                .probe = {.working_dir = working_dir_of(job, image),
                          .umask = job.umask,
                          .oom_rank = attempt::oom_score_adj(job, false)},
                .argv = argv};
  INSPAN_CHECK(prepare_shared_folder(layout.shared_folder, job));

  ContainerSpec& spec = layout.spec;
  spec.attempt_folder = os::absolute(folder.path);
  spec.image = image.id;
  spec.account = account;
  spec.mounts = {{os::sibling_program("inspan-init"), init::kProgram, true},
                 {layout.shared_folder, init::kSharedFolder, true}};
  if (job.gang) spec.mounts.push_back({os::sibling_program("inspan-rsh"), init::kRsh, true});
  if (!record.share_folder.empty()) {
    // The folder is read-only because the agent works in it as root, so the job must not be able to put a link there.
    const std::string memory_account_file = fmt::format("/{}", share::kAccountFileName);
    spec.mounts.push_back({record.share_folder, init::kGpuShareFolder, true});
    spec.mounts.push_back({record.share_folder + memory_account_file, init::kGpuShareFolder + memory_account_file});
    layout.has_share = true;
  }
  for (const DeviceFile& file : job.limits.granted_files) layout.probe.gpu_files.push_back(file.path);
  if (account) {
    if (job.keeps_folder) INSPAN_CHECK(os::remove_tree(job.work_folder + "/inspan"));
    INSPAN_TRY(own, make_own_folder(job, *account, "inspan"));
    spec.mounts.push_back({own, init::kWritableFolder});
    if (job.checkpoint || !job.outputs.empty()) adopt_earlier_folder(job, own);
  } else {
    if (job.checkpoint && layout.probe.working_dir == fmt::format("{}/run", init::kWritableFolder)) {
      INSPAN_TRY(own, make_lasting_folder(job));
      spec.mounts.push_back({own, init::kWritableFolder});
      adopt_earlier_folder(job, own);
    }
    layout.probe.user = job.container->user.value_or(image.user.empty() ? "0" : image.user);
    INSPAN_TRY(folders, upload_folders(job));
    layout.probe.folders = std::move(folders);
  }
  if (job.keeps_folder) {
    INSPAN_TRY(kept, make_kept_folder(job, account));
    spec.mounts.push_back({kept, layout.probe.working_dir});
  }
  if (job.is_environment) install_rsync_bundle(layout.shared_folder);
  for (const CheckedVolume& checked : volumes) {
    spec.mounts.push_back({checked.volume.instance_path, checked.volume.path});
    layout.probe.volumes.push_back(checked.volume.path);
  }
  return layout;
}

bool mount_working_dir(Layout& layout, const attempt::Job& job) {
  const std::string& wanted = layout.probe.working_dir;
  // Inside a volume, the engine would create the mount point with root's rights.
  const auto covers = [&](const Mount& mount) {
    return os::absolute(wanted + "/").starts_with(os::absolute(mount.target + "/"));
  };
  if (std::ranges::any_of(layout.spec.mounts, covers)) return false;
  if (!layout.spec.account) return false;
  const Result<std::string> folder = make_own_folder(job, *layout.spec.account, "working_dir");
  if (!folder) return false;
  layout.spec.mounts.push_back({*folder, wanted});
  return true;
}

std::map<std::string, std::string> environment_of(const Layout& layout, const attempt::Job& job, const Image& image,
                                                  const init::Findings& findings) {
  std::map<std::string, std::string> base = image.environment;
  if (const auto& account = layout.spec.account) {
    base["USER"] = base["LOGNAME"] = account->name;
    base["HOME"] = init::kFallbackHome;
  }
  base.insert(findings.variables.begin(), findings.variables.end());
  base.try_emplace("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
  auto variables =
      attempt::job_environment(std::move(base), job,
                               {layout.probe.working_dir, fmt::format("{}/{}", init::kSharedFolder, kHostFile),
                                init::kRsh, layout.has_share ? init::kGpuShareFolder : ""});
  if (job.is_environment) variables["PATH"] += fmt::format(":{}/{}", init::kSharedFolder, kRsyncBundleFolder);
  if (job.container->is_default_image) add_tool_variables(variables);
  return variables;
}

}  // namespace inspan::container
