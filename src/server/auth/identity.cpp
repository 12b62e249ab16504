#include "server/auth/identity.h"

#include <pwd.h>
#include <unistd.h>

#include <utility>

#include <boost/algorithm/string/trim.hpp>

#include "base/os/file.h"
#include "base/os/log.h"
#include "base/os/system.h"
#include "core/model/node.h"
#include "protocol/api/token.h"
#include "protocol/api/token_text.h"
#include "server/auth/keys.h"
#include "server/auth/revocation.h"
#include "server/store/accounts.h"
#include "server/store/cluster.h"
#include "server/store/lease.h"
#include "server/store/tokens.h"

namespace inspan::server {
namespace {

using store::Database;

// Enables a user who was disabled. Whoever can replace the token in the server's folder is its administrator, so
// replacing it is also the way back in.
Result<> enable_again(Database& db, const std::string& name) {
  INSPAN_TRY(user, store::find_user(db, name));
  return user && std::exchange(user->disabled, false) ? store::put_user(db, *user) : Result<>();
}

// Returns the token in one of the server's token files. If the file is missing or its token is unknown, a new token is
// made and the old one is revoked. `wanted.label` begins with the file's name.
Result<std::string> ensure_token(const store::Store& store, Database& db, const Token& wanted,
                                 const std::string& fingerprint) {
  const std::string file = wanted.label.substr(0, wanted.label.find(' '));
  const std::string path = store.folder() + "/" + file;
  std::string token = boost::trim_copy(os::read_file(path).value_or(""));
  INSPAN_TRY(known, store::find_token(db, api::hash_token(token)));
  if (known && known->label.starts_with(file)) return token;

  token = api::make_token(wanted.kind, fingerprint);
  api::Revocation revocation;
  const Result<> replacement = db.transaction([&]() -> Result<> {
    if (store.is_shared()) INSPAN_CHECK(store::lock_cluster_as_standby(db));
    INSPAN_TRY(replaced, store::all_tokens(db));
    std::erase_if(replaced, [&](const Token& old) {
      return old.label != wanted.label || old.kind != wanted.kind || old.subject != wanted.subject || old.parent;
    });
    INSPAN_CHECK(store::add_token(db, api::hash_token(token), wanted));
    if (wanted.kind == TokenKind::user) INSPAN_CHECK(enable_again(db, wanted.subject));
    return revoke_own(db, replaced).map([&](api::Revocation done) { revocation = std::move(done); });
  });
  INSPAN_CHECK(replacement);
  INSPAN_CHECK(os::replace_file(path, token + "\n"));
  if (!revocation.revoked.empty()) log::info("{} is new, which ends {}", path, api::tokens_text(revocation.revoked));
  if (!revocation.kept.empty()) {
    log::warn("the old {} made {}; they stay, so revoke any that you do not know", file,
              api::tokens_text(revocation.kept));
  }
  return token;
}

Result<> ensure_first_user(Database& db) {
  INSPAN_TRY(existing, store::find_user(db, kFirstUser));
  if (existing) return {};
  const passwd* starter = ::getpwuid(::geteuid());
  return db.transaction([&] {
    return store::put_user(
               db, {kFirstUser, true, starter == nullptr ? std::nullopt : std::optional<std::string>(starter->pw_name)})
        .and_then([&] { return store::put_project(db, {kFirstProject}); })
        .and_then([&] { return store::put_member(db, {kFirstProject, kFirstUser, Role::manager}); });
  });
}

}  // namespace

std::string agent_token_path(const std::string& folder) {
  return folder + "/agent-token";
}

Result<net::Credentials> open_certificate_authority(const std::string& folder, bool is_new) {
  const std::string certificate_path = folder + "/ca.pem";
  const std::string key_path = folder + "/ca-key.pem";
  if (is_new && !os::exists(certificate_path)) {
    INSPAN_TRY(made, net::make_authority());
    INSPAN_CHECK(os::replace_file(key_path, made.key));
    INSPAN_CHECK(os::replace_file(certificate_path, made.chain));
  }
  const auto certificate = os::read_file(certificate_path);
  const auto key = os::read_file(key_path);
  if (certificate && key) return net::Credentials{*certificate, *key};
  return fail(ErrorKind::damaged, "{}; every token needs it, so restore it",
              (certificate ? key : certificate).error().message);
}

std::string secret_key_path(const std::string& folder, const config::ServerSettings& settings) {
  return settings.secret_key_file.value_or(folder + "/secret-key");
}

Result<Sealer> open_sealer(const store::Store& store, Database& db, const config::ServerSettings& settings) {
  const std::string path = secret_key_path(store.folder(), settings);
  INSPAN_TRY(shared, store.is_shared() ? any_shared_key(db) : std::nullopt);
  if (shared && !os::exists(path))
    return fail(ErrorKind::damaged, "{} is missing; copy it from another of the cluster's servers", path);
  INSPAN_TRY(sample, shared ? shared : store::any_secret(db));
  INSPAN_TRY(sealer, Sealer::load(path, sample.has_value()));
  if (sample && !sealer.open(*sample))
    return fail(ErrorKind::damaged,
                "{} is not the key that the stored secrets need; restore it, or copy it from another server", path);
  return std::move(sealer);
}

namespace {

Result<std::string> write_identity(const store::Store& store, Database& db, const config::ServerSettings& settings,
                                   const std::string& server) {
  const std::string& folder = store.folder();
  std::string fingerprint;
  const Result<> settled = db.transaction([&]() -> Result<> {
    if (store.is_shared()) INSPAN_CHECK(store::lock_cluster_as_standby(db));
    INSPAN_TRY(sealer, open_sealer(store, db, settings));
    const auto share = [&] { return store.is_shared() ? sync_key_files(db, folder, sealer) : Result<>(); };
    INSPAN_CHECK(share());
    INSPAN_TRY(first_user, store::find_user(db, kFirstUser));
    INSPAN_TRY(authority, open_certificate_authority(folder, !first_user));
    INSPAN_CHECK(net::fingerprint_of(authority.chain).map([&](std::string found) { fingerprint = std::move(found); }));
    return share().and_then([&] { return ensure_first_user(db); });
  });
  INSPAN_CHECK(settled);
  const std::string whose = store.is_shared() ? " of " + server : "";
  const Token agent{.kind = TokenKind::node,
                    .subject = os::host_name(),
                    .label = "agent-token" + whose,
                    .fleet = std::string(kLocalFleet),
                    .created_at = os::now()};
  INSPAN_CHECK(ensure_token(store, db, agent, fingerprint));
  return ensure_token(store, db, {.subject = kFirstUser, .label = "admin-token" + whose, .created_at = os::now()},
                      fingerprint);
}

}  // namespace

Result<std::string> bootstrap_identity(const store::Store& store, Database& db, const config::ServerSettings& settings,
                                       const std::string& server) {
  if (!store.is_shared()) return write_identity(store, db, settings, server);
  // The writes are fenced by the leader number, so none lands after a takeover or a restore that it did not see. They
  // are safe to repeat, and are retried after a takeover, or after the database has ended a paused transaction.
  constexpr int kMaxTries = 3;
  for (int tries = 1;; ++tries) {
    INSPAN_TRY(before, store::read_cluster(db));
    Database fenced = store.fenced_by(before.leader).connect();
    Result<std::string> token = write_identity(store, fenced, settings, server);
    if (token || tries == kMaxTries) return token;
  }
}

}  // namespace inspan::server
