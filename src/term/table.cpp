#include "term/table.h"

#include <algorithm>
#include <numeric>

#include <fmt/format.h>

#include "term/flags/wrap.h"

namespace inspan::term {
namespace {

constexpr int kGap = 2;
constexpr int kMinColumnWidth = 10;
constexpr int kReadableColumnWidth = 24;

// Returns the text's width in the terminal's columns, of which a wide character takes two.
int width_of(std::string_view text) {
  const std::size_t padded = fmt::formatted_size("{:{}}", text, text.size());
  return static_cast<int>(2 * text.size() - padded);
}

std::string cut(std::string text, int width) {
  if (width_of(text) <= width) return text;
  for (int characters = width - 1; characters >= 0; --characters) {
    text = fmt::format("{:.{}}", text, characters);
    if (width_of(text) < width) break;
  }
  return text + "…";
}

int total(const std::vector<int>& widths) {
  return std::accumulate(widths.begin(), widths.end(), -kGap,
                         [](int sum, int width) { return width == 0 ? sum : sum + width + kGap; });
}

}  // namespace

void Table::add(std::vector<Cell> row) {
  row.resize(columns_.size());
  rows_.push_back(std::move(row));
}

std::vector<int> Table::widths() const {
  std::vector<int> widths(columns_.size());
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    for (const std::vector<Cell>& row : rows_) widths[i] = std::max(widths[i], width_of(row[i].text));
    if (widths[i] > 0) widths[i] = std::max(widths[i], width_of(columns_[i].title));
  }
  return widths;
}

int Table::width() const {
  return total(widths());
}

std::vector<int> Table::widths_within(int room) const {
  std::vector<int> sizes = widths();
  int readable = total(sizes);
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    if (columns_[i].fit == Fit::shrink) readable -= std::max(0, sizes[i] - kReadableColumnWidth);
  }
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    if (columns_[i].fit == Fit::hideable && readable > room) sizes[i] = 0;
  }
  while (total(sizes) > room) {
    int* widest = nullptr;
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      if (columns_[i].fit == Fit::shrink && sizes[i] > (widest == nullptr ? kMinColumnWidth : *widest))
        widest = &sizes[i];
    }
    if (widest == nullptr) break;
    --*widest;
  }
  return sizes;
}

std::string Table::render() const {
  const int room = terminal_width().value_or(INT32_MAX);
  const std::vector<int> sizes = widths_within(room);

  std::string text;
  const auto add_line = [&](const std::vector<Cell>& row) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      if (sizes[i] == 0) continue;
      std::string shown = cut(row[i].text, sizes[i]);
      if (columns_[i].fit == Fit::wrap) {
        const std::size_t indent = total(sizes) - sizes[i];
        shown = flags::wrapped(shown.insert(0, indent, ' '), room, indent).substr(indent);
      }
      const std::string padding(std::max(0, sizes[i] - width_of(shown)), ' ');
      line += columns_[i].fit == Fit::right ? padding + coloured(shown, row[i].colour)
                                            : coloured(shown, row[i].colour) + padding;
      line.append(kGap, ' ');
    }
    text += line.erase(line.find_last_not_of(' ') + 1) + "\n";
  };
  std::vector<Cell> titles;
  titles.reserve(columns_.size());
  for (const Column& column : columns_) titles.emplace_back(column.title, Colour::bold);
  if (std::ranges::any_of(titles, [](const Cell& title) { return !title.text.empty(); })) add_line(titles);
  for (const std::vector<Cell>& row : rows_) add_line(row);
  return text;
}

}  // namespace inspan::term
