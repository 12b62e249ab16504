#include "agent/gpu_watch/self_test.h"

#include <algorithm>
#include <utility>

#include "share/api/protocol.h"

namespace inspan::agent {
namespace {

using gpu_helper::HelperResult;
using gpu_helper::HelperStatus;

// CUDA can take half a minute to start on eight cards at once without persistence mode.
constexpr Duration kTimeout = std::chrono::seconds(90);

// The size of the test's share, which leaves room for a context on any card.
constexpr Bytes kShareSize = kGigabyte * 2;

}  // namespace

SelfTest::SelfTest(net::Loop& loop, gpu_helper::Environment environment, Gpu gpu, ShareFolders folders,
                   std::function<void(const Results&)> on_done)
    : loop_(loop),
      environment_(std::move(environment)),
      gpu_(std::move(gpu)),
      folders_(std::move(folders)),
      on_done_(std::move(on_done)) {
  environment_["CUDA_VISIBLE_DEVICES"] = gpu_.uuid;
  environment_["CUDA_CACHE_DISABLE"] = "1";
  environment_.erase("CUDA_DISABLE_PTX_JIT");
  run({gpu_helper::kCudaTestRole}, [this](const HelperResult& cuda) {
    cuda.verdict == HelperStatus::passed&& gpu_.can_be_shared() ? test_share() : finish({cuda, {}});
  });
}

SelfTest::~SelfTest() {
  if (!is_done()) cancel();
}

void SelfTest::run(const std::vector<std::string>& arguments, std::function<void(const HelperResult&)> on_outcome) {
  helper_ = std::make_unique<gpu_helper::TimedHelper>(loop_, arguments, environment_, kTimeout, std::move(on_outcome));
  pids_.push_back(helper_->pid());
}

void SelfTest::test_share() {
  const Bytes limit = std::min(kShareSize, gpu_.memory / 2);
  folders_.make(
      std::to_string(gpu_.index), {.uuid = gpu_.uuid, .memory = limit, .shared = true},
      [this, limit, is_wanted = is_wanted_, remove = folders_.remove](const Result<std::string>& made) {
        if (!*is_wanted) return made ? remove(*made) : void();
        if (!made) {
          const Error& error = made.error();
          return finish(
              {{}, {error.kind == ErrorKind::no_space ? HelperStatus::skipped : HelperStatus::failed, error.message}});
        }
        share_folder_ = *made;
        environment_["LD_PRELOAD"] = fmt::format("{}/{}", *made, share::kLibraryName);
        run({gpu_helper::kShareTestRole, std::to_string(limit.value)},
            [this](const HelperResult& share) { finish({{}, share}); });
      });
}

void SelfTest::remove_folder() {
  if (const auto folder = std::exchange(share_folder_, std::nullopt)) folders_.remove(*folder);
}

void SelfTest::cancel() {
  on_done_ = nullptr;
  *is_wanted_ = false;
  helper_->cancel();
  remove_folder();
}

// The handler may destroy this object.
void SelfTest::finish(const Results& results) {
  remove_folder();
  std::exchange(on_done_, nullptr)(results);
}

}  // namespace inspan::agent
