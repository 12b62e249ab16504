#include "agent/attempt/stop_plan.h"

#include <csignal>
#include <string>
#include <utility>
#include <vector>

#include <gtest/gtest.h>

#include "agent/attempt/process_roles.h"

namespace inspan::attempt {
namespace {

using namespace std::chrono_literals;
using Deliveries = std::vector<Delivery>;

constexpr std::uint64_t bit_of(int signal) {
  return std::uint64_t{1} << (signal - 1);
}

class StopPlanTest : public testing::Test {
 protected:
  Process& add(pid_t pid, pid_t parent, std::vector<std::string> argv) {
    return table_.emplace_back(Process{.pid = pid, .parent = parent, .name = argv.front(), .argv = std::move(argv)});
  }
  Process& add_fork(pid_t pid, pid_t parent) {
    Process copy = *find_process(table_, parent);
    copy.pid = pid;
    copy.parent = parent;
    copy.is_fork = true;
    return table_.emplace_back(std::move(copy));
  }
  void end(pid_t pid) {
    std::erase_if(table_, [&](const Process& process) { return process.pid == pid; });
  }
  Deliveries next() {
    Deliveries deliveries = plan_.next(table_, now_ += 100ms);
    std::erase_if(deliveries, [](const Delivery& delivery) { return delivery.signal == SIGCONT; });
    return deliveries;
  }

