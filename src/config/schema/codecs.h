// Codecs for the kinds of value that any configuration file may have: sizes, durations, numbers, choices and lists.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/types/quantity.h"
#include "config/schema/table.h"

namespace inspan::config {

extern const Codec<Bytes> kSize;         // The long form has a size in GB.
extern const Codec<Millicores> kCores;   // The long form has a number of cores.
extern const Codec<Duration> kDuration;  // The long form has a duration in seconds.

extern const Codec<Duration> kDurationAboveZero;
extern const Codec<Microdollars> kDollars;
extern const Codec<bool> kBoolean;
extern const Codec<std::string> kText;

// Reads a duration, or `off` for no limit, which gives nothing. A value of `true` gives `default_value`.
Result<std::optional<Duration>> read_duration_or_off(const Field& field, std::optional<Duration> default_value);
Result<std::optional<Duration>> read_positive_duration_or_off(const Field& field,
                                                              std::optional<Duration> default_value);
bj::value write_duration_or_off(const std::optional<Duration>& duration);
bj::object duration_or_off_schema();

Result<int> read_integer(const Field& field, int min, int max);
bj::object integer_schema(int min, int max);

template <int Min, int Max>
inline constexpr Codec<int> kInteger = {
    [](const Field& field) { return read_integer(field, Min, Max); },
    [](const int& number) { return bj::value(number); },
    [] { return integer_schema(Min, Max); },
};

// Returns `thousandths` / 1000 as a JSON number, which is an integer if the division is exact.
bj::value from_thousandths(std::int64_t thousandths);
bj::value write_text(const std::string& text);
bj::value write_texts(const std::vector<std::string>& texts);
bj::object text_schema();
bj::object pattern_schema(std::string_view pattern);

// Returns the index in `choices` of the field's text.
Result<std::size_t> read_choice(const Field& field, const std::vector<std::string>& choices);
bj::object choice_schema(const std::vector<std::string>& choices);

// The codec for an enumeration or a bool. `Words` returns the words that stand for the values 0, 1 and so on.
template <class V, std::vector<std::string> (*Words)()>
inline constexpr Codec<V> kChoice = {
    [](const Field& field) {
      return read_choice(field, Words()).map([](std::size_t at) { return static_cast<V>(at); });
    },
    [](const V& value) { return write_text(Words()[static_cast<std::size_t>(value)]); },
    [] { return choice_schema(Words()); },
};

// Returns the row for a file's `type` key. The row reads nothing, because the type has already selected the table.
template <class T>
Row<T> type_row(const char* type, bj::object (*schema)()) {
  return {"type", "What the file describes", schema, [](const Field& /*unused*/, T& /*unused*/) { return Result<>(); },
          [type](const T& /*unused*/) { return bj::value(type); }};
}

// Returns the schema of free text. An editor's YAML parser takes some text for a number or a boolean, so the schema
// allows those too. inspan keeps such a value as it was typed.
bj::object any_scalar_schema();

// Returns the schema of a value that has one of `types`, with `items` as the schema of the entries if it is a list.
bj::object list_schema(std::initializer_list<const char*> types, bj::object items);

// Returns a list's entries. A single value counts as a list of one. A null entry is an error, and so are more than
// `max` entries.
Result<std::vector<Field>> entries_of(const Field& field, std::size_t max);
bj::object one_or_many_schema(const bj::object& each);

// Fails if two entries of `list` have the same identity, which also names them in the message. An empty identity never
// counts as a duplicate.
Result<> check_distinct(const Field& list, const std::vector<std::string>& identities);

// The codec for a list of up to `Max` values that `Each` reads and writes. A single value counts as a list of one.
template <class V, const Codec<V>& Each, std::size_t Max>
struct ListOf {
  static Result<std::vector<V>> read(const Field& field) {
    INSPAN_TRY(entries, entries_of(field, Max));
    std::vector<V> values;
    values.reserve(entries.size());
    for (const Field& entry : entries) {
      INSPAN_TRY(value, Each.read(entry));
      values.push_back(std::move(value));
    }
    return values;
  }

  static bj::value write(const std::vector<V>& values) {
    bj::array array;
    for (const V& value : values) array.push_back(Each.write(value));
    return array;
  }

  static bj::object schema() { return one_or_many_schema(Each.schema()); }

  static constexpr Codec<std::vector<V>> kCodec = {read, write, schema};
};

template <class V, class Identity>
Result<> check_distinct(const Field& list, const std::vector<V>& values, Identity identity) {
  std::vector<std::string> identities;
  identities.reserve(values.size());
  for (const V& value : values) identities.push_back(identity(value));
  return check_distinct(list, identities);
}

}  // namespace inspan::config
