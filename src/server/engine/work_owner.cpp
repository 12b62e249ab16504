#include "server/engine/work_owner.h"

#include <ctime>
#include <utility>

namespace inspan::server {
namespace {

thread_local const WorkOwner* current_owner = nullptr;

}  // namespace

CpuTime thread_cpu_time() {
  timespec used{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  return std::chrono::seconds(used.tv_sec) + CpuTime(used.tv_nsec);
}

WorkOwnerScope::WorkOwnerScope(const WorkOwner& work_owner) : outer_(std::exchange(current_owner, &work_owner)) {}

WorkOwnerScope::~WorkOwnerScope() {
  current_owner = outer_;
}

WorkOwner WorkOwnerScope::current() {
  return current_owner == nullptr ? WorkOwner() : *current_owner;
}

}  // namespace inspan::server
