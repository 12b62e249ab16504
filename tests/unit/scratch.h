// A folder for one test's files.
#pragma once

#include <cstdlib>
#include <string>

#include <gtest/gtest.h>

#include "base/os/file.h"

namespace inspan {

class InScratchFolder : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(::mkdtemp(folder.data()), nullptr); }
  void TearDown() override { EXPECT_TRUE(os::remove_tree(folder)); }

  std::string folder = testing::TempDir() + "inspan-unit-XXXXXX";
};

}  // namespace inspan