  ProcessTable table_;
  StopPlan plan_{SIGINT, false};
  os::Steady::time_point now_;
};

TEST_F(StopPlanTest, RanksGetTheSignalFirstAndTheirLaunchersAfterThem) {
  add(2, 1, {"uv", "run", "torchrun"});
  add(3, 2, {"python", "torchrun", "train.py"}).holds_gpu = true;
  add(4, 3, {"python", "train.py"}).rank = {0, 0};
  add(5, 3, {"python", "train.py"}).rank = {1, 1};
  add_fork(6, 5);
  EXPECT_EQ(next(), (Deliveries{{4, SIGINT}, {5, SIGINT}}));
  plan_.widen();
  end(4);
  EXPECT_EQ(next(), Deliveries());
  end(5);
  EXPECT_EQ(next(), (Deliveries{{3, SIGINT}, {6, SIGINT}}));
  end(3);
  EXPECT_EQ(next(), (Deliveries{{2, SIGINT}}));
}

TEST_F(StopPlanTest, AfterAFailureTorchrunIsKilledOnceItHasCopiedItsRanksOutput) {
  plan_.kill_torchrun();
  add(2, 1, {"python", "torchrun", "train.py"});
  add(3, 2, {"python", "train.py"}).rank = {0, 0};
  EXPECT_EQ(next(), (Deliveries{{3, SIGINT}}));
  end(3);
  EXPECT_EQ(next(), Deliveries());
  now_ += 100ms;
  EXPECT_EQ(next(), (Deliveries{{2, SIGKILL}}));
}

TEST_F(StopPlanTest, AFirstRankThatHasStartedTheOthersIsNoLauncher) {
  add(2, 1, {"python", "train.py"});
  add_fork(3, 2);
  add(4, 2, {"/usr/bin/python", "/home/ann/train.py"}).rank = {1};
  EXPECT_EQ(roles_of(table_), (std::vector{Role::program, Role::helper, Role::program}));
}

TEST_F(StopPlanTest, ASpawnedHolderOfAGpuIsAProgramButItsForksAreNot) {
  add(2, 1, {"python", "train.py"});
  add(3, 2, {"python", "-c", "spawn_main()", "--multiprocessing-fork"}).holds_gpu = true;
  add_fork(4, 3);
  add(5, 3, {"python", "torch/_inductor/compile_worker/__main__.py"}).holds_gpu = true;
  EXPECT_EQ(next(), (Deliveries{{2, SIGINT}, {3, SIGINT}}));
  plan_.widen();
  EXPECT_EQ(next(), (Deliveries{{4, SIGINT}}));
}

TEST_F(StopPlanTest, OnlyWhatReadsAProgramsOutputIsSpared) {
  add(2, 1, {"cat", "data"}).output_pipes = {"a"};
  Process& trainer = add(3, 1, {"python", "train.py"});
  trainer.input_pipe = "a";
  trainer.output_pipes = {"b"};
  Process& grep = add(4, 1, {"grep", "loss"});
  grep.input_pipe = "b";
  grep.output_pipes = {"c"};
  add(5, 1, {"python", "plot.py"}).input_pipe = "c";
  EXPECT_EQ(roles_of(table_), (std::vector{Role::program, Role::program, Role::filter, Role::reader}));
  next();
  end(2);
  end(3);
  EXPECT_EQ(next(), Deliveries());
  now_ += 1s;
  EXPECT_EQ(next(), (Deliveries{{5, SIGINT}}));
}

TEST_F(StopPlanTest, ABashWithoutATrapIsPausedAndThenEnded) {
  Process& bash = add(2, 1, {"bash", "train.sh"});
  bash.caught = bit_of(SIGINT);
  bash.script = "python train.py";
  add(3, 2, {"python", "train.py"});
  EXPECT_EQ(next(), (Deliveries{{2, SIGSTOP}}));
  table_.front().state = 'T';
  EXPECT_EQ(next(), (Deliveries{{3, SIGINT}}));
  add(4, 3, {"cp", "checkpoint", "/backup"});
  EXPECT_EQ(next(), Deliveries());
  end(4);
  table_.back().wait_status = 0;
  EXPECT_EQ(next(), (Deliveries{{2, SIGTERM}}));
}

TEST_F(StopPlanTest, OnlyAProcessThatIgnoredTheSignalFromTheStartGetsSigterm) {
  add(2, 1, {"redis-server"}).ignored = bit_of(SIGINT);
  add(3, 1, {"python", "train.py"});
  next();
  table_.back().ignored = bit_of(SIGINT);
  plan_.on_main_process_ended();
  EXPECT_EQ(next(), (Deliveries{{2, SIGTERM}}));
  EXPECT_EQ(next(), Deliveries());
}

TEST_F(StopPlanTest, AServiceIsSignalledAtOnceAndASessionAlwaysGetsSigint) {
  plan_ = StopPlan(SIGTERM, true);
  add(2, 1, {"gunicorn"});
  add_fork(3, 2);
  Process& session = add(4, 1, {"inspan-init"});
  session.is_fork = true;
  session.blocked = bit_of(SIGINT);
  add(5, 1, {"tee"});
  EXPECT_EQ(next(), (Deliveries{{2, SIGTERM}, {3, SIGTERM}, {4, SIGINT}}));
}

TEST_F(StopPlanTest, TheWarningSkipsLaunchersAndInheritedHandlers) {
  add(2, 1, {"uv", "run", "train.py"}).caught = bit_of(SIGUSR1);
  add(3, 2, {"python", "train.py"}).caught = bit_of(SIGUSR1);
  add_fork(4, 3);
  add(5, 3, {"uploader"}).caught = bit_of(SIGUSR1);
  add(6, 1, {"sleep"});
  EXPECT_EQ(warning_targets(table_, SIGUSR1), (std::vector{3, 5}));
}

TEST(ShellHandlesTest, ReadsTheTrapsOfABash) {
  const auto handles = [](const char* script, bool is_fork = false) {
    return shell_handles({.argv = {"/bin/bash"}, .is_fork = is_fork, .caught = ~std::uint64_t{0}, .script = script},
                         SIGINT);
  };
  EXPECT_TRUE(handles("trap save INT"));
  EXPECT_TRUE(handles("trap save TERM SIGINT; train"));
  EXPECT_TRUE(handles("trap save 1 2 15\n"));
  EXPECT_TRUE(handles("trap 'rm -r x' EXIT\ntrap save 2\n"));
  EXPECT_TRUE(handles("trap '\n save\n' INT\n"));
  EXPECT_TRUE(handles("trap exit INT; (train)"));
  EXPECT_FALSE(handles("trap exit INT; (train)", true));
  EXPECT_FALSE(handles("trap 'rm -r x' EXIT\ntrain --every 2 INTERVAL"));
  EXPECT_FALSE(handles("train"));
}

}  // namespace
}  // namespace inspan::attempt
