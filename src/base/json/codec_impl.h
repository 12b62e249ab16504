// The implementation of json::Codec: how each kind of C++ type is written, read and described in JSON Schema.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <span>
#include <typeinfo>
#include <utility>
#include <vector>

#include <boost/describe/enum_from_string.hpp>
#include <boost/describe/members.hpp>
#include <boost/json/monotonic_resource.hpp>
#include <boost/json/value.hpp>
#include <boost/mp11/algorithm.hpp>

#include "base/json/codec.h"
#include "base/json/text.h"
#include "base/json/time.h"
#include "base/types/describe.h"
#include "base/types/id.h"
#include "base/types/quantity.h"

// Instantiates the codec for a type. Exactly one source file does so for each type.
#define INSPAN_JSON(...) INSPAN_JSON_CODEC(false, __VA_ARGS__)

// Instantiates a codec that writes brief JSON, for data that only our own programs read. A field that is null, false or
// empty is left out if that is its default, and so is a struct that has only such fields.
#define INSPAN_BRIEF_JSON(...) INSPAN_JSON_CODEC(true, __VA_ARGS__)

#define INSPAN_JSON_CODEC(is_brief, ...)                                       \
  template <>                                                                  \
  struct inspan::json::IsBrief<__VA_ARGS__> : std::bool_constant<is_brief> {}; \
  template struct inspan::json::Codec<__VA_ARGS__>

namespace inspan::json {

namespace bj = boost::json;

// Only the macros above define this. A source that includes this header therefore cannot encode a type whose codec is
// in another source. Otherwise it would silently instantiate a second encoder, which might write another form.
template <class T>
struct IsBrief;

// The output of one encoding, and its options.
struct WriteContext {
  bool brief = false;
  std::string text;

  // Every item is followed by a comma (`next`), and `close` replaces the last comma with the bracket.
  void open(char bracket) { text += bracket; }
  void field(std::string_view name);
  void key(std::string_view name);
  void next() { text += ','; }
  void close(char bracket);
};

// The options of one decoding, and why it failed. The path to the bad value is built while the calls unwind, so a
// decoding that succeeds pays nothing for it.
struct ReadContext {
  UnknownKeys unknown;
  std::string path;
  std::string problem;

