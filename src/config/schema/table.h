// The schema framework. A `Table` declares each key of a mapping once, as a `Row`, and from that come the mapping's
// parser, its long form (JSON with every field spelt out) and its JSON Schema. The rows of a task also declare the
// command-line flags that set them.
#pragma once

#include <algorithm>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include <boost/json/value.hpp>

#include "base/types/result.h"
#include "config/schema/document.h"
#include "config/schema/flag.h"

namespace inspan::config {

namespace bj = boost::json;

// How one kind of value is read, written and described in JSON Schema. `read` is never given a null, and must read the
// output of `write` back as the same value.
template <class V>
struct Codec {
  Result<V> (*read)(const Field& field);
  bj::value (*write)(const V& value);
  bj::object (*schema)();
};

// Returns the schema {"type": [TYPES...]}.
bj::object schema_of(std::initializer_list<const char*> types);

// Keys that are valid elsewhere, such as in dstack or in another kind of file, but are errors in this table. In the
// message, the reason follows the key.
struct RejectedKeys {
  std::vector<std::string> keys;
  std::string_view reason;
};

// A command-line flag of a row, and how it changes a T.
template <class T>
struct RowFlag {
  // `value` is the flag's own value, which is a list if the flag repeats. `all` has every flag of the command line.
  using Apply = std::function<Result<>(const Field& value, const FlagValues& all, T& whole)>;

  Flag flag;
  Apply apply;
  bool replaces_value = false;  // The flag replaces the key's whole value, so it excludes the row's other such flags.
};

// A key of a mapping that is read into a T.
template <class T>
struct Row {
  std::string_view key;
  std::string_view description;
  bj::object (*schema)();
  std::function<Result<>(const Field&, T&)> read;
  std::function<bj::value(const T&)> write;  // This is empty for a key that the long form leaves out.
  std::vector<RowFlag<T>> flags;

  // Adds a flag that replaces the key's value. The row reads the flag's value just as it reads a value in a file.
  Row with_flag(const Flag& flag) && {
    const auto apply = [own = read](const Field& value, const FlagValues& /*all*/, T& whole) {
      return own(value, whole);
    };
    flags.push_back({flag, apply, true});
    return std::move(*this);
  }

  // Adds a flag that does something else, such as adding to the key's value or changing a part of it.
  Row with_flag(const Flag& flag, typename RowFlag<T>::Apply apply) && {
    flags.push_back({flag, std::move(apply)});
    return std::move(*this);
  }
};

template <class V>
bj::value write_value(const Codec<V>& codec, const V& value) {
  return codec.write(value);
}

template <class V>
bj::value write_value(const Codec<V>& codec, const std::optional<V>& value) {
  return value ? codec.write(*value) : bj::value();
}

// Returns the row for a data member whose type is V or an optional V.
template <class T, class Member, class V>
Row<T> row(std::string_view key, Member T::* member, const Codec<V>& codec, std::string_view description) {
  const auto read = [member, codec](const Field& field, T& whole) -> Result<> {
    INSPAN_TRY(value, codec.read(field));
    whole.*member = std::move(value);
    return {};
  };
  const auto write = [member, codec](const T& whole) { return write_value(codec, whole.*member); };
  return {key, description, codec.schema, read, write};
}

// Returns the row for a key whose value is validated and then ignored.
template <class T, class V>
Row<T> ignored_row(std::string_view key, const Codec<V>& codec, std::string_view description) {
  const auto read = [codec](const Field& field, T& /*whole*/) -> Result<> {
    INSPAN_CHECK(codec.read(field));
    return {};
  };
  return {key, description, codec.schema, read, nullptr};
}

// Turns the rows of a member's table into rows of the enclosing type, whose mapping has those keys beside its own. The
// result refers to `rows`, which must outlive it.
template <class T, class Part>
std::vector<Row<T>> rows_of_part(const std::vector<Row<Part>>& rows, Part T::* part) {
  std::vector<Row<T>> lifted;
  lifted.reserve(rows.size());
  for (const Row<Part>& each : rows) {
    lifted.push_back({each.key, each.description, each.schema,
                      [&each, part](const Field& field, T& whole) { return each.read(field, whole.*part); },
                      [&each, part](const T& whole) { return each.write(whole.*part); }});
    for (const RowFlag<Part>& inner : each.flags) {
      const auto apply = [&inner, part](const Field& value, const FlagValues& all, T& whole) {
        return inner.apply(value, all, whole.*part);
      };
      lifted.back().flags.push_back({inner.flag, apply, inner.replaces_value});
    }
  }
  return lifted;
}

// Returns the error for a child of `mapping` whose key is not in `keys`, with the likeliest fix.
tl::unexpected<Error> unknown_key(const Field& mapping, const Field& child, const std::vector<std::string>& keys,
                                  const std::vector<RejectedKeys>& rejected);

tl::unexpected<Error> missing_key(const Field& mapping, std::string_view key, std::string_view description);

void add_property(bj::object& schema, std::string_view key, std::string_view description, bj::object property);

// The keys of a mapping that is read into a T. A key that is left out or null keeps its default, and a key with no row
// is an error.
template <class T>
struct Table {
  std::vector<Row<T>> rows;
  std::vector<RejectedKeys> rejected;
  std::vector<std::string_view> required;

