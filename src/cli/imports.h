// The names from `client` and `term` that nearly every command uses. All others are written with their namespace.
#pragma once

#include "client/client.h"
#include "term/prompt.h"
#include "term/table.h"
#include "term/terminal.h"

namespace inspan::cli {

using client::Client;
using client::kLongPoll;
using client::RequestOptions;

using term::Cell;
using term::Colour;
using term::coloured;
using term::Column;
using term::ConfirmOptions;
using term::Fit;
using term::note;
using term::paragraph;
using term::print;
using term::print_json;
using term::Table;

}  // namespace inspan::cli
