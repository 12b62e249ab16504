#include "server/engine/work_owner.h"

#include <ctime>
#include <utility>

namespace inspan::server {
namespace {

thread_local const Lane* current_lane = nullptr;

}  // namespace

CpuTime thread_cpu_time() {
  timespec used{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  return std::chrono::seconds(used.tv_sec) + CpuTime(used.tv_nsec);
}

LaneScope::LaneScope(const Lane& lane) : outer_(std::exchange(current_lane, &lane)) {}

LaneScope::~LaneScope() {
  current_lane = outer_;
}

Lane LaneScope::current() {
  return current_lane == nullptr ? Lane() : *current_lane;
}

}  // namespace inspan::server
