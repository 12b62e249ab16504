// `inspan token` lists, creates and revokes tokens.
#include "cli/commands/cluster/admin.h"
#include "protocol/api/token_text.h"

namespace inspan::cli {
namespace {

struct Given : Common {
  std::optional<int> id;
  std::optional<std::string> user;
  std::string label;
  std::optional<std::string> expires;
  bool metrics = false;
  bool kubernetes = false;
  std::optional<int> keep;
  bool keep_issued = false;
  bool all = false;
};

Result<> list(Client& client, const Given& given) {
  return print_list(client.call(api::kListTokens), given,
                    {{"ID"},
                     {"KIND"},
                     {"OF"},
                     {"FLEET"},
                     {"CREATED"},
                     {"EXPIRES"},
                     {"MADE WITH", Fit::spare},
                     {"LABEL", Fit::shrink}},
                    [](const Token& token) -> std::vector<Cell> {
                      return {std::to_string(token.id),
                              std::string(name_of(token.kind)),
                              token.subject,
                              token.fleet.value_or(""),
                              ago(token.created_at),
                              token.expires_at ? local_time(*token.expires_at) : "never",
                              token.parent ? std::to_string(*token.parent) : "",
                              token.label};
                    });
}

Result<> create(Client& client, const Given& given) {
  INSPAN_TRY(lasts, duration_flag("--expires", given.expires));
  return client.call(api::kCreateToken, {}, {given.user, given.label, lasts, given.metrics, given.kubernetes})
      .map([&](const api::NewToken& token) {
        (given.metrics || given.kubernetes) && !given.json ? print(token.token + "\n")
                                                           : print_token(token, given, "inspan login");
      });
}

Result<> revoke(Client& client, const Given& given) {
  if (given.all && given.keep_issued) return fail(ErrorKind::invalid, "give --all or --keep-issued, not both");
  api::TokenParams params{*given.id, given.keep};
  if (given.all || given.keep_issued) params.issued = given.all ? api::Issued::revoke : api::Issued::keep;
  INSPAN_TRY(revocation, client.call(api::kRevokeToken, params));
  if (given.json) {
    print_json(revocation);
    return {};
  }
  print(fmt::format("Revoked token {}\n", *given.id));
  revocation.revoked.erase(revocation.revoked.begin());
  if (!revocation.revoked.empty())
    print(paragraph("It had made, and so has ended, " + api::tokens_text(revocation.revoked)));
  if (!revocation.kept.empty()) print(paragraph("Kept " + api::tokens_text(revocation.kept)));
  return {};
}

}  // namespace

flags::Command token_command() {
  const auto given = std::make_shared<Given>();
  return listing(
      connected({.name = "token", .summary = "List, create and revoke tokens", .options = {json_option(*given)}}, given,
                list),
      {connected(
           {.name = "create",
            .summary = "Print a new token",
            .examples = "Example:\n  inspan token create --label laptop --expires 90d",
            .options = {{"--user", &given->user, "NAME", "For another user (administrators only)"},
                        {"--metrics", &given->metrics, "", "One that can only read /metrics (administrators only)"},
                        {"--kubernetes", &given->kubernetes, "",
                         "One for inspan-kube, which can only place pods (administrators only)"},
                        {"--label", &given->label, "TEXT", "What it is for"},
                        {"--expires", &given->expires, "DURATION", "After so long (default: never)"},
                        json_option(*given)}},
           given, create),
       connected(
           {.name = "revoke",
            .summary = "Revoke a token, and the tokens and logins that were made with it",
            .examples = "To replace token 4:\n  inspan token create      # `inspan token` lists it as 9\n  inspan "
                        "token revoke 4 --keep 9",
            .options = {{"ID", &given->id, "", "As the list shows it", true},
                        {"--keep", &given->keep, "ID", "Keep this token, which was made with it, as its replacement"},
                        {"--keep-issued", &given->keep_issued, "",
                         "Keep the tokens that it made for other users and for machines"},
                        {"--all", &given->all, "", "Revoke those too, as when it has leaked"},
                        json_option(*given)}},
           given, revoke)});
}

}  // namespace inspan::cli
