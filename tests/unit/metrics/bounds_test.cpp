// Whatever an agent can produce, the server accepts. The messages are filled by reflection, so every field is covered.
#include "protocol/api/bounds.h"

#include <limits>
#include <random>

#include <boost/describe/enumerators.hpp>
#include <boost/describe/members.hpp>
#include <boost/mp11/algorithm.hpp>
#include <gmock/gmock.h>

#include "base/json/codec.h"
#include "base/net/link.h"
#include "core/control/control.h"
#include "server/agents/validate.h"
#include "unit/ids.h"
#include "unit/seeds.h"

namespace inspan {
namespace {

using namespace std::chrono_literals;
using ::testing::HasSubstr;

constexpr Time kNow(std::chrono::years(57));

// Gives every field an ordinary value or an extreme one.
class Filler {
 public:
  explicit Filler(int seed) : random_(seed) {}

  void fill(bool& flag) { flag = below(2) == 0; }
  void fill(int& number) { number = pick({0, 1, 1, 2, 3, -1, 1000, INT32_MAX, INT32_MIN}); }
  void fill(std::int64_t& number) {
    number = pick<std::int64_t>({0, 1, 1, 2, 8000, -1, 1LL << 34, INT64_MAX, INT64_MIN});
  }
  void fill(double& number) {
    number = pick({0.0, 0.5, 99.0, -1.0, 1e300, std::numeric_limits<double>::quiet_NaN(),
                   std::numeric_limits<double>::infinity()});
  }
  void fill(std::string& text) {
    const auto piece = pick<std::string>({"GPU-1", "10.0.0.1", "é€", "\xff\x80", std::string("\0\n\"", 3), ""});
    text = piece + (below(2) == 0 ? std::to_string(below(100)) : "");
    for (int repeats = is_large() ? pick({200, 20'000}) : 0; repeats > 0; --repeats) text += piece;
  }
  void fill(RunId& run) { run = RunId(made<std::int64_t>()); }
  void fill(Duration& span) { span = Duration(made<std::int64_t>()); }
  void fill(Time& time) { time = below(2) == 0 ? kNow : Time(made<Duration>()); }

  template <class Unit>
  void fill(Quantity<Unit>& amount) {
    fill(amount.value);
  }

  template <class T>
  void fill(std::optional<T>& item) {
    if (below(3) > 0) item = made<T>();
  }

  template <class T>
  void fill(std::vector<T>& items) {
    for (int count = is_large() ? pick({70, 300}) : below(3); count > 0; --count) items.push_back(made<T>());
  }

  template <class T>
  void fill(std::map<std::string, T>& items) {
    for (int count = below(3); count > 0; --count) items[made<std::string>()] = made<T>();
  }

  template <class T>
  void fill(T& item) {
    if constexpr (std::is_enum_v<T>) {
      item = static_cast<T>(below(boost::mp11::mp_size<boost::describe::describe_enumerators<T>>::value));
    } else {
      boost::mp11::mp_for_each<boost::describe::describe_members<T, boost::describe::mod_public>>(
          [&]<class Field>(Field /*unused*/) { fill(item.*Field::pointer); });
    }
  }

  template <class T>
  T made() {
    T item{};
    fill(item);
    return item;
  }

 private:
  int below(std::size_t bound) { return static_cast<int>(random_() % bound); }
  bool is_large() { return below(25) == 0 && large_left_-- > 0; }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

  std::mt19937_64 random_;
  int large_left_ = 3;
};

// One for each part that a message can have. A piece of a log has only its position, which the node's own files give.
std::vector<api::FromAgent> messages_of(int seed) {
  std::vector<api::FromAgent> messages;
  boost::mp11::mp_for_each<boost::describe::describe_members<api::FromAgent, boost::describe::mod_public>>(
      [&]<class Field>(Field /*unused*/) {
        api::FromAgent message;
        if constexpr (auto& part = message.*Field::pointer; requires { part.emplace(); }) {
          Filler(seed).fill(part.emplace());
          if (!message.log) messages.push_back(std::move(message));
        }
      });
  return messages;
}

Result<api::FromAgent> received(const std::string& sent) {
  if (std::ssize(sent) > net::kMaxMessageSize.value) return fail(ErrorKind::too_large, "the link would refuse it");
  INSPAN_TRY(message, json::decode<api::FromAgent>(sent));
  return server::validate_message(message, kNow).map([&] { return std::move(message); });
}

std::size_t attempts_in(const api::FromAgent& message) {
  return message.hello ? message.hello->attempts.size() : message.report ? message.report->attempts.size() : 0;
}

TEST(Bounds, WhateverAnAgentProducesIsAcceptedWithAllItsAttempts) {
  for (int seed = testing::first_seed(); seed <= testing::last_seed(300); ++seed) {
    SCOPED_TRACE(fmt::format("INSPAN_SEED={} INSPAN_SEEDS=1", seed));
    control::State state = control::restore({}, {}, kNow);
    const control::Peer peer{"node", "fleet", LinkId(1)};
    ASSERT_TRUE(control::on_submit(state, {.project = "main", .spec = {.retry = Retry()}}, kNow));
    for (api::FromAgent& produced : messages_of(seed)) {
      if (produced.report) produced.report->sequence = 1;
      if (produced.report && !produced.report->attempts.empty()) produced.report->attempts.front().key = {1_run, 0, 1};
      const std::string sent = api::encode_within_bounds(produced);
      const Result<api::FromAgent> taken = received(sent);
      ASSERT_TRUE(taken) << taken.error().message;
      ASSERT_EQ(attempts_in(*taken), attempts_in(produced));

      api::FromAgent again = json::decode<api::FromAgent>(sent).value();
      api::clamp_to_bounds(again);
      ASSERT_TRUE(json::encode(again) == sent) << "both sides have the same bounds";

      if (taken->hello) control::on_hello(state, peer, *taken->hello, kNow);
      if (taken->report) control::on_report(state, peer, *taken->report, kNow);
      const control::StepResult outcome = control::finish_step(state, kNow);
      ASSERT_TRUE(outcome.hang_ups.empty() && state.nodes.at("node").connected);
      for (const Node& node : outcome.changes.nodes) ASSERT_TRUE(json::decode<Node>(json::encode(node)) == node);
    }
  }
}

TEST(Bounds, AHelloThatWouldBeTooLargeForTheLinkLosesOnlyWords) {
  Hello hello;
  const Progress wordy{.notices = std::vector<std::string>(20, std::string(1000, '\x01')), .held_up = "a cause"};
  for (int run = 1; run <= 300; ++run) hello.attempts.push_back({{RunId(run), 0, 1}, wordy});
  const Result<api::FromAgent> taken = received(api::encode_within_bounds({.hello = hello}));
  ASSERT_TRUE(taken) << taken.error().message;
  EXPECT_EQ(taken->hello->attempts.size(), 300U);
  EXPECT_EQ(taken->hello->attempts.back().progress.held_up, "a cause");
}

TEST(Bounds, TheServerMendsWhatAnOlderAgentSendsAsItIs) {
  Hello hello{.hardware = {.cpus = kCore, .memory = kGigabyte, .address = "10.0.0.1", .blocks = 3}};
  hello.hardware.gpus = {{.uuid = "GPU-0", .memory = kGigabyte},
                         {.uuid = "GPU-1", .index = 1},
                         {.uuid = "GPU-2", .index = 2, .memory = kGigabyte}};
  hello.attempts = {{{1_run, 0, 1}, {.notices = std::vector<std::string>(300, std::string(99, 'x'))}}};
  const Result<api::FromAgent> taken = received(json::encode(api::FromAgent{.hello = hello}));
  ASSERT_TRUE(taken) << taken.error().message;
  EXPECT_EQ(taken->hello->attempts.at(0).progress.notices.back(), "and 178 more");
  EXPECT_EQ(taken->hello->hardware.gpus.size(), 2U);
  EXPECT_THAT(taken->hello->hardware.problems, ::testing::ElementsAre(HasSubstr("3 blocks do not divide its 2 GPUs"),
                                                                      HasSubstr("GPU 1 is not offered")));
}

}  // namespace
}  // namespace inspan