  // Record the problem, and prepend a key to its path. Both return false, for the caller to return.
  bool expected(std::string_view what);
  bool within(std::string_view key);
  Error error() const;
};

bj::value schema_of_type(std::string_view type);

// Returns a schema whose `x-name` is the name of a struct or an enum, without its namespaces. An instance of a template
// gets none. The OpenAPI description lists its schemas under these names.
bj::value named_schema(std::string_view type, const std::type_info& source);

// The JSON form of one C++ type: `write`, `read` and `schema`. The primary template, further down, handles described
// structs.
template <class T>
struct Mapping;

template <>
struct Mapping<bool> {
  static void write(bool item, WriteContext& out) { out.text += item ? "true" : "false"; }
  static bool read(const bj::value& value, bool& item, ReadContext& context);
  static bj::value schema() { return schema_of_type("boolean"); }
};

template <>
struct Mapping<std::int64_t> {
  static void write(std::int64_t item, WriteContext& out);
  static bool read(const bj::value& value, std::int64_t& item, ReadContext& context);
  static bj::value schema() { return schema_of_type("integer"); }
};

template <>
struct Mapping<int> : Mapping<std::int64_t> {
  static bool read(const bj::value& value, int& item, ReadContext& context);
};

template <>
struct Mapping<double> {
  static void write(double item, WriteContext& out) { append_number(out.text, item); }
  static bool read(const bj::value& value, double& item, ReadContext& context);
  static bj::value schema() { return schema_of_type("number"); }
};

template <>
struct Mapping<std::string> {
  static void write(std::string_view item, WriteContext& out) { append_string(out.text, item); }
  static bool read(const bj::value& value, std::string& item, ReadContext& context);
  static bj::value schema() { return schema_of_type("string"); }
};

template <>
struct Mapping<Time> {
  static void write(Time item, WriteContext& out) { append_string(out.text, format_time(item)); }
  static bool read(const bj::value& value, Time& item, ReadContext& context);
  static bj::value schema();
};

// A duration is written as a number of milliseconds.
template <>
struct Mapping<Duration> : Mapping<std::int64_t> {
  static void write(Duration item, WriteContext& out) { Mapping<std::int64_t>::write(item.count(), out); }
  static bool read(const bj::value& value, Duration& item, ReadContext& context);
};

template <class Unit>
struct Mapping<Quantity<Unit>> : Mapping<std::int64_t> {
  static void write(Quantity<Unit> item, WriteContext& out) { Mapping<std::int64_t>::write(item.value, out); }
  static bool read(const bj::value& value, Quantity<Unit>& item, ReadContext& context) {
    return Mapping<std::int64_t>::read(value, item.value, context);
  }
};

template <class Tag>
struct Mapping<SerialId<Tag>> : Mapping<std::int64_t> {
  static void write(SerialId<Tag> item, WriteContext& out) { Mapping<std::int64_t>::write(item.value(), out); }
  static bool read(const bj::value& value, SerialId<Tag>& item, ReadContext& context) {
    std::int64_t number = 0;
    if (!Mapping<std::int64_t>::read(value, number, context)) return false;
    item = SerialId<Tag>(number);
    return true;
  }
};

template <class T>
  requires std::is_enum_v<T>
struct Mapping<T> {
  static void write(T item, WriteContext& out) { append_string(out.text, name_of(item)); }
  static bool read(const bj::value& value, T& item, ReadContext& context) {
    if (value.is_string() && boost::describe::enum_from_string(value.get_string().c_str(), item)) return true;
    return context.expected("one of " + compact(schema().at("enum")));
  }
  static bj::value schema() {
    bj::value described = named_schema("string", typeid(T));
    bj::array& names = described.get_object()["enum"].emplace_array();
    boost::mp11::mp_for_each<boost::describe::describe_enumerators<T>>(
        [&](auto each) { names.emplace_back(each.name); });
    return described;
  }
};

template <class T>
struct Mapping<std::optional<T>> {
  static void write(const std::optional<T>& item, WriteContext& out) {
    item ? Mapping<T>::write(*item, out) : void(out.text += "null");
  }
  static bool read(const bj::value& value, std::optional<T>& item, ReadContext& context) {
    item.reset();
    return value.is_null() || Mapping<T>::read(value, item.emplace(T{}), context);
  }
  static bj::value schema() {
    bj::object described;
    bj::array& choices = described["anyOf"].emplace_array();
    choices.push_back(Mapping<T>::schema());
    choices.push_back(schema_of_type("null"));
    return described;
  }
};

template <class T>
struct Mapping<std::vector<T>> {
  static void write(const std::vector<T>& items, WriteContext& out) {
    out.open('[');
    for (const T& item : items) {
      Mapping<T>::write(item, out);
      out.next();
    }
    out.close(']');
  }
  static bool read(const bj::value& value, std::vector<T>& items, ReadContext& context) {
    if (!value.is_array()) return context.expected("a list");
    items.clear();
    for (const bj::value& element : value.get_array()) {
      if (!Mapping<T>::read(element, items.emplace_back(), context))
        return context.within(std::to_string(items.size() - 1));
    }
    return true;
  }
  static bj::value schema() {
    bj::value described = schema_of_type("array");
    described.get_object()["items"] = Mapping<T>::schema();
    return described;
  }
};

template <class T>
struct Mapping<std::map<std::string, T>> {
  static void write(const std::map<std::string, T>& items, WriteContext& out) {
    out.open('{');
    for (const auto& [key, item] : items) {
      out.key(key);
      Mapping<T>::write(item, out);
      out.next();
    }
    out.close('}');
  }
  static bool read(const bj::value& value, std::map<std::string, T>& items, ReadContext& context) {
    if (!value.is_object()) return context.expected("an object");
    for (const auto& member : value.get_object()) {
      if (!Mapping<T>::read(member.value(), items[member.key()], context)) return context.within(member.key());
    }
    return true;
  }
  static bj::value schema() {
    bj::value described = schema_of_type("object");
    described.get_object()["additionalProperties"] = Mapping<T>::schema();
    return described;
  }
};

// The fields of a struct, as a list of types. Each type has the `name` of a field and a `pointer` to that member.
template <class T>
struct Fields {
  using List = boost::describe::describe_members<T, boost::describe::mod_public>;
};

// NOLINTBEGIN(readability-identifier-naming): as in Boost.Describe
template <class T>
struct Fields<Range<T>> {
  struct Min {
    static constexpr const char* name = "min";
    static constexpr auto pointer = &Range<T>::min;
  };
  struct Max {
    static constexpr const char* name = "max";
    static constexpr auto pointer = &Range<T>::max;
  };
  using List = boost::mp11::mp_list<Min, Max>;
};
// NOLINTEND(readability-identifier-naming)

// A type-erased reader of one field, so that the loop in `read_fields` is compiled only once.
struct FieldReader {
  std::string_view name;
  bool (*read)(const bj::value& value, void* owner, ReadContext& context);
};

bool read_fields(const bj::value& value, std::span<const FieldReader> fields, void* owner, ReadContext& context);

// Returns whether a value is null, false or empty, or is a struct with only such fields.
template <class T>
bool is_blank(const T& item) {
  if constexpr (std::is_same_v<T, bool> || requires { item.has_value(); }) {
    return !item;
  } else if constexpr (std::ranges::range<T>) {
    return item.empty();
  } else if constexpr (boost::describe::has_describe_members<T>::value) {
    bool blank = true;
    boost::mp11::mp_for_each<typename Fields<T>::List>(
        [&]<class Field>(Field /*unused*/) { blank = blank && is_blank(item.*Field::pointer); });
    return blank;
  } else {
    return false;
  }
}

template <class T>
struct Mapping {
  using List = typename Fields<T>::List;

