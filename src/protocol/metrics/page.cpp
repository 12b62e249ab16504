#include "protocol/metrics/page.h"

#include <algorithm>
#include <iterator>

#include <fmt/core.h>

#include "base/text/text.h"
#include "base/types/result.h"

namespace inspan::metrics {
namespace {

void append_value(std::string& line, std::string_view value) {
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
  if (std::ranges::all_of(value, is_plain)) return void(line += value);
  for (const char c : printable(value)) {
    if (c == '"' || c == '\\') line += '\\';
    line += c;
  }
}

}  // namespace

Page::Page() {
  add(series::hami_build_info, 1, {INSPAN_VERSION, "", "", "", "gcc", "linux"});
}

void Page::add(const Series& series, Value value, Labels labels, std::initializer_list<std::string_view> more) {
  if (!value.number) return;
  std::string& line = lines_[&series] += series.name;
  std::string_view names = series.labels;
  char before = '{';
  for (const Labels values : {labels, Labels(more)}) {
    for (const std::string_view each : values) {
      const std::string_view name = names.substr(0, names.find(' '));
      invariant(!name.empty(), "a series is given no more labels than it has");
      names.remove_prefix(std::min(name.size() + 1, names.size()));
      ((line += std::exchange(before, ',')) += name) += "=\"";
      append_value(line, each);
      line += '"';
    }
  }
  invariant(names.empty(), "a series is given all its labels");
  if (series.has_zone()) line += ",zone=\"vGPU\"";
  fmt::format_to(std::back_inserter(line), "{} {}\n", before == ',' ? "}" : "", *value.number);
}

std::string Page::text() const {
  std::size_t size = 0;
  for (const auto& [series, lines] : lines_) size += lines.size() + 256;
  std::string text;
  text.reserve(size);
  for (const Series* series : series::kAll) {
    if (!lines_.contains(series)) continue;
    text += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", series->name, series->help, series->type);
    text += lines_.at(series);
  }
  return text;
}

}  // namespace inspan::metrics
