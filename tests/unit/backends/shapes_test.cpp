// Tests how many GPUs the Kubernetes backend offers for a node.
#include "server/cloud/backends/kubernetes/shapes.h"

#include <algorithm>

#include <gtest/gtest.h>

namespace inspan::backends {
namespace {

int most_gpus_offered(int advertised, const boost::json::object& labels) {
  const boost::json::object allocatable{
      {"cpu", "96"}, {"memory", "1024Gi"}, {kGpuResource, std::to_string(advertised)}};
  boost::json::object node;
  node["metadata"].emplace_object()["labels"] = labels;
  node["status"].emplace_object()["allocatable"] = allocatable;
  std::set<MachineType> shapes;
  add_shapes(node, shapes);
  return std::ranges::max(shapes, {}, &MachineType::gpus).gpus;
}

TEST(Shapes, ALargeNodeWithoutLabelsOffersAllItsGpus) {
  EXPECT_EQ(most_gpus_offered(10, {}), 10);
  EXPECT_EQ(most_gpus_offered(16, {}), 16);
}

TEST(Shapes, ASharedGpuIsCountedOnce) {
  EXPECT_EQ(most_gpus_offered(16, {{"nvidia.com/gpu.count", "4"}}), 4);
  EXPECT_EQ(most_gpus_offered(16, {{"cloud.google.com/gke-max-shared-clients-per-gpu", "8"}}), 2);
  EXPECT_EQ(most_gpus_offered(512, {}), 8);
}

}  // namespace
}  // namespace inspan::backends
