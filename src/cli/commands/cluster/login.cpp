// `inspan login` saves a login, and `inspan context` lists logins and switches between them.
#include <algorithm>

#include "base/json/text.h"
#include "base/text/text.h"
#include "cli/commands/cluster/admin.h"

namespace inspan::cli {
namespace {

struct LoginArgs : CommonArgs {
  std::string server;
  std::optional<std::string> token;
  std::optional<std::string> name;
};

Result<int> log_in(const LoginArgs& args) {
  INSPAN_TRY(addresses, net::parse_server_urls(args.server));
  std::string name = args.name.value_or(fmt::format("{}-{}", addresses.front().host, addresses.front().port));
  std::ranges::replace(name, ':', '-');
  INSPAN_TRY(token, args.token ? *args.token : term::read_hidden("Token"));
  const api::Login login{args.server, token, args.project};
  INSPAN_TRY(client, Client::open_with(login));
  INSPAN_TRY(me, client->call(api::kWhoAmI));
  if (args.project) INSPAN_CHECK(client->call(api::kListRuns, {.limit = 1}));
  INSPAN_CHECK(api::save_login(name, login));
  INSPAN_CHECK(api::choose_context(name));
  const std::string project = args.project.value_or(me.projects.empty() ? "none" : me.projects.front().project);
  print(fmt::format("Logged in to {} as {} (project {}, context {})\n", args.server, me.name, project, name));
  return 0;
}

Result<int> list_contexts(const LoginArgs& args) {
  Table table({{""}, {"CONTEXT"}, {"SERVER"}, {"PROJECT"}});
  boost::json::array rows;
  for (const std::string& name : api::contexts()) {
    INSPAN_TRY(login, api::load_login(name));
    const bool current = name == api::current_context();
    table.add({current ? "*" : "", printable(name), printable(login.server), printable(login.project.value_or(""))});
    rows.emplace_back(boost::json::object{{"name", name}, {"server", login.server}, {"current", current}});
  }
  print(args.json ? json::indented(rows) + "\n" : table.empty() ? "There are none.\n" : table.render());
  return 0;
}

Result<int> use_context(const LoginArgs& args) {
  return api::choose_context(*args.name).map([&] {
    print("Now using " + *args.name + "\n");
    return 0;
  });
}

Result<int> remove_context(const LoginArgs& args) {
  return api::remove_login(*args.name).map([&] {
    print("Forgot " + *args.name + "; its token stays valid until it is revoked\n");
    return 0;
  });
}

}  // namespace

flags::Command login_command() {
  const auto args = std::make_shared<LoginArgs>();
  return {
      .name = "login",
      .summary = "Log in to a server, and use it from now on",
      .examples = "Example:\n  inspan login --server https://head:3000",
      .options = {{"--server", &args->server, "URL", "The server's address", true},
                  {"--token", &args->token, "TOKEN", "Your token (default: asked for, or read from standard input)"},
                  {"--project", &args->project, "NAME",
                   "The project to use when a command names none (default: your first project)"},
                  {"--name", &args->name, "CONTEXT", "What to call this login (default: the server's host and port)"}},
      .run = [args] { return log_in(*args); }};
}

flags::Command context_command() {
  const auto args = std::make_shared<LoginArgs>();
  const flags::Option name{"CONTEXT", &args->name, "", "A name from `inspan context`; `local` is this machine's server",
                           true};
  return list_group(
      {.name = "context",
       .summary = "List your logins, and switch between them",
       .examples = "A context is a saved login. Set INSPAN_CONTEXT to choose a context for a single command.",
       .options = {json_option(*args)},
       .run = [args] { return list_contexts(*args); }},
      {{.name = "use", .summary = "Use another login", .options = {name}, .run = [args] { return use_context(*args); }},
       {.name = "remove", .summary = "Forget a login", .options = {name}, .run = [args] {
          return remove_context(*args);
        }}});
}

}  // namespace inspan::cli
