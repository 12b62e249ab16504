// The route that reports usage over a period, from the ledger.
#include "base/text/text.h"
#include "protocol/api/ledger.h"
#include "server/accounting/entries.h"
#include "server/accounting/report.h"
#include "server/http/routes/routes.h"
#include "server/workers/accountant.h"

namespace inspan::server {
namespace {

using Projects = std::optional<std::vector<std::string>>;

// Returns the projects that the report may cover, or nothing for all of them.
Result<Projects> projects_for(const Call& call, StoreReaders& store, const std::optional<std::string>& wanted) {
  if (call.user.admin && !wanted) return std::nullopt;
  INSPAN_TRY(own, store::memberships_of(store.state, call.user.name));
  std::vector<std::string> names;
  names.reserve(own.size());
  for (const Membership& each : own) names.push_back(each.project);
  if (!wanted) return names;
  INSPAN_TRY(project, store::find_project(store.state, *wanted));
  if (call.user.admin ? project.has_value() : std::ranges::count(names, *wanted) > 0) return std::vector{*wanted};
  return fail(ErrorKind::not_found, "you are in no project '{}'", printable(wanted->substr(0, 100)));
}

Result<> get_ledger(Call& call, StoreReaders& store, api::LedgerParams question, Accountant& accountant,
                    const store::Store& data_store) {
  if (question.limit < 1 || question.limit > api::kMaxUsageRows)
    return fail(ErrorKind::invalid, "the limit must be from 1 to {}", api::kMaxUsageRows);
  if (question.since >= question.until.value_or(os::now()))
    return fail(ErrorKind::invalid, "the period must begin before it ends, and before now");
  INSPAN_TRY(projects, projects_for(call, store, question.in_project));
  accountant.catch_up([&data_store, shared_call = call.shared_from_this(), question,
                       projects](const Result<>& booked) mutable {
    const Time now = os::now();
    question.until = std::min(question.until.value_or(now), now);
    question.since =
        std::min(std::max(question.since, accounting::start_of(now - accounting::kLedgerRetention, accounting::kDay)),
                 *question.until);
    shared_call->resume([&data_store, shared_call, question, projects, booked](StoreReaders& readers) -> Result<> {
      if (!booked) return fail(booked.error().kind, "the ledger is not up to date: {}", booked.error().message);
      INSPAN_TRY(db, data_store.open_beside(readers.state, accounting::format()));
      return accounting::report(db, question, projects).map([&](const api::UsageReport& report) {
        shared_call->answer(report);
      });
    });
  });
  return {};
}

}  // namespace

void add_accounting_routes(Router& router, Accountant& accountant, const store::Store& data_store) {
  router.add(api::kLedger, get_ledger, accountant, data_store);
}

}  // namespace inspan::server
