// Codecs for the kinds of value that any file may have.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/types/quantity.h"
#include "config/schema/table.h"

namespace inspan::config {

extern const Codec<Bytes> kSize;         // written as GB
extern const Codec<Millicores> kCores;   // written as cores
extern const Codec<Duration> kDuration;  // written as seconds

extern const Codec<Duration> kDurationAboveZero;
extern const Codec<Microdollars> kDollars;
extern const Codec<bool> kSwitch;
extern const Codec<std::string> kText;

// A duration, or `off` for no limit. `true` gives `standard`.
Result<std::optional<Duration>> read_offable(const Field& field, std::optional<Duration> standard);
Result<std::optional<Duration>> read_offable_above_zero(const Field& field, std::optional<Duration> standard);
bj::value write_offable(const std::optional<Duration>& duration);
bj::object offable_schema();

Result<int> read_integer(const Field& field, int least, int most);
bj::object integer_schema(int least, int most);

template <int Least, int Most>
inline constexpr Codec<int> kInteger = {
    [](const Field& field) { return read_integer(field, Least, Most); },
    [](const int& number) { return bj::value(number); },
    [] { return integer_schema(Least, Most); },
};

bj::value from_thousandths(std::int64_t thousandths);
bj::value write_text(const std::string& text);
bj::value write_texts(const std::vector<std::string>& texts);
bj::object text_schema();
bj::object pattern_schema(std::string_view pattern);

// Which of `choices` the field is.
Result<std::size_t> read_choice(const Field& field, const std::vector<std::string>& choices);
bj::object choice_schema(const std::vector<std::string>& choices);

// A value with a word for each of 0, 1 and so on: an enumeration, or a bool.
template <class V, std::vector<std::string> (*Words)()>
inline constexpr Codec<V> kChoice = {
    [](const Field& field) {
      return read_choice(field, Words()).map([](std::size_t at) { return static_cast<V>(at); });
    },
    [](const V& value) { return write_text(Words()[static_cast<std::size_t>(value)]); },
    [] { return choice_schema(Words()); },
};

// The row that says what a file describes, which its reader has already gone by.
template <class T>
Row<T> type_row(const char* type, bj::object (*schema)()) {
  return {"type", "What the file describes", schema, [](const Field& /*unused*/, T& /*unused*/) { return Result<>(); },
          [type](const T& /*unused*/) { return bj::value(type); }};
}

// An editor's YAML reader takes some text for numbers and switches, which we keep as typed.
bj::object any_scalar_schema();

// `items` describes the entries of the list among `types`.
bj::object list_schema(std::initializer_list<const char*> types, bj::object items);

// A list's entries, or the one value that stands for a list of itself. None is null.
Result<std::vector<Field>> entries_of(const Field& field, std::size_t most);
bj::object one_or_many_schema(const bj::object& each);

// Fails on two entries of `list` with the same identity, which also names them in the message. An empty identity
// is like no other.
Result<> check_distinct(const Field& list, const std::vector<std::string>& identities);

template <class V, const Codec<V>& Each, std::size_t Most>
struct ListOf {
  static Result<std::vector<V>> read(const Field& field) {
    INSPAN_TRY(entries, entries_of(field, Most));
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
