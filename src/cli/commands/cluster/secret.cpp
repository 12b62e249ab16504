// `inspan secret` lists, sets and deletes a project's secrets.
#include "base/text/masking.h"
#include "cli/commands/cluster/admin.h"

namespace inspan::cli {
namespace {

struct SecretArgs : CommonArgs {
  std::string name;
  std::optional<std::string> value;
};

Result<> list_secrets(Client& client, const SecretArgs& args) {
  return print_list(
      client.call(api::kListSecrets), args, {{"SECRET"}, {"SET"}},
      [](const api::SecretView& secret) -> std::vector<Cell> { return {secret.name, ago(secret.updated_at)}; });
}

Result<> set_secret(Client& client, const SecretArgs& args) {
  INSPAN_TRY(value, args.value ? *args.value : term::read_hidden("Value"));
  if (value.empty() && !args.value)
    return fail(ErrorKind::invalid, "no value was given, so {} was left as it is", args.name);
  if (!value.empty() && value.size() < kMinSecretLength)
    note(fmt::format("a value of fewer than {} characters is not masked in logs", kMinSecretLength));
  return print_on_success(client.call(api::kSetSecret, {args.name}, {value}), "Set " + args.name);
}

Result<> remove_secret(Client& client, const SecretArgs& args) {
  return print_on_success(client.call(api::kDeleteSecret, {args.name}), "Deleted " + args.name);
}

}  // namespace

flags::Command secret_command() {
  const auto args = std::make_shared<SecretArgs>();
  const flags::Option name{"NAME", &args->name, "", "The secret", true};
  return list_group(
      with_client({.name = "secret",
                   .summary = "List, set and delete a project's secrets",
                   .examples = "A task uses a secret as ${{ secrets.NAME }} in env or registry_auth. No command shows "
                               "a secret's value.",
                   .options = {project_option(*args), json_option(*args)}},
                  args, list_secrets),
      {with_client({.name = "set",
                    .summary = "Set a secret",
                    .examples = "Examples:\n  inspan secret set HF_TOKEN\n  inspan secret set KEY < key.pem",
                    .options = {name,
                                {"VALUE", &args->value, "",
                                 "The value; leave it out to keep it out of your shell's history, and it is prompted "
                                 "for or read from standard input"},
                                project_option(*args)}},
                   args, set_secret),
       with_client({.name = "delete", .summary = "Delete a secret", .options = {name, project_option(*args)}}, args,
                   remove_secret)});
}

}  // namespace inspan::cli
