// Cron expressions, and when they fire.
#include "base/text/cron.h"

#include "unit/config/files.h"

namespace inspan::config {
namespace {

using namespace std::chrono_literals;

Time at(int year, int month, int day, Duration time = {}) {
  return std::chrono::sys_days(std::chrono::year(year) / month / day) + time;
}

TEST(Cron, FiresAtTheNextMatchingMinute) {
  const Time friday = at(2024, 3, 1, 10h + 15min);
  for (const auto& [expression, expected] : std::vector<std::pair<std::string, Time>>{
           {"* * * * *", friday + 1min},
           {"15 10 * * *", friday + 24h},
           {"*/20 * * * *", at(2024, 3, 1, 10h + 20min)},
           {"5/9 * * * *", at(2024, 3, 1, 10h + 23min)},
           {" 0,10\t8-18/4  * * * ", at(2024, 3, 1, 12h)},
           {"0 9 * * MON-fri", at(2024, 3, 4, 9h)},
           {"0 0 * * sun-tue", at(2024, 3, 3)},
           {"0 0 * * sat-mon", at(2024, 3, 2)},
           {"0 0 */10 * *", at(2024, 3, 11)},
           {"0 0 31 apr-jun *", at(2024, 5, 31)},
           {"0 0 29 2 *", at(2028, 2, 29)},
           {"@weekly", at(2024, 3, 3)},
           {"@yearly", at(2025, 1, 1)},
       }) {
    EXPECT_EQ(next_firing({expression}, friday), expected) << expression;
  }
  EXPECT_EQ(next_firing({"* * * * *"}, at(2024, 12, 31, 24h - 1ms)), at(2025, 1, 1));
  EXPECT_EQ(next_firing({"0 0 29 feb *"}, at(2096, 3, 1)), at(2104, 2, 29));
}

TEST(Cron, TheEarliestOfSeveralWinsAndWrongOnesNeverFire) {
  EXPECT_EQ(next_firing({"0 5 * * *", "wrong", "0 3 * * *", "0 4 * * *"}, at(2024, 1, 1)), at(2024, 1, 1, 3h));
  EXPECT_EQ(next_firing({"0 0 30 2 *"}, at(2024, 1, 1)), std::nullopt);
}

TEST(Cron, SaysWhatIsWrong) {
  for (const auto& [expression, says] : {std::pair{"0 0 * * 0", "use names"},
                                         {"0 0 * * mon-5", "use names"},
                                         {"0 0 * * */2", "use names"},
                                         {"0 0 1 * mon", "ambiguous"},
                                         {"0 0 31 feb,apr *", "never fire"},
                                         {"0 0 0 * * *", "five fields"},
                                         {"@reboot", "five fields"},
                                         {"60 * * * *", "the minute cannot be '60'; write 0 to 59"},
                                         {"1, * * * *", "the minute cannot be ''"},
                                         {"*-5 * * * *", "the minute cannot be '*'"},
                                         {"*/0 * * * *", "step must be 1 to 60"},
                                         {"*/90 * * * *", "step must be 1 to 60"},
                                         {"0 22-2 * * *", "write 22-23,0-2"},
                                         {"0 0 * * monday", "write mon, tue"}}) {
    EXPECT_THAT(refusal(check_cron(expression)), testing::HasSubstr(says)) << expression;
  }
}

}  // namespace
}  // namespace inspan::config
