// Reflection, through Boost.Describe. A type's fields or an enum's values are listed once, for JSON and for the API
// description. The listed names are stored and sent, so renaming one changes a format.
#pragma once

#include <string_view>

#include <boost/describe/class.hpp>
#include <boost/describe/enum.hpp>
#include <boost/describe/enum_to_string.hpp>

#define INSPAN_FIELDS(Type, ...) BOOST_DESCRIBE_STRUCT(Type, (), (__VA_ARGS__))
#define INSPAN_VALUES(Enum, ...) BOOST_DESCRIBE_ENUM(Enum, __VA_ARGS__)

namespace inspan {

template <class Enum>
std::string_view name_of(Enum value) {
  return boost::describe::enum_to_string(value, "");
}

}  // namespace inspan
