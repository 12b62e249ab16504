// Tables with aligned columns, which are fitted to the terminal's width.
#pragma once

#include <string>
#include <vector>

#include "term/terminal.h"

namespace inspan::term {

struct Cell {
  Cell(std::string own_text = {}, Colour own_colour = Colour::none) : text(std::move(own_text)), colour(own_colour) {}
  Cell(const char* own_text) : text(own_text) {}

  std::string text;
  Colour colour = Colour::none;
};

// How a column is aligned, and what happens to it when the table is too wide.
enum class Fit : std::uint8_t {
  left,
  right,
  shrink,    // Aligned left, and truncated when the table is too wide.
  hideable,  // Aligned left, and left out when the table is too wide.
  wrap       // Aligned left, and wrapped onto further lines. It must be the last column.
};

struct Column {
  std::string title;
  Fit fit = Fit::left;
};

// A table of text. It has no title row if all its titles are empty, and a column that is empty in every row is left
// out.
class Table {
 public:
  explicit Table(std::vector<Column> columns) : columns_(std::move(columns)) {}

  void add(std::vector<Cell> row);
  bool empty() const { return rows_.empty(); }

  // Returns the table's natural width, before it is fitted to the terminal.
  int width() const;
  std::string render() const;

 private:
  std::vector<int> widths() const;
  std::vector<int> widths_within(int room) const;

  std::vector<Column> columns_;
  std::vector<std::vector<Cell>> rows_;
};

}  // namespace inspan::term
