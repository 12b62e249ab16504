// The scheduler's ids cannot be mixed up, and cost no more than their integers.
#include "core/scheduler/ids.h"

#include <concepts>
#include <type_traits>

#include "unit/scheduler/site.h"

namespace inspan::testing {
namespace {

using scheduler::AccountId;
using scheduler::CellId;
using scheduler::EqClassId;
using scheduler::NodeClassId;
using scheduler::NodeId;
using scheduler::OwnerId;
using scheduler::ProjectId;

// Says whether an `A` can be passed as a `B`, or be compared with one.
template <class A, class B>
constexpr bool kMixes = std::convertible_to<A, B> || requires(A a, B b) { a == b; } || requires(A a, B b) { a < b; };

template <class First, class... Rest>
constexpr bool all_are_apart() {
  if constexpr (sizeof...(Rest) == 0) {
    return true;
  } else {
    return ((!kMixes<First, Rest> && !kMixes<Rest, First>) && ...) && all_are_apart<Rest...>();
  }
}

static_assert(all_are_apart<ProjectId, OwnerId, CellId, NodeId, NodeClassId, EqClassId, AccountId, int>());
static_assert(all_are_apart<CellId, RunId>());
static_assert(!all_are_apart<NodeId, OwnerId, NodeId>());
static_assert(!std::constructible_from<ProjectId, OwnerId>);

template <class Key>
constexpr bool kFindsProject = requires(scheduler::ProjectTable projects, Key key) { projects.project(key); };
static_assert(kFindsProject<ProjectId> && !kFindsProject<OwnerId> && !kFindsProject<int>);

template <class Key>
constexpr bool kIndexesClasses = requires(scheduler::EquivalenceClasses eq_classes, Key key) { eq_classes[key]; };
static_assert(kIndexesClasses<EqClassId> && !kIndexesClasses<NodeClassId> && !kIndexesClasses<int>);

static_assert(sizeof(NodeId) == sizeof(int) && std::is_trivially_copyable_v<NodeId>);

TEST(Ids, AVectorContainsOnlyTheIdsThatItGaveOut) {
  IdVector<NodeId, std::string> names;
  names.push_back("n1");
  const NodeId second = names.next_id();
  EXPECT_FALSE(names.contains(second));
  EXPECT_EQ(names.id_of(names.push_back("n2")), second);
  EXPECT_TRUE(names.contains(second));
  EXPECT_FALSE(names.contains(NodeId()));

  std::vector<std::string> visited;
  for (const NodeId id : names.ids()) visited.push_back(names[id]);
  EXPECT_THAT(visited, ElementsAre("n1", "n2"));
}

}  // namespace
}  // namespace inspan::testing
