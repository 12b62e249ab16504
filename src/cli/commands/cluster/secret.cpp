// `inspan secret` lists, sets and deletes a project's secrets.
#include "base/text/masking.h"
#include "cli/commands/cluster/admin.h"

namespace inspan::cli {
namespace {

struct Given : Common {
  std::string name;
  std::optional<std::string> value;
};

Result<> list(Client& client, const Given& given) {
  return print_list(
      client.call(api::kListSecrets), given, {{"SECRET"}, {"SET"}},
      [](const api::SecretView& secret) -> std::vector<Cell> { return {secret.name, ago(secret.updated_at)}; });
}

Result<> set(Client& client, const Given& given) {
  INSPAN_TRY(value, given.value ? *given.value : read_hidden("Value"));
  if (value.empty() && !given.value)
    return fail(ErrorKind::invalid, "no value was given, so {} was left as it is", given.name);
  if (!value.empty() && value.size() < kShortestSecret)
    note(fmt::format("a value of fewer than {} characters is not masked in logs", kShortestSecret));
  return done(client.call(api::kSetSecret, {given.name}, {value}), "Set " + given.name);
}

Result<> remove(Client& client, const Given& given) {
  return done(client.call(api::kDeleteSecret, {given.name}), "Deleted " + given.name);
}

}  // namespace

flags::Command secret_command() {
  const auto given = std::make_shared<Given>();
  const flags::Option name{"NAME", &given->name, "", "The secret", true};
  return listing(
      connected(
          {.name = "secret",
           .summary = "List, set and delete a project's secrets",
           .examples = "A task uses one as ${{ secrets.NAME }} in env or registry_auth. No command shows a value.",
           .options = {project_option(*given), json_option(*given)}},
          given, list),
      {connected({.name = "set",
                  .summary = "Set a secret",
                  .examples = "Examples:\n  inspan secret set HF_TOKEN\n  inspan secret set KEY < key.pem",
                  .options = {name,
                              {"VALUE", &given->value, "",
                               "Best left out, so that it is asked for or read from standard input"},
                              project_option(*given)}},
                 given, set),
       connected({.name = "delete", .summary = "Delete a secret", .options = {name, project_option(*given)}}, given,
                 remove)});
}

}  // namespace inspan::cli
