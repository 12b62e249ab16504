// Helpers that the commands for users, projects, tokens, secrets and nodes share.
#pragma once

#include <functional>

#include "cli/commands.h"
#include "cli/views/formatting.h"
#include "client/client.h"
#include "protocol/api/people.h"

namespace inspan::cli {

// Makes the command open a client and then call `act`, which prints what it did.
template <class Given>
flags::Command connected(flags::Command command, const std::shared_ptr<Given>& given,
                         Result<> (*act)(Client&, const Given&)) {
  command.run = [given, act]() -> Result<int> {
    INSPAN_TRY(client, Client::open(given->project));
    return act(*client, *given).map([] { return 0; });
  };
  return command;
}

inline flags::Option json_option(Common& given) {
  return {"--json", &given.json, "", "Print JSON"};
}

inline flags::Option project_option(Common& given) {
  return {"--project", &given.project, "NAME", "The project (default: INSPAN_PROJECT, or your first)"};
}

// Returns a group of commands whose default action is `list`, which is also its first subcommand.
flags::Command listing(flags::Command list, std::vector<flags::Command> others);

// Prints the items as JSON, or else as a table with a row for each.
template <class Item, class RowOf>
Result<> print_list(const Result<std::vector<Item>>& items, const Common& given, std::vector<Column> columns,
                    RowOf row_of) {
  return items.map([&](const std::vector<Item>& all) {
    if (given.json) return print_json(all);
    Table table(std::move(columns));
    for (const Item& item : all) table.add(row_of(item));
    print(table.empty() ? "There are none.\n" : table.render());
  });
}

// Prints the sentence if the call has succeeded.
Result<> done(const Result<api::None>& call, const std::string& sentence);

// Prints a new token. Only the token itself goes to standard output, so that a script can capture it.
void print_token(const api::NewToken& token, const Common& given, const std::string& how_to_use);

Result<Role> role_named(const std::optional<std::string>& typed);
std::string role_text(Role role);
Result<std::optional<bool>> yes_or_no(std::string_view flag, const std::optional<std::string>& typed);
Result<Time> moment_of(std::string_view flag, const std::string& typed);  // Takes an age, a date or a time.
Result<std::optional<Duration>> duration_flag(std::string_view flag, const std::optional<std::string>& typed);

}  // namespace inspan::cli
