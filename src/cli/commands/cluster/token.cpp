// `inspan token` lists, creates and revokes tokens.
#include "cli/commands/cluster/admin.h"
#include "protocol/api/token_text.h"

namespace inspan::cli {
namespace {

struct TokenArgs : CommonArgs {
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

Result<> list_tokens(Client& client, const TokenArgs& args) {
  return print_list(client.call(api::kListTokens), args,
                    {{"ID"},
                     {"KIND"},
                     {"OF"},
                     {"FLEET"},
                     {"CREATED"},
                     {"EXPIRES"},
                     {"MADE WITH", Fit::hideable},
                     {"LABEL", Fit::shrink}},
                    [](const Token& token) -> std::vector<Cell> {
                      return {to_text(token.id),
                              std::string(name_of(token.kind)),
                              token.subject,
                              token.fleet.value_or(""),
                              ago(token.created_at),
                              token.expires_at ? local_time(*token.expires_at) : "never",
                              token.parent ? to_text(*token.parent) : "",
                              token.label};
                    });
}

Result<> create(Client& client, const TokenArgs& args) {
  INSPAN_TRY(lasts, parse_duration_flag("--expires", args.expires));
  return client.call(api::kCreateToken, {}, {args.user, args.label, lasts, args.metrics, args.kubernetes})
      .map([&](const api::NewToken& token) {
        (args.metrics || args.kubernetes) && !args.json ? print(token.token + "\n")
                                                        : print_token(token, args, "inspan login");
      });
}

Result<> revoke(Client& client, const TokenArgs& args) {
  if (args.all && args.keep_issued) return fail(ErrorKind::invalid, "give --all or --keep-issued, not both");
  api::TokenParams params{TokenId(*args.id)};
  if (args.keep) params.keep = TokenId(*args.keep);
  if (args.all || args.keep_issued)
    params.issued = args.all ? api::IssuedTokenAction::revoke : api::IssuedTokenAction::keep;
  INSPAN_TRY(revocation, client.call(api::kRevokeToken, params));
  if (args.json) {
    print_json(revocation);
    return {};
  }
  print(fmt::format("Revoked token {}\n", *args.id));
  revocation.revoked.erase(revocation.revoked.begin());
  if (!revocation.revoked.empty())
    print(paragraph("Also revoked, since they were made with it: " + api::tokens_text(revocation.revoked)));
  if (!revocation.kept.empty()) print(paragraph("Kept " + api::tokens_text(revocation.kept)));
  return {};
}

}  // namespace

flags::Command token_command() {
  const auto args = std::make_shared<TokenArgs>();
  return list_group(
      with_client(
          {.name = "token", .summary = "List, create and revoke access tokens", .options = {json_option(*args)}}, args,
          list_tokens),
      {with_client(
           {.name = "create",
            .summary = "Print a new token",
            .examples = "Example:\n  inspan token create --label laptop --expires 90d",
            .options = {{"--user", &args->user, "NAME", "Create the token for another user (administrators only)"},
                        {"--metrics", &args->metrics, "",
                         "Create a token that can only read /metrics (administrators only)"},
                        {"--kubernetes", &args->kubernetes, "",
                         "Create a token for inspan-kube, which can only place pods (administrators only)"},
                        {"--label", &args->label, "TEXT", "A note on what the token is for"},
                        {"--expires", &args->expires, "DURATION", "How long the token is valid (default: no limit)"},
                        json_option(*args)}},
           args, create),
       with_client(
           {.name = "revoke",
            .summary = "Revoke a token, and the tokens and logins that were made with it",
            .examples = "To replace token 4:\n  inspan token create      # `inspan token` lists it as 9\n  inspan "
                        "token revoke 4 --keep 9",
            .options = {{"ID", &args->id, "", "The token's id, from `inspan token`", true},
                        {"--keep", &args->keep, "ID",
                         "Keep this token, made with the revoked token, as its replacement"},
                        {"--keep-issued", &args->keep_issued, "",
                         "Keep the tokens that the revoked token issued to other users and machines"},
                        {"--all", &args->all, "",
                         "Also revoke the tokens issued to other users and machines; use this after a leak"},
                        json_option(*args)}},
           args, revoke)});
}

}  // namespace inspan::cli
