#include "core/control/runs/footprint.h"

#include <cstddef>

#include <boost/describe/members.hpp>
#include <boost/mp11/algorithm.hpp>

#include "core/scheduler/scheduler.h"

namespace inspan::control {
namespace {

constexpr std::size_t kAllocationOverhead = 16;
constexpr std::size_t kTreeNodeOverhead = 32 + kAllocationOverhead;
// The indexes by name and by key, the timer and the queue entry take about this many bytes.
constexpr std::size_t kIndexes = 512;

// Returns the heap memory that a value has allocated. The function follows the described fields, so that a new field is
// counted with no change here.
template <class T>
std::size_t heap_of(const T& value) {
  std::size_t size = 0;
  if constexpr (std::is_same_v<T, std::string>) {
    if (value.capacity() > std::string().capacity()) size = value.capacity() + kAllocationOverhead;
  } else if constexpr (requires { value.has_value(); }) {
    if (value) size = heap_of(*value);
  } else if constexpr (requires { typename T::mapped_type; }) {
    for (const auto& entry : value)
      size += kTreeNodeOverhead + sizeof(entry) + heap_of(entry.first) + heap_of(entry.second);
  } else if constexpr (requires { value.capacity(); }) {
    if (!value.empty()) size = value.capacity() * sizeof(typename T::value_type) + kAllocationOverhead;
    for (const auto& item : value) size += heap_of(item);
  } else if constexpr (boost::describe::has_describe_members<T>::value) {
    boost::mp11::mp_for_each<boost::describe::describe_members<T, boost::describe::mod_public>>(
        [&](auto member) { size += heap_of(value.*member.pointer); });
  }
  return size;
}

// Returns the size of the scheduler's own copy of parts of the spec.
std::size_t demand_of(const RunSpec& spec) {
  std::size_t size = sizeof(scheduler::Demand) +
                     sizeof(scheduler::DemandPart) * std::max<std::size_t>(spec.groups.size(), 1) +
                     heap_of(spec.resources) + heap_of(spec.ports) + heap_of(spec.fleets) + heap_of(spec.sourcing);
  for (const Group& group : spec.groups) size += heap_of(group.resources) + heap_of(group.ports);
  return size;
}

}  // namespace

Bytes footprint_of(const Submission& submission) {
  constexpr std::size_t kFixed =
      sizeof(Submission) + sizeof(Run) + sizeof(scheduler::RunEntry) + sizeof(scheduler::Request) + kIndexes;
  return {static_cast<std::int64_t>(kFixed + heap_of(submission.spec) + demand_of(submission.spec) +
                                    heap_of(submission.origin) + heap_of(submission.sealed) +
                                    2 * heap_of(submission.idempotency_key))};
}

Bytes footprint_of(const Revision& revision) {
  return {static_cast<std::int64_t>(heap_of(revision))};
}

}  // namespace inspan::control