  template <class Field>
  using Of = Mapping<std::remove_cvref_t<decltype(std::declval<T>().*Field::pointer)>>;

  static void write(const T& item, WriteContext& out) {
    static const T kDefaults{};
    write(item, kDefaults, out);
  }

  // Writes a struct, given the values that a reader will start from. For a nested struct those `defaults` come from the
  // outer type's initializer, and may differ from the struct's own.
  static void write([[maybe_unused]] const T& item, [[maybe_unused]] const T& defaults, WriteContext& out) {
    out.open('{');
    boost::mp11::mp_for_each<List>([&]<class Field>(Field /*unused*/) {
      const auto& own = item.*Field::pointer;
      const auto& usual = defaults.*Field::pointer;
      if (out.brief && is_blank(own) && is_blank(usual)) return;
      out.field(Field::name);
      if constexpr (requires { Of<Field>::write(own, usual, out); }) {
        Of<Field>::write(own, usual, out);
      } else {
        Of<Field>::write(own, out);
      }
      out.next();
    });
    out.close('}');
  }

  template <class Field>
  static bool read_field(const bj::value& value, void* owner, ReadContext& context) {
    return Of<Field>::read(value, static_cast<T*>(owner)->*Field::pointer, context);
  }

  static bool read(const bj::value& value, T& item, ReadContext& context) {
    static constexpr auto kReaders = []<template <class...> class Any, class... Field>(Any<Field...> /*unused*/) {
      return std::array<FieldReader, sizeof...(Field)>{{{Field::name, read_field<Field>}...}};
    }(List());
    return read_fields(value, kReaders, &item, context);
  }

  static bj::value schema() {
    bj::value described = named_schema("object", typeid(T));
    [[maybe_unused]] bj::object& properties = described.get_object()["properties"].emplace_object();
    boost::mp11::mp_for_each<List>(
        [&]<class Field>(Field /*unused*/) { properties[Field::name] = Of<Field>::schema(); });
    return described;
  }
};

template <class T>
bj::value Codec<T>::to_value(const T& item) {
  return parse(encode(item)).value();
}

template <class T>
Result<T> Codec<T>::from_value(const bj::value& value, UnknownKeys unknown) {
  Result<T> item = T{};
  ReadContext context{unknown};
  if (!Mapping<T>::read(value, *item, context)) item = fail(context.error());
  return item;
}

template <class T>
std::string Codec<T>::encode(const T& item) {
  WriteContext out{IsBrief<T>::value};
  out.text.reserve(256);
  Mapping<T>::write(item, out);
  return std::move(out.text);
}

template <class T>
Result<T> Codec<T>::decode(std::string_view text, UnknownKeys unknown) {
  std::array<unsigned char, 8192> room;  // NOLINT(cppcoreguidelines-pro-type-member-init): it is only lent out
  bj::monotonic_resource memory(room.data(), room.size());
  INSPAN_TRY(value, parse(text, &memory));
  return from_value(value, unknown);
}

template <class T>
bj::value Codec<T>::schema() {
  return Mapping<T>::schema();
}

}  // namespace inspan::json
