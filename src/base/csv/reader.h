// A CSV file as people save it, read a row at a time, with errors that name the file, line and column.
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

// Absent from the file, it is like one that is empty in every row.
struct Column {
  std::string name;
  std::optional<std::size_t> index;

  explicit operator bool() const { return index.has_value(); }
};

class Sheet {
 public:
  // The header is the first row that has one of `telltales`. Letter case and blanks in it do not matter.
  static Result<Sheet> open(const std::string& path, const std::vector<std::string>& telltales);
  static Result<Sheet> of_bytes(std::string_view bytes, const std::string& name,
                                const std::vector<std::string>& telltales);

  // Lets a row go on past the header, if the column is the last. That column is then not to be read.
  void let_overflow(const Column& column) { overflows_ = column.index == header_.size() - 1; }

  // The first of the names that the file has.
  Column column(std::initializer_list<std::string_view> names) const;
  Result<Column> required(std::initializer_list<std::string_view> names) const;

  // Calls `visit` at each row after the header that is not empty.
  Result<> each_row(const std::function<Result<>()>& visit);

  int line() const { return line_; }

  // These read the current row. An empty field is absent.
  std::string_view text(const Column& column) const;
  Result<std::optional<bool>> boolean(const Column& column) const;  // true, yes or 1; false, no or 0
  Result<std::optional<double>> number(const Column& column, double most) const;
  Result<std::optional<std::int64_t>> integer(const Column& column, std::int64_t most) const;
  Result<std::int64_t> needed_integer(const Column& column, std::int64_t most) const;
  Result<std::optional<Duration>> seconds(const Column& column) const;
  Result<std::optional<Time>> time(const Column& column);  // seconds, or a date and time

  tl::unexpected<Error> error(const Column& column, std::string_view what) const;
  tl::unexpected<Error> error(std::string_view what) const;

 private:
  // Gives false at the end of the file.
  Result<bool> next_row();

  std::string name_;
  std::string text_;
  std::size_t offset_ = 0;
  int line_ = 0;  // where the current row begins
  int next_line_ = 1;
  int header_line_ = 1;
  char separator_ = ',';
  std::vector<std::string> header_;
  std::vector<std::string> row_;

  bool overflows_ = false;

  // 64.000 is 64 in some countries and 64,000 in others. Another number of the file may settle which mark is decimal.
  mutable std::map<char, Error> doubts_;
  mutable std::set<char> decimal_marks_;

  // Of the times read so far.
  std::optional<bool> has_dates_;
  bool all_may_be_days_ = true;
  std::optional<Error> day_count_;
};

}  // namespace inspan::csv
