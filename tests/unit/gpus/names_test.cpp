#include "gpu/names/names.h"

#include <gtest/gtest.h>

namespace inspan::gpus {
namespace {

TEST(CompactName, KeepsTheModelAndDropsBrandPackagingAndMemory) {
  const std::initializer_list<std::pair<const char*, const char*>> rows{
      {"NVIDIA A100-SXM4-40GB", "A100"},
      {"NVIDIA A100 80GB PCIe", "A100"},
      {"A100-PCIE-40GB", "A100"},
      {"GRID A100-4C", "A100"},
      {"NVIDIA A10G", "A10G"},
      {"NVIDIA H100 80GB HBM3", "H100"},
      {"NVIDIA H100 PCIe", "H100"},
      {"NVIDIA H100 NVL", "H100NVL"},
      {"NVIDIA H200", "H200"},
      {"NVIDIA GH200 480GB", "GH200"},
      {"NVIDIA GH200 144G HBM3e", "GH200"},
      {"NVIDIA B300 SXM6 AC", "B300"},
      {"NVIDIA L40S", "L40S"},
      {"Tesla T4", "T4"},
      {"Tesla V100-SXM2-16GB", "V100"},
      {"NVIDIA GeForce RTX 4090", "RTX4090"},
      {"NVIDIA GeForce RTX 4090 Laptop GPU", "RTX4090Laptop"},
      {"NVIDIA GeForce GTX 1080 Ti", "GTX1080Ti"},
      {"GeForce RTX 2080 with Max-Q Design", "RTX2080"},
      {"NVIDIA TITAN RTX", "TITANRTX"},
      {"Quadro RTX 6000", "RTX6000"},
      {"NVIDIA RTX A6000", "A6000"},
      {"NVIDIA RTX 6000 Ada Generation", "RTX6000Ada"},
      {"NVIDIA RTX PRO 6000 Blackwell Server Edition", "RTXPRO6000"},
      {"NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition", "RTXPRO6000"},
  };
  for (const auto& [product, name] : rows) EXPECT_EQ(compact_name(product), name) << product;
}

TEST(CompactName, LeavesAProductWithNoModelAsItIs) {
  EXPECT_EQ(compact_name("NVIDIA"), "NVIDIA");
  EXPECT_EQ(compact_name(""), "");
}

}  // namespace
}  // namespace inspan::gpus
