// Helpers that the commands for users, projects, tokens, secrets and nodes share.
#pragma once

#include <functional>

#include "cli/commands.h"
#include "cli/imports.h"
#include "cli/views/formatting.h"
#include "protocol/api/accounts.h"

namespace inspan::cli {

// Makes the command open a client and then call `act`, which prints what it did.
template <class Args>
flags::Command with_client(flags::Command command, const std::shared_ptr<Args>& args,
                           Result<> (*act)(Client&, const Args&)) {
  command.run = [args, act]() -> Result<int> {
    INSPAN_TRY(client, Client::open(args->project));
    return act(*client, *args).map([] { return 0; });
  };
  return command;
}

inline flags::Option json_option(CommonArgs& args) {
  return {"--json", &args.json, "", "Print JSON"};
}

inline flags::Option project_option(CommonArgs& args) {
  return {"--project", &args.project, "NAME", "The project (default: INSPAN_PROJECT, or your usual project)"};
}

// Returns a group of commands whose default action is `list`, which is also its first subcommand.
flags::Command list_group(flags::Command list, std::vector<flags::Command> others);

// Prints the items as JSON, or else as a table with a row for each.
template <class Item, class RowOf>
Result<> print_list(const Result<std::vector<Item>>& items, const CommonArgs& args, std::vector<Column> columns,
                    RowOf row_of) {
  return items.map([&](const std::vector<Item>& all) {
    if (args.json) return print_json(all);
    Table table(std::move(columns));
    for (const Item& item : all) table.add(row_of(item));
    print(table.empty() ? "There are none.\n" : table.render());
  });
}

// Prints the sentence if the call has succeeded.
Result<> print_on_success(const Result<api::None>& call, const std::string& sentence);

// Prints a new token. Only the token itself goes to standard output, so that a script can capture it.
void print_token(const api::NewToken& token, const CommonArgs& args, const std::string& how_to_use);

Result<Role> parse_role(const std::optional<std::string>& typed);
std::string role_text(Role role);
Result<std::optional<bool>> parse_yes_no(std::string_view flag, const std::optional<std::string>& typed);
Result<Time> parse_time_flag(std::string_view flag, const std::string& typed);  // Takes an age, a date or a time.
Result<std::optional<Duration>> parse_duration_flag(std::string_view flag, const std::optional<std::string>& typed);

}  // namespace inspan::cli
