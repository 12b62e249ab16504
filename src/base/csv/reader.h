// A reader of CSV files as people save them from spreadsheets. It reads one row at a time, and its errors name the
// file, line and column.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/types/quantity.h"
#include "base/types/result.h"

namespace inspan::csv {

// A column, found by its title. A column that the file lacks has no index, and reads as empty in every row.
struct Column {
  std::string name;
  std::optional<std::size_t> index;

  explicit operator bool() const { return index.has_value(); }
};

// Holds one whole CSV file in memory, and a cursor on its current row. The separator (comma, semicolon, tab or bar) is
// detected from the header.
class Reader {
 public:
  // Opens a file, or with `from_bytes` a text in memory. The header is the first row that has one of `key_columns`.
  // Letter case and blanks in a title do not matter.
  static Result<Reader> open(const std::string& path, const std::vector<std::string>& key_columns);
  static Result<Reader> from_bytes(std::string_view bytes, const std::string& name,
                                   const std::vector<std::string>& key_columns);

  // Allows rows to have more fields than the header, provided that `column` is the last one. The caller must then not
  // read that column.
  void allow_extra_fields(const Column& column) { allows_extra_fields_ = column.index == header_.size() - 1; }

  // Returns the column for the first of `names` that the file has. `required` fails if the file has none of them.
  Column column(std::initializer_list<std::string_view> names) const;
  Result<Column> required(std::initializer_list<std::string_view> names) const;

  // Calls `visit` for each non-empty row after the header, with that row as the current one.
  Result<> each_row(const std::function<Result<>()>& visit);

  int line() const { return line_; }

  // These functions read a field of the current row. An empty field gives an absent value.
  std::string_view text(const Column& column) const;
  Result<std::optional<bool>> boolean(const Column& column) const;  // Accepts true, yes, 1, false, no or 0.
  Result<std::optional<double>> number(const Column& column, double max_value) const;
  Result<std::optional<std::int64_t>> integer(const Column& column, std::int64_t max_value) const;
  Result<std::int64_t> required_integer(const Column& column, std::int64_t max_value) const;
  Result<std::optional<Duration>> seconds(const Column& column) const;
  Result<std::optional<Time>> time(const Column& column);  // Accepts a count of seconds, or a date and time.

  // Return an error that names the file and the current line, and the column if one is given.
  tl::unexpected<Error> error(const Column& column, std::string_view what) const;
  tl::unexpected<Error> error(std::string_view what) const;

 private:
  // Parses the next row into `row_`. Returns false at the end of the file.
  Result<bool> next_row();

  std::string name_;
  std::string text_;
  std::size_t offset_ = 0;
  int line_ = 0;  // The line on which the current row begins.
  int next_line_ = 1;
  int header_line_ = 1;
  char separator_ = ',';
  std::vector<std::string> header_;
  std::vector<std::string> row_;

  bool allows_extra_fields_ = false;

  // 64.000 means 64 in some countries and 64,000 in others. `ambiguous_marks_` has the error for the first such number
  // with each mark. The error is reported at the end of the file, unless other numbers have shown which mark is the
  // decimal point; `decimal_marks_` collects those marks.
  mutable std::map<char, Error> ambiguous_marks_;
  mutable std::set<char> decimal_marks_;

  // These fields describe the times read so far. They detect a file that mixes dates with seconds, or whose times are a
  // spreadsheet's counts of days.
  std::optional<bool> has_dates_;
  bool all_may_be_days_ = true;
  std::optional<Error> day_count_error_;
};

}  // namespace inspan::csv
