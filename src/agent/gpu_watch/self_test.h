// A single run of a GPU's self-test, in helper processes: first CUDA alone, and then inside a share.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "agent/gpu_helper/helper.h"
#include "core/model/grant.h"

namespace inspan::agent {

// The functions that make and remove the share folders of self-tests. Both can wait for a disk, so neither does its
// work on the event loop.
struct ShareFolders {
  using OnMade = std::function<void(const Result<std::string>& folder)>;

  std::function<void(const std::string& name, const DeviceGrant& share, OnMade then)> make;
  std::function<void(const std::string& folder)> remove;
};

// A self-test of one GPU, which the constructor starts and the destructor cancels.
class SelfTest {
 public:
  struct Results {
    gpu_helper::HelperResult cuda;
    gpu_helper::HelperResult share;  // This is `passed` if no share was tested.
  };

  // `on_done` is never called before the constructor has returned.
  SelfTest(net::Loop& loop, gpu_helper::Environment environment, Gpu gpu, ShareFolders folders,
           std::function<void(const Results&)> on_done);
  ~SelfTest();
  SelfTest(const SelfTest&) = delete;
  SelfTest& operator=(const SelfTest&) = delete;

  void cancel();
  bool is_done() const { return on_done_ == nullptr; }

  // Returns whether the test's process is alive. A process that is stuck in the driver can outlive the test.
  bool has_process() const { return helper_->is_alive(); }
  const std::vector<int>& pids() const { return pids_; }

 private:
  void run(const std::vector<std::string>& arguments, std::function<void(const gpu_helper::HelperResult&)> on_outcome);
  void test_share();
  void remove_folder();
  void finish(const Results& results);

  net::Loop& loop_;
  gpu_helper::Environment environment_;
  Gpu gpu_;
  ShareFolders folders_;
  std::optional<std::string> share_folder_;
  std::shared_ptr<bool> is_wanted_ = std::make_shared<bool>(true);
  std::function<void(const Results&)> on_done_;
  std::vector<int> pids_;
  std::unique_ptr<gpu_helper::TimedHelper> helper_;
};

}  // namespace inspan::agent
