#include "server/store/tokens.h"

namespace inspan::store {
namespace {

Result<std::vector<Token>> select(Database& db, const char* sql, Database::Values values) {
  return db.all(sql, values, [](const Row& row) {
    return row.record<Token>(1).map([&](Token token) {
      token.id = TokenId(row.number(0));
      return token;
    });
  });
}

}  // namespace

Result<TokenId> add_token(Database& db, const std::string& hash, const Token& token) {
  INSPAN_TRY(id, db.number("UPDATE used_ids SET token = token + 1 RETURNING token"));
  INSPAN_CHECK(db.run(
      "INSERT INTO tokens VALUES (?, ?, ?, ?, ?)",
      {id, hash, token.kind == TokenKind::node || token.for_rental ? 1 : 0, token.subject, json::encode(token)}));
  return TokenId(*id);
}

Result<std::optional<Token>> find_token(Database& db, const std::string& hash) {
  return select(db, "SELECT id, record FROM tokens WHERE hash = ?", {hash}).map(first_of<Token>);
}

Result<std::optional<Token>> token_by_id(Database& db, TokenId id) {
  return select(db, "SELECT id, record FROM tokens WHERE id = ?", {id}).map(first_of<Token>);
}

Result<std::vector<Token>> all_tokens(Database& db) {
  return select(db, "SELECT id, record FROM tokens ORDER BY id", {});
}

Result<std::vector<Token>> tokens_of_user(Database& db, const std::string& user) {
  return select(db, "SELECT id, record FROM tokens WHERE of_node = 0 AND subject = ? ORDER BY id", {user});
}

Result<std::vector<Token>> tokens_of_node(Database& db, const std::string& node) {
  return select(db, "SELECT id, record FROM tokens WHERE of_node = 1 AND subject = ? ORDER BY id", {node});
}

Result<> update_token(Database& db, const Token& token) {
  return db.run("UPDATE tokens SET record = ? WHERE id = ?", {json::encode(token), token.id});
}

Result<> delete_tokens(Database& db, const std::vector<Token>& tokens) {
  db.connection().permissions_changed = true;
  for (const Token& token : tokens) INSPAN_CHECK(db.run("DELETE FROM tokens WHERE id = ?", {token.id}));
  return {};
}

}  // namespace inspan::store
