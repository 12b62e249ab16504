// Strongly typed ids, and a vector that is indexed by them. An id costs what its integer costs, but one kind of id
// cannot be passed as another, compared with another, or mixed up with a plain number.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include <fmt/core.h>

namespace inspan {

// `Tag` is any type that sets this kind of id apart, as in `using NodeId = Id<struct NodeTag>`. `Unset` is the number
// just below the first id.
template <class Tag, class Number = int, Number Unset = -1>
class Id {
 public:
  // A default id names nothing, and sorts before every id that names something.
  constexpr Id() = default;
  constexpr explicit Id(Number value) : value_(value) {}

  constexpr Number value() const { return value_; }
  constexpr bool is_set() const { return value_ > Unset; }
  constexpr Id next() const { return Id(value_ + 1); }

  friend constexpr bool operator==(Id, Id) = default;
  friend constexpr auto operator<=>(Id, Id) = default;

 private:
  Number value_ = Unset;
};

// An id that is counted from 1, so that 0 names nothing.
template <class Tag>
using SerialId = Id<Tag, std::int64_t, 0>;

template <class Tag>
std::string to_text(SerialId<Tag> id) {
  return std::to_string(id.value());
}

// The ids from zero up to a limit, for use in a range-based for loop.
template <class Key>
struct IdRange {
  struct Iterator {
    int at = 0;

    Key operator*() const { return Key(at); }
    void operator++() { ++at; }
    friend bool operator==(Iterator, Iterator) = default;
  };

  int limit = 0;

  Iterator begin() const { return {}; }
  Iterator end() const { return {limit}; }
};

// A vector whose positions are ids of the type `Key`. As in std::vector, indexing does not check its bounds.
template <class Key, class Value>
class IdVector {
 public:
  IdVector() = default;
  explicit IdVector(std::size_t size) : values_(size) {}

  Value& operator[](Key id) { return values_[id.value()]; }
  const Value& operator[](Key id) const { return values_[id.value()]; }

  bool contains(Key id) const { return id.is_set() && id < next_id(); }
  IdRange<Key> ids() const { return {next_id().value()}; }
  // Returns the id that the next `push_back` gives its value.
  Key next_id() const { return Key(static_cast<int>(values_.size())); }
  // Returns the id of a value, which must be an element of this vector and not a copy of one.
  Key id_of(const Value& value) const { return Key(static_cast<int>(&value - values_.data())); }

  Value& push_back(Value value) { return values_.emplace_back(std::move(value)); }
  void resize(std::size_t size) { values_.resize(size); }
  void clear() { values_.clear(); }
  std::size_t size() const { return values_.size(); }

  auto begin() const { return values_.begin(); }
  auto end() const { return values_.end(); }

 private:
  std::vector<Value> values_;
};

}  // namespace inspan

// An id is printed as its number.
template <class Tag, class Number, Number Unset>
struct fmt::formatter<inspan::Id<Tag, Number, Unset>> {
  constexpr auto parse(format_parse_context& context) { return context.begin(); }
  auto format(inspan::Id<Tag, Number, Unset> id, format_context& context) const {
    return fmt::format_to(context.out(), "{}", id.value());
  }
};
