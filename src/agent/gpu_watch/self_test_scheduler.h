// Decides when each GPU takes its self-test, and remembers the results.
//
// A test is due when the GPU is found, after a reset, and after an error that may be the hardware's. A test runs only
// while the GPU is empty, so on a busy GPU it waits, and then goes ahead of the next job. A test that did not pass is
// repeated with exponential backoff.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "agent/gpu_watch/self_test.h"
#include "base/os/system.h"

namespace inspan::agent {

class SelfTestScheduler {
 public:
  using OnDone = std::function<void(const Gpu&, const SelfTest::Results&)>;

  SelfTestScheduler(net::Loop& loop, gpu_helper::Environment environment, ShareFolders share_folders, OnDone on_done);

  // Starts the GPU's test if it is due. The GPU must be empty. `is_wanted` says that a job waits for the GPU.
  void start_if_due(const Gpu& gpu, bool is_wanted);

  // Makes a GPU's test due. With `only_when_wanted`, the test waits until a job comes for the GPU, which suits a GPU
  // that is out of service.
  void make_due(const std::string& uuid, bool only_when_wanted);

  // Ends the tests that are running, forgets all results, and makes every GPU's test due.
  void reset_all();

  bool is_running(const std::string& uuid) const;
  bool has_processes() const;
  std::vector<int> pids(const std::string& uuid) const;
  std::optional<GpuOutage> outage(const std::string& uuid) const;
  // Returns the reason why the GPU can be granted only whole, or an empty string if its test of a share has not failed.
  std::string why_whole_only(const std::string& uuid) const;

 private:
  struct TestState {
    bool is_due = true;
    bool only_when_wanted = false;
    bool is_repeat = false;  // The latest test was not due, and only repeats one that did not pass.
    std::string failure;
    std::string share_failure;
    std::optional<os::Steady::time_point> repeat_at;
    Duration repeat_delay{};
    std::unique_ptr<SelfTest> test;
  };

  void handle_results(const Gpu& gpu, const SelfTest::Results& results);
  const TestState& state_of(const std::string& uuid) const;

  net::Loop& loop_;
  gpu_helper::Environment environment_;
  ShareFolders share_folders_;
  OnDone on_done_;
  std::map<std::string, TestState> states_;  // The key is the GPU's UUID.
};

}  // namespace inspan::agent
