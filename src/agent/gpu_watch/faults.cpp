#include "agent/gpu_watch/faults.h"

#include <algorithm>
#include <utility>

#include "base/json/codec_impl.h"
#include "base/os/log.h"
#include "base/os/system.h"

INSPAN_JSON(inspan::gpus::FaultTracker::Faults);

namespace inspan::agent {
namespace {

std::string faults_path(const std::string& folder) {
  return folder + "/gpu-faults.json";
}

}  // namespace

// A damaged file reads as empty. The server still keeps the faults that it has been told of.
gpus::FaultTracker::Faults saved_faults(const std::string& folder) {
  return json::decode<gpus::FaultTracker::Faults>(os::read_file(faults_path(folder)).value_or("{}"))
      .value_or(gpus::FaultTracker::Faults());
}

GpuFaults::GpuFaults(const gpu_helper::Monitor& monitor, NodeJobs jobs, const std::string& folder,
                     std::function<void(const std::string&, bool)> on_suspect)
    : monitor_(monitor),
      jobs_(std::move(jobs)),
      folder_(folder),
      on_suspect_(std::move(on_suspect)),
      tracker_(saved_faults(folder)) {}

void GpuFaults::on_report(const gpu_helper::CardReport& report, const Attempts& attempts) {
  if (report.no_xids) no_xids_ = report.no_xids;
  for (const gpus::Xid& xid : report.xids) handle_xid(xid, attempts);
  // An Xid names the cause, while the vitals show only its effect, so the vitals are handled last.
  check(attempts);
  for (const gpu_helper::GpuReport& gpu : report.gpus) tracker_.on_vitals(gpu.uuid, gpu.vitals, os::now());
  save();
}

void GpuFaults::check(const Attempts& attempts) {
  const std::vector<Gpu>& all = monitor_.gpus();
  if (!kernel_log_ && std::ranges::count(all, GpuVendor::nvidia, &Gpu::vendor) > 0)
    kernel_log_.emplace(folder_ + "/kernel-log-position");
  for (const gpus::LoggedXid& logged : kernel_log_ ? kernel_log_->take_xids() : std::vector<gpus::LoggedXid>()) {
    const auto gpu = std::ranges::find(all, logged.pci_address, &Gpu::pci_address);
    if (gpu != all.end()) handle_xid({gpus::card_of(*gpu), logged.code, logged.gpu_instance}, attempts);
  }
  for (const Gpu& gpu : all) {
    if (monitor_.is_hung(gpus::card_of(gpu))) tracker_.on_hang(gpu.uuid, os::now());
  }
  save();
}

void GpuFaults::handle_xid(const gpus::Xid& xid, const Attempts& attempts) {
  using gpus::XidSeverity;
  const gpus::XidDiagnosis diagnosis = gpus::diagnose(xid.code);
  for (const Gpu& gpu : monitor_.gpus()) {
    if (gpus::card_of(gpu) != xid.uuid) continue;
    if (gpu.mig && xid.gpu_instance && xid.gpu_instance != gpu.mig->gpu_instance) {
      if (diagnosis.severity >= XidSeverity::contained) tracker_.explain_errors(gpu.uuid, os::now());
      continue;
    }
    tracker_.on_xid({gpu.uuid, xid.code}, os::now());
    const std::string what = fmt::format("GPU {} reported {}", gpu.index, diagnosis.cause);
    // Repeats are not logged, since most Xids come from both sources and one bad kernel can raise hundreds.
    if (std::exchange(last_logged_, what) != what) log::warn("{}", what);
    if (diagnosis.severity == XidSeverity::suspect || diagnosis.severity == XidSeverity::contained)
      on_suspect_(gpu.uuid, false);
    for (const LocalAttempt* attempt : attempts) {
      if (attempt->grant_on(gpu.uuid) == nullptr) continue;
      if (diagnosis.severity >= XidSeverity::contained)
        jobs_.record_failure(attempt->key, {ExitKind::gpu_error, os::now(), "hardware fault: " + what});
      if (diagnosis.severity == XidSeverity::program || diagnosis.severity == XidSeverity::suspect)
        jobs_.record_failure(attempt->key, {ExitKind::exited, os::now(), what + ", which does not set it aside"});
    }
  }
}

void GpuFaults::save() {
  const gpus::FaultTracker::Faults& faults = tracker_.faults();
  if (faults != saved_ && os::replace_file(faults_path(folder_), json::encode(faults))) saved_ = faults;
  const gpus::FaultTracker::Faults before = std::exchange(announced_, faults);
  for (const auto& [uuid, fault] : faults) {
    if (!before.contains(uuid) || before.at(uuid).at != fault.at) on_suspect_(uuid, true);
  }
}

const GpuFault* GpuFaults::fault_of(const std::string& uuid) const {
  const auto fault = tracker_.faults().find(uuid);
  return fault == tracker_.faults().end() ? nullptr : &fault->second;
}

void GpuFaults::on_miscalculation(const std::string& uuid, const std::string& cause) {
  tracker_.on_miscalculation(uuid, cause, os::now());
  save();
}

std::optional<std::string> GpuFaults::problem() const {
  if (!no_xids_ || !kernel_log_ || !kernel_log_->failure()) return std::nullopt;
  return fmt::format("its GPUs' Xid errors go unseen, since NVML does not report them ({}) and the agent {}", *no_xids_,
                     *kernel_log_->failure());
}

}  // namespace inspan::agent
