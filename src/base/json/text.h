// Parses and prints untyped JSON values, with a limit on nesting.
#pragma once

#include <string>
#include <string_view>

#include <boost/json/value.hpp>

#include "base/types/result.h"

namespace inspan::json {

inline constexpr int kMaxDepth = 32;

// Parses JSON text. Strings may hold any bytes, since a command's arguments and environment need not be UTF-8.
Result<boost::json::value> parse(std::string_view text, boost::json::storage_ptr memory = {});

// Returns the string that a JSON Pointer leads to, or an empty string if there is none.
std::string text_at(const boost::json::value& value, std::string_view pointer);

void append_string(std::string& text, std::string_view bytes);
void append_number(std::string& text, double number);  // Appends null for a number that is not finite.

std::string compact(const boost::json::value& value);
std::string indented(const boost::json::value& value);

}  // namespace inspan::json
