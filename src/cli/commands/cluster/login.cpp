// `inspan login` saves a login, and `inspan context` lists logins and switches between them.
#include <algorithm>

#include "base/json/text.h"
#include "base/text/text.h"
#include "cli/commands/cluster/admin.h"

namespace inspan::cli {
namespace {

struct Given : Common {
  std::string server;
  std::optional<std::string> token;
  std::optional<std::string> name;
};

Result<int> log_in(const Given& given) {
  INSPAN_TRY(addresses, net::parse_server_urls(given.server));
  std::string name = given.name.value_or(fmt::format("{}-{}", addresses.front().host, addresses.front().port));
  std::ranges::replace(name, ':', '-');
  INSPAN_TRY(token, given.token ? *given.token : read_hidden("Token"));
  const api::Login login{given.server, token, given.project};
  INSPAN_TRY(client, Client::open_with(login));
  INSPAN_TRY(me, client->call(api::kWhoAmI));
  if (given.project) INSPAN_CHECK(client->call(api::kListRuns, {.limit = 1}));
  INSPAN_CHECK(api::save_login(name, login));
  INSPAN_CHECK(api::choose_context(name));
  const std::string project = given.project.value_or(me.projects.empty() ? "none" : me.projects.front().project);
  print(fmt::format("Logged in to {} as {} (project {}, context {})\n", given.server, me.name, project, name));
  return 0;
}

Result<int> list_contexts(const Given& given) {
  Table table({{""}, {"CONTEXT"}, {"SERVER"}, {"PROJECT"}});
  boost::json::array rows;
  for (const std::string& name : api::contexts()) {
    INSPAN_TRY(login, api::load_login(name));
    const bool current = name == api::current_context();
    table.add({current ? "*" : "", printable(name), printable(login.server), printable(login.project.value_or(""))});
    rows.emplace_back(boost::json::object{{"name", name}, {"server", login.server}, {"current", current}});
  }
  print(given.json ? json::indented(rows) + "\n" : table.empty() ? "There are none.\n" : table.render());
  return 0;
}

Result<int> use_context(const Given& given) {
  return api::choose_context(*given.name).map([&] {
    print("Now using " + *given.name + "\n");
    return 0;
  });
}

Result<int> remove_context(const Given& given) {
  return api::remove_login(*given.name).map([&] {
    print("Forgot " + *given.name + "; its token is good until it is revoked\n");
    return 0;
  });
}

}  // namespace

flags::Command login_command() {
  const auto given = std::make_shared<Given>();
  return {
      .name = "login",
      .summary = "Save a server's address and your token, and use them from now on",
      .examples = "Example:\n  inspan login --server https://head:3000",
      .options = {{"--server", &given->server, "URL", "The server's address", true},
                  {"--token", &given->token, "TOKEN", "Your token (default: asked for, or read from standard input)"},
                  {"--project", &given->project, "NAME", "Your usual project (default: your first)"},
                  {"--name", &given->name, "CONTEXT", "What to call this login (default: its host and port)"}},
      .run = [given] { return log_in(*given); }};
}

flags::Command context_command() {
  const auto given = std::make_shared<Given>();
  const flags::Option name{"CONTEXT", &given->name, "", "As the list shows it; `local` is this machine's server", true};
  return listing({.name = "context",
                  .summary = "List your logins, and switch between them",
                  .examples = "INSPAN_CONTEXT chooses one for a single command.",
                  .options = {json_option(*given)},
                  .run = [given] { return list_contexts(*given); }},
                 {{.name = "use",
                   .summary = "Use another login",
                   .options = {name},
                   .run = [given] { return use_context(*given); }},
                  {.name = "remove", .summary = "Forget a login", .options = {name}, .run = [given] {
                     return remove_context(*given);
                   }}});
}

}  // namespace inspan::cli
