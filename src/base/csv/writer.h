// A writer of CSV rows, for a spreadsheet or for `inspan simulate`.
#pragma once

#include <string>
#include <vector>

namespace inspan::csv {

// Returns one row, ending in a line feed. To prevent CSV injection, a field that a spreadsheet would take for a formula
// gets an apostrophe in front.
std::string format_row(const std::vector<std::string>& fields);

}  // namespace inspan::csv
