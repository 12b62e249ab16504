#include "server/store/revocations.h"

#include <algorithm>
#include <set>

#include "server/store/accounts.h"
#include "server/store/tokens.h"

namespace inspan::store {
namespace {

// Returns whether `later` has the backup's last event. Every change of a permission is an event, so such a state has
// seen all the changes that the backup has.
Result<bool> descends_from(Database& later, Database& restored) {
  INSPAN_TRY(last, restored.number("SELECT max(id) FROM events"));
  if (!last) return false;
  const auto time_in = [&](Database& db) { return db.number("SELECT time FROM events WHERE id = ?", {*last}); };
  INSPAN_TRY(ours, time_in(restored));
  INSPAN_TRY(theirs, time_in(later));
  return ours == theirs;
}

// Returns whether the user has lost anything. A user who was removed is only disabled, since the backup may have runs
// of theirs.
Result<bool> restrict_user(Database& later, Database& restored, const User& user) {
  INSPAN_TRY(now, find_user(later, user.name));
  User restricted = now.value_or(user);
  restricted.disabled |= user.disabled || !now;
  restricted.admin &= user.admin;
  bool has_lost =
      restricted.disabled != user.disabled || restricted.admin != user.admin || restricted.unix_user != user.unix_user;
  if (has_lost) INSPAN_CHECK(put_user(restored, restricted));
  INSPAN_TRY(memberships, memberships_of(restored, user.name));
  INSPAN_TRY(later_memberships, memberships_of(later, user.name));
  for (const Membership& membership : memberships) {
    const auto kept = std::ranges::find(later_memberships, membership.project, &Membership::project);
    if (kept != later_memberships.end() && kept->role >= membership.role) continue;
    INSPAN_CHECK(kept == later_memberships.end() ? delete_member(restored, membership.project, user.name)
                                                 : put_member(restored, *kept));
    has_lost = true;
  }
  return has_lost;
}

Result<> restrict_projects(Database& later, Database& restored) {
  INSPAN_TRY(projects, all_projects(restored));
  for (Project& project : projects) {
    INSPAN_TRY(now, find_project(later, project.name));
    if (!now) continue;
    project.allow_privileged &= now->allow_privileged;
    std::erase_if(project.mount_prefixes,
                  [&](const std::string& each) { return std::ranges::count(now->mount_prefixes, each) == 0; });
    INSPAN_CHECK(put_project(restored, project));
  }
  return {};
}

Result<int> revoke_tokens(Database& later, Database& restored) {
  INSPAN_TRY(later_hashes, later.texts("SELECT hash FROM tokens"));
  const std::set<std::string> kept(later_hashes.begin(), later_hashes.end());
  INSPAN_TRY(hashes, restored.texts("SELECT hash FROM tokens"));
  std::vector<Token> revoked;
  for (const std::string& hash : hashes) {
    INSPAN_TRY(token, kept.contains(hash) ? std::nullopt : find_token(restored, hash));
    if (token) revoked.push_back(*token);
  }
  return delete_tokens(restored, revoked).map([&] { return static_cast<int>(revoked.size()); });
}

}  // namespace

Result<std::optional<Revocations>> reapply_revocations(Database& later, Database& restored) {
  INSPAN_TRY(is_later, descends_from(later, restored));
  if (!is_later) return std::nullopt;
  INSPAN_TRY(tokens, revoke_tokens(later, restored));
  Revocations done{.tokens = tokens};
  INSPAN_TRY(users, all_users(restored));
  for (const User& user : users) {
    INSPAN_TRY(has_lost, restrict_user(later, restored, user));
    done.users += has_lost ? 1 : 0;
  }
  INSPAN_CHECK(restrict_projects(later, restored));
  return done;
}

}  // namespace inspan::store
