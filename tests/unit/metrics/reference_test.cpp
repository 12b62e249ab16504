// docs/operators/metrics.md ends with tables that are made from the series' definitions. INSPAN_WRITE_DOCS=1 writes
// them.
#include <algorithm>
#include <cstdlib>

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "base/os/file.h"
#include "protocol/metrics/page.h"

namespace inspan::metrics {
namespace {

std::string reference() {
  std::string text =
      "## Reference\n\nAgents have those with a *. All are gauges, but for the counters that end in `_total`.\n\n"
      "| Series | Labels | Unit | Is |\n|---|---|---|---|\n";
  for (const Series* each : series::kAll) {
    text += fmt::format("| `{}`{} | {} | {} | {} |\n", each->name, each->on_agents ? " *" : "", each->labels,
                        each->unit, each->help);
  }
  text +=
      "\n### HAMi's older names\n\nThese are not served. A dashboard that has them needs the newer ones.\n\n"
      "| Older | Newer |\n|---|---|\n";
  for (const Series* each : series::kAll) {
    if (!each->old_name.empty()) text += fmt::format("| `{}` | `{}` |\n", each->old_name, each->name);
  }
  return text;
}

TEST(Metrics, TheReferenceIsWhatTheExportersDefine) {
  const std::string path = INSPAN_CHECKOUT "/docs/operators/metrics.md";
  const std::string page = os::read_file(path).value();
  const std::string wanted = page.substr(0, page.find("## Reference")) + reference();
  if (std::getenv("INSPAN_WRITE_DOCS") != nullptr) {
    ASSERT_TRUE(os::replace_file(path, wanted));
  }
  EXPECT_EQ(os::read_file(path).value(), wanted) << "run this test with INSPAN_WRITE_DOCS=1";
}

TEST(Metrics, LabelsStayTextAndWhatIsUnknownIsLeftOut) {
  Page page;
  page.add(series::inspan_jobs, 2, {"a\"} 1\n\\\xff"});
  page.add(series::inspan_node_idle_seconds, std::optional<Duration>(), {"n1"});
  EXPECT_THAT(page.text(), ::testing::EndsWith(R"(inspan_jobs{project="a\"} 1\\n\\\\xff"} 2)"
                                               "\n"));
  EXPECT_THAT(page.text(), ::testing::Not(::testing::HasSubstr("idle")));
}

}  // namespace
}  // namespace inspan::metrics
