// Reads and writes tokens' records in the state database, which has only the hashes of the tokens themselves.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/model/people.h"
#include "server/store/database.h"

namespace inspan::store {

// Stores a token, and returns its id.
Result<TokenId> add_token(Database& db, const std::string& hash, const Token& token);

Result<std::optional<Token>> find_token(Database& db, const std::string& hash);
Result<std::optional<Token>> token_by_id(Database& db, TokenId id);
Result<std::vector<Token>> all_tokens(Database& db);

// Returns a user's tokens, including the join tokens that they made.
Result<std::vector<Token>> tokens_of_user(Database& db, const std::string& user);
Result<std::vector<Token>> tokens_of_node(Database& db, const std::string& node);

Result<> update_token(Database& db, const Token& token);
Result<> delete_tokens(Database& db, const std::vector<Token>& tokens);

}  // namespace inspan::store
