#include "agent/attempt/failure_cause.h"

namespace inspan::agent {
namespace {

// A cause explains a failure for this long, because NCCL waits ten minutes for a rank that has died.
constexpr Duration kExplainsFor = std::chrono::minutes(15);

}  // namespace

bool replaces(const attempt::Blame& blame, const std::optional<attempt::Blame>& before) {
  const bool stands = before && before->kind != EndKind::exited && blame.at - before->at < kExplainsFor;
  return !stands || (blame.kind != EndKind::exited && before->kind != EndKind::over_share);
}

void amend_ending(const Supervised& attempt, Progress& progress) {
  Ending& ending = *progress.ending;
  if (ending.kind == EndKind::exited && ending.exit_code == 0) return;
  const std::optional<attempt::Blame>& blame = attempt.blame;
  if (!blame) return;
  const bool explains = ending.kind == EndKind::exited && ending.at - blame->at < kExplainsFor;
  if (blame->kind == EndKind::over_share || (explains && blame->kind == EndKind::gpu_error)) {
    ending.kind = blame->kind;
    ending.detail = blame->detail;
  } else if (explains) {
    progress.notices.push_back(blame->detail);
  }
}

}  // namespace inspan::agent
