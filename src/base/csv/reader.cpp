#include "base/csv/reader.h"

#include <csv.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <ctime>
#include <memory>

#include "base/os/file.h"
#include "base/text/ascii.h"
#include "base/text/encoding.h"
#include "base/text/text.h"

namespace inspan::csv {
namespace {

constexpr Bytes kMaxFileBytes = kGigabyte;
constexpr int kMaxLinesBeforeHeader = 20;
constexpr double kMaxSeconds = 1e11;

// Normalizes a column's title, so that "node num", "Node_Num" and "NODE-NUM" are the same name.
std::string normalized_title(std::string_view name) {
  std::string word = lower_case(trimmed(name));
  std::ranges::replace_if(word, [](char c) { return c == ' ' || c == '-'; }, '_');
  return word;
}

// The row that libcsv's callbacks are filling in.
struct Fields {
  std::vector<std::string>& row;
  bool ended = false;
};

void on_field(void* text, std::size_t size, void* fields) {
  static_cast<Fields*>(fields)->row.emplace_back(trimmed({static_cast<const char*>(text), size}));
}

// Returns whether a row looks like the totals that a spreadsheet adds below a table.
bool is_totals_row(std::string_view first_field) {
  if (first_field.size() > 11) return false;
  const std::string word = normalized_title(first_field);
  return word == "total" || word == "totals" || word == "sum" || word == "grand_total";
}

// Returns whether the mark at this index could be a thousands separator, as in 64.000.
bool may_be_grouped(std::string_view number, std::size_t mark) {
  return mark >= 1 && mark <= 3 && number.size() == mark + 4 && number.front() != '0';
}

// Parses a time such as 2017-10-09 07:01, optionally followed by seconds and their fraction, and then by Z or a zone
// offset.
std::optional<Time> parse_date(std::string typed) {
  if (const std::size_t at = typed.find('T'); at != std::string::npos) typed[at] = ' ';
  std::tm parts{};
  const char* rest = ::strptime(typed.c_str(), "%Y-%m-%d %H:%M", &parts);
  if (rest == nullptr || parts.tm_year < 70) return std::nullopt;
  double seconds = 0;
  if (*rest == ':') {
    const auto [end, code] = std::from_chars(rest + 1, typed.c_str() + typed.size(), seconds, std::chars_format::fixed);
    if (code != std::errc() || std::isnan(seconds) || seconds < 0 || seconds >= 61) return std::nullopt;
    rest = end;
  }
  if (*rest != '\0') rest = ::strptime(rest, " %z", &parts);
  const std::chrono::year_month_day date = std::chrono::year(parts.tm_year + 1900) / (parts.tm_mon + 1) / parts.tm_mday;
  if (rest == nullptr || *rest != '\0' || !date.ok()) return std::nullopt;
  return Time(std::chrono::sys_days(date)) + std::chrono::hours(parts.tm_hour) + std::chrono::minutes(parts.tm_min) +
         Duration(std::llround(seconds * 1000)) - std::chrono::seconds(parts.tm_gmtoff);
}

void on_row(int /*terminator*/, void* fields) {
  static_cast<Fields*>(fields)->ended = true;
}

}  // namespace

Result<bool> Reader::next_row() {
  csv_parser parser{};
  csv_init(&parser, CSV_STRICT);
  const std::unique_ptr<csv_parser, decltype(&csv_free)> owner(&parser, csv_free);
  csv_set_delim(&parser, separator_);
  csv_set_space_func(&parser, [](unsigned char c) { return c == ' ' ? 1 : 0; });
  row_.clear();
  Fields fields{row_};
  for (bool begun = false; offset_ < text_.size() && !fields.ended; ++next_line_) {
    const std::string_view line = std::string_view(text_).substr(offset_, text_.find('\n', offset_) + 1 - offset_);
    if (!begun) line_ = next_line_;
    begun |= !is_blank(line);
    offset_ += line.size();
    if (csv_parse(&parser, line.data(), line.size(), on_field, on_row, &fields) != line.size()) {
      return error(
          fmt::format("column {}: a quote is out of place; put the whole field in quotes, and double those in it",
                      row_.size() + 1));
    }
    if (offset_ == text_.size() && begun && !fields.ended)
      return error(fmt::format("column {}: a quote is never closed", row_.size() + 1));
  }
  return fields.ended;
}

Result<Reader> Reader::open(const std::string& path, const std::vector<std::string>& key_columns) {
  const Result<std::string> bytes = os::read_file(path, kMaxFileBytes);
  if (!bytes) return fail(ErrorKind::invalid, "{}", printable(bytes.error().message));
  return from_bytes(*bytes, path, key_columns);
}

Result<Reader> Reader::from_bytes(std::string_view bytes, const std::string& name,
                                  const std::vector<std::string>& key_columns) {
  Reader reader;
  reader.name_ = printable(name);
  INSPAN_TRY(text, decode_text(bytes, reader.name_));
  if (is_blank(text)) return fail(ErrorKind::invalid, "{}:1: the file is empty", reader.name_);
  reader.text_ = std::move(text);
  for (std::size_t offset = 0; reader.header_line_ <= kMaxLinesBeforeHeader && offset < reader.text_.size();
       ++reader.header_line_) {
    const std::string_view line =
        std::string_view(reader.text_).substr(offset, reader.text_.find('\n', offset) + 1 - offset);
    constexpr std::string_view kSeparators = ",;\t|";
    reader.separator_ =
        *std::ranges::max_element(kSeparators, {}, [&](char each) { return std::ranges::count(line, each); });
    reader.offset_ = offset;
    reader.next_line_ = reader.header_line_;
    offset += line.size();
    if (is_blank(line) || reader.next_row() != true) continue;
    for (std::string& title : reader.row_) title = normalized_title(title);
    if (std::ranges::find_first_of(reader.row_, key_columns) == reader.row_.end()) continue;
    reader.header_ = reader.row_;
    for (std::size_t at = 0; at < reader.header_.size(); ++at) {
      const std::string& title = reader.header_[at];
      if (!title.empty() && std::ranges::count(reader.header_, title) > 1)
        return reader.error({title, at}, "it is given twice; keep one");
    }
    return reader;
  }
  return fail(ErrorKind::invalid, "{}:1: there is no header row with a column {}", reader.name_,
              listed(key_columns, "or"));
}

Column Reader::column(std::initializer_list<std::string_view> names) const {
  for (const std::string_view name : names) {
    const auto found = std::ranges::find(header_, name);
    if (found != header_.end()) return {std::string(name), found - header_.begin()};
  }
  return {std::string(*names.begin())};
}

Result<Column> Reader::required(std::initializer_list<std::string_view> names) const {
  if (Column found = column(names)) return found;
  const std::optional<std::string> near = closest_match(*names.begin(), header_);
  return fail(ErrorKind::invalid, "{}:{}: there is no column {}{}", name_, header_line_,
              listed({names.begin(), names.end()}, "or"),
              near ? fmt::format("; is {} meant to be it?", shown(*near)) : "");
}

Result<> Reader::each_row(const std::function<Result<>()>& visit) {
  const auto is_filled = [](const std::string& field) { return !field.empty(); };
  const std::size_t named = header_.rend() - std::find_if(header_.rbegin(), header_.rend(), is_filled);
  while (true) {
    INSPAN_TRY(more, next_row());
    for (const auto& [mark, ambiguity] : ambiguous_marks_) {
      if (!more && decimal_marks_ != std::set{mark}) return fail(ambiguity);
    }
    if (!more) return all_may_be_days_ && day_count_error_ ? fail(*day_count_error_) : Result<>();
    const std::size_t filled = row_.rend() - std::find_if(row_.rbegin(), row_.rend(), is_filled);
    if (filled == 0) continue;
    if (filled > header_.size() && !allows_extra_fields_)
      return error(fmt::format("column {}: the header has only {}", filled, counted(std::ssize(header_), "column")));
    if (row_.size() < named)
      return error({header_[row_.size()], row_.size()},
                   fmt::format("the row ends after {} of {} columns", row_.size(), named));
    if (is_totals_row(row_.front())) return error({header_.front(), 0}, "this looks like a row of totals; remove it");
    INSPAN_CHECK(visit());
  }
}

std::string_view Reader::text(const Column& column) const {
  return column ? std::string_view(row_[*column.index]) : std::string_view();
}

Result<std::optional<bool>> Reader::boolean(const Column& column) const {
  const std::string said = lower_case(text(column));
  if (said.empty()) return std::nullopt;
  if (said == "true" || said == "yes" || said == "1") return true;
  if (said == "false" || said == "no" || said == "0") return false;
  return error(column, shown(said) + " is neither true nor false");
}

Result<std::optional<double>> Reader::number(const Column& column, double max_value) const {
  std::string_view typed = text(column);
  if (typed.empty()) return std::nullopt;
  // A comma may be a decimal point in a file whose fields are not separated by commas.
  std::string pointed;
  if (const std::size_t mark = separator_ == ',' ? std::string_view::npos : typed.find_first_of(".,");
      mark != std::string_view::npos) {
    if (!may_be_grouped(typed, mark)) {
      decimal_marks_.insert(typed[mark]);
    } else if (!ambiguous_marks_.contains(typed[mark])) {
      ambiguous_marks_[typed[mark]] =
          error(column,
                fmt::format("{} may have a decimal point or group its digits; write it with neither", shown(typed)))
              .value();
    }
    typed = pointed.assign(typed).replace(mark, 1, ".");
  }
  double value = 0;
  const auto [end, code] = std::from_chars(typed.begin(), typed.end(), value);
  if (code != std::errc() || end != typed.end() || std::isnan(value) || value < 0 || value > max_value) {
    return error(column, fmt::format("{} is not a number from 0 to {:.0f}", shown(text(column)), max_value));
  }
  return value;
}

Result<std::optional<std::int64_t>> Reader::integer(const Column& column, std::int64_t max_value) const {
  INSPAN_TRY(value, number(column, static_cast<double>(max_value)));
  if (!value) return std::nullopt;
  if (*value != std::floor(*value)) return error(column, fmt::format("{} is not a whole number", shown(text(column))));
  return static_cast<std::int64_t>(*value);
}

Result<std::int64_t> Reader::required_integer(const Column& column, std::int64_t max_value) const {
  INSPAN_TRY(value, integer(column, max_value));
  if (!value) return error(column, "it is empty, and needs a number");
  return *value;
}

Result<std::optional<Duration>> Reader::seconds(const Column& column) const {
  INSPAN_TRY(value, number(column, kMaxSeconds));
  return value ? std::optional(Duration(std::llround(*value * 1000))) : std::nullopt;
}

Result<std::optional<Time>> Reader::time(const Column& column) {
  const std::string_view typed = text(column);
  if (typed.empty()) return std::nullopt;
  const bool is_date = typed.find_first_of(":/") != std::string_view::npos;
  if (std::exchange(has_dates_, is_date) == !is_date)
    return error(column, "the file has both dates and seconds; give all its times in one way");
  if (is_date) {
    if (const std::optional<Time> date = parse_date(std::string(typed))) return date;
    return error(column, fmt::format("{} is neither seconds nor a time such as 2017-10-09 07:01:55", shown(typed)));
  }
  INSPAN_TRY(since, seconds(column));
  // Spreadsheets store a date as a count of days. The years 2000 to 2100 give the range of counts below.
  const double count = std::chrono::duration<double>(*since).count();
  const std::size_t point = typed.find_first_of(".,");
  if (count < 36526 || count > 73051) all_may_be_days_ = false;
  if (point != std::string_view::npos && typed.size() - point > 4 && !day_count_error_)
    day_count_error_ = error(column, fmt::format("{} looks like a spreadsheet's count of days; format the column as "
                                                 "2017-10-09 07:01:55",
                                                 shown(typed)))
                           .value();
  return Time(*since);
}

tl::unexpected<Error> Reader::error(const Column& column, std::string_view what) const {
  return error(fmt::format("column {}{}: {}", column ? fmt::format("{}, ", *column.index + 1) : "",
                           printable(column.name), what));
}

tl::unexpected<Error> Reader::error(std::string_view what) const {
  return fail(ErrorKind::invalid, "{}:{}: {}", name_, line_, what);
}

}  // namespace inspan::csv
