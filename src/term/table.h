// Aligned columns that fit the terminal.
#pragma once

#include <string>
#include <vector>

#include "term/terminal.h"

namespace inspan::cli {

struct Cell {
  Cell(std::string own_text = {}, Colour own_colour = Colour::none) : text(std::move(own_text)), colour(own_colour) {}
  Cell(const char* own_text) : text(own_text) {}

  std::string text;
  Colour colour = Colour::none;
};

enum class Fit : std::uint8_t {
  left,
  right,
  shrink,  // to the left; cut short when the table is too wide
  spare,   // to the left; left out when the table is too wide
  wrap     // to the left, and last; goes on to further lines
};

struct Column {
  std::string title;
  Fit fit = Fit::left;
};

// A table whose titles are all empty has no title row, and a column that is empty in every row is left out.
class Table {
 public:
  explicit Table(std::vector<Column> columns) : columns_(std::move(columns)) {}

  void add(std::vector<Cell> row);
  bool empty() const { return rows_.empty(); }

  // Uncut.
  int width() const;
  std::string render() const;

 private:
  std::vector<int> widths() const;
  std::vector<int> widths_within(int room) const;

  std::vector<Column> columns_;
  std::vector<std::vector<Cell>> rows_;
};

}  // namespace inspan::cli