  Result<> read_into(const Field& mapping, T& whole) const {
    if (!mapping.is_mapping()) return mapping.type_error(fmt::format("a mapping with keys such as '{}:'", rows[0].key));
    for (const Field& child : mapping.children()) {
      const Row<T>* const found = find(child.key());
      if (found == nullptr) return unknown_key(mapping, child, keys(), rejected);
      if (!child.is_null()) INSPAN_CHECK(found->read(child, whole));
    }
    for (const std::string_view key : required) {
      if (!mapping.given(key)) return missing_key(mapping, key, find(key)->description);
    }
    return {};
  }

  Result<T> read(const Field& mapping, T whole = {}) const {
    INSPAN_CHECK(read_into(mapping, whole));
    return whole;
  }

  bj::value write(const T& whole) const {
    bj::object object;
    for (const Row<T>& each : rows) {
      if (each.write) object[each.key] = each.write(whole);
    }
    return object;
  }

  // Returns the mapping's JSON Schema. `types` are the JSON types of the whole value, which may have a short form
  // beside the mapping.
  bj::object schema(std::initializer_list<const char*> types = {"object"}) const {
    bj::object whole = schema_of(types);
    for (const Row<T>& each : rows) add_property(whole, each.key, each.description, each.schema());
    if (!required.empty()) whole["required"] = bj::array(required.begin(), required.end());
    return whole;
  }

  const Row<T>* find(std::string_view key) const {
    const auto found = std::find_if(rows.begin(), rows.end(), [key](const Row<T>& each) { return each.key == key; });
    return found == rows.end() ? nullptr : &*found;
  }

  std::vector<std::string> keys() const {
    std::vector<std::string> names;
    names.reserve(rows.size());
    for (const Row<T>& each : rows) names.emplace_back(each.key);
    return names;
  }
};

// The codec for a value that is always a mapping, with the table that `Keys` returns.
template <class T, const Table<T>& (*Keys)()>
inline constexpr Codec<T> kMapping = {
    [](const Field& field) { return Keys().read(field); },
    [](const T& value) { return Keys().write(value); },
    [] { return Keys().schema(); },
};

// Returns the row for a nested mapping that has no type of its own, and only groups some of the keys of a T.
template <class T, const Table<T>& (*Inner)()>
Row<T> section(std::string_view key, std::string_view description) {
  return {key, description, [] { return Inner().schema(); },
          [](const Field& field, T& whole) { return Inner().read_into(field, whole); },
          [](const T& whole) { return Inner().write(whole); }};
}

}  // namespace inspan::config
