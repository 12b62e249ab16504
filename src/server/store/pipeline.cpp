#include "server/store/pipeline.h"

#include <poll.h>
#include <postgresql/libpq-fe.h>

#include <algorithm>
#include <array>
#include <deque>
#include <utility>

#include <boost/algorithm/hex.hpp>
#include <boost/algorithm/string/trim_all.hpp>
#include <boost/endian/conversion.hpp>
#include <boost/nowide/utf/utf.hpp>

#include "base/os/library.h"

namespace inspan::store {
namespace {

// The functions of libpq, found with dlsym.
struct Libpq {
  os::Library library{"libpq.so.5"};

#define INSPAN_PQ(name) decltype(&::PQ##name) name = library.find<decltype(::PQ##name)>("PQ" #name)
  INSPAN_PQ(clear);
  INSPAN_PQ(connectdbParams);
  INSPAN_PQ(conninfoFree);
  INSPAN_PQ(conninfoParse);
  INSPAN_PQ(enterPipelineMode);
  INSPAN_PQ(errorMessage);
  INSPAN_PQ(exec);
  INSPAN_PQ(exitPipelineMode);
  INSPAN_PQ(finish);
  INSPAN_PQ(ftype);
  INSPAN_PQ(getResult);
  INSPAN_PQ(getisnull);
  INSPAN_PQ(getlength);
  INSPAN_PQ(getvalue);
  INSPAN_PQ(ntuples);
  INSPAN_PQ(pipelineSync);
  INSPAN_PQ(resultErrorField);
  INSPAN_PQ(resultStatus);
  INSPAN_PQ(sendPrepare);
  INSPAN_PQ(sendQueryParams);
  INSPAN_PQ(sendQueryPrepared);
  INSPAN_PQ(setNoticeProcessor);
  INSPAN_PQ(socket);
  INSPAN_PQ(status);
#undef INSPAN_PQ
};

const Libpq& pq() {
  static const Libpq loaded;
  return loaded;
}

constexpr int kBinary = 1;
constexpr Oid kText = 25;
constexpr std::array<Oid, 3> kOids{20, kText, 17};  // Bigint, text and bytea, in the order of Value::Type.

// PostgreSQL's text type cannot hold NUL or invalid UTF-8. Such a text is stored as this marker followed by its hex.
constexpr char kHexMarker = '\x01';

bool needs_hex_encoding(std::string_view text) {
  namespace utf = boost::nowide::utf;
  for (const char* next = text.begin(); next != text.end();) {
    const utf::code_point point = utf::utf_traits<char>::decode(next, text.end());
    if (point == 0 || point == utf::illegal || point == utf::incomplete) return true;
  }
  return text.starts_with(kHexMarker);
}

class PostgresRow : public Row {
 public:
  PostgresRow(const PGresult* rows, int row) : rows_(rows), row_(row) {}

  bool is_null(int column) const override { return pq().getisnull(rows_, row_, column) != 0; }

  std::int64_t number(int column) const override {
    std::uint64_t number = 0;
    for (const unsigned char byte : raw(column)) number = number << 8 | byte;
    return static_cast<std::int64_t>(number);
  }

  std::string_view bytes(int column) const override {
    const std::string_view stored = raw(column);
    if (!stored.starts_with(kHexMarker) || pq().ftype(rows_, column) != kText) return stored;
    return decoded_[column] = boost::algorithm::unhex(std::string(stored.substr(1)));
  }

 private:
  std::string_view raw(int column) const {
    return {pq().getvalue(rows_, row_, column), static_cast<std::size_t>(pq().getlength(rows_, row_, column))};
  }

  const PGresult* rows_;
  int row_;
  mutable std::map<int, std::string> decoded_;
};

// Rewrites the placeholders `?` and `?N` as `$N`.
std::string to_postgres_placeholders(std::string_view sql) {
  std::string text;
  int count = 0;
  for (std::size_t at = 0; at < sql.size(); ++at) {
    const bool is_numbered = at + 1 < sql.size() && std::isdigit(sql[at + 1]) != 0;
    text += sql[at] == '?' ? '$' : sql[at];
    if (sql[at] == '?' && !is_numbered) text += std::to_string(++count);
  }
  return text;
}

tl::unexpected<Error> failure_of(const PGconn* session, const PGresult* result, const std::string& name) {
  const char* code = result == nullptr ? nullptr : pq().resultErrorField(result, PG_DIAG_SQLSTATE);
  const std::string_view state = code == nullptr ? "08" : code;
  const std::string said =
      code == nullptr ? pq().errorMessage(session) : pq().resultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
  const std::string cause = boost::trim_all_copy(said.substr(0, said.find('\n')));
  // This state is a division by zero. The only division is in the check of the leader number (`kFence` in
  // postgres.cpp).
  if (state == "22012") return fail(ErrorKind::unavailable, "another server has taken the lead");
  if (state == "53100") return fail(ErrorKind::no_space, "the disk of {} is full", name);
  if (state == "XX001" || state == "XX002") return fail(ErrorKind::damaged, "{} is damaged: {}", name, cause);
  // These SQLSTATE prefixes are for connection errors, a read-only database, conflicts between transactions, a lack of
  // resources, locks, and an operator's intervention.
  constexpr std::array kTransientStates{"08", "25006", "40", "53", "55", "57"};
  const bool is_transient =
      std::ranges::any_of(kTransientStates, [&](const char* start) { return state.starts_with(start); });
  return fail(is_transient ? ErrorKind::unavailable : ErrorKind::failed, "cannot use {}: {}", name, cause);
}

}  // namespace

Result<std::string> name_of_database(const std::string& url) {
  if (!pq().library.is_complete())
    return fail(ErrorKind::failed, "libpq.so.5 cannot be loaded; install libpq5, 14 or later");
  const bool is_url = url.starts_with("postgresql://") || url.starts_with("postgres://");
  const std::unique_ptr<PQconninfoOption, decltype(pq().conninfoFree)> options(
      is_url ? pq().conninfoParse(url.c_str(), nullptr) : nullptr, pq().conninfoFree);
  if (!options) return fail(ErrorKind::invalid, "the database must be a URL such as postgresql://USER@HOST:5432/NAME");
  std::map<std::string, std::string> parts{{"dbname", "database"}, {"host", "its socket"}};
  for (const PQconninfoOption* option = options.get(); option->keyword != nullptr; ++option) {
    if (option->val != nullptr) parts[option->keyword] = option->val;
  }
  return fmt::format("PostgreSQL's {} at {}{}", parts["dbname"], parts["host"],
                     parts.contains("port") ? ":" + parts["port"] : "");
}

Result<std::unique_ptr<Pipeline>> Pipeline::open(const std::string& url, const std::string& application_name) {
  INSPAN_TRY(name, name_of_database(url));
  // The URL overrides the settings that come before `dbname`, and not those after it.
  const std::array<std::pair<const char*, const char*>, 9> settings{{{"connect_timeout", "4"},
                                                                     {"tcp_user_timeout", "10000"},
                                                                     {"keepalives_idle", "5"},
                                                                     {"keepalives_interval", "1"},
                                                                     {"dbname", url.c_str()},
                                                                     {"target_session_attrs", "read-write"},
                                                                     {"client_encoding", "UTF8"},
                                                                     {"application_name", application_name.c_str()},
                                                                     {nullptr, nullptr}}};
  std::array<const char*, settings.size()> keys{};
  std::array<const char*, settings.size()> values{};
  for (std::size_t at = 0; at < settings.size(); ++at) std::tie(keys[at], values[at]) = settings[at];
  std::unique_ptr<Pipeline> pipeline(new Pipeline(pq().connectdbParams(keys.data(), values.data(), 1), name));
  if (pq().status(pipeline->session_) != CONNECTION_OK) return failure_of(pipeline->session_, nullptr, name);
  pq().setNoticeProcessor(pipeline->session_, [](void* /*unused*/, const char* /*notice*/) {}, nullptr);
  pq().enterPipelineMode(pipeline->session_);
  return pipeline;
}

Pipeline::~Pipeline() {
  pq().finish(session_);
}

Result<> Pipeline::script(const std::string& sql) {
  pq().exitPipelineMode(session_);
  const std::shared_ptr<PGresult> result(pq().exec(session_, sql.c_str()), pq().clear);
  if (pq().resultStatus(result.get()) == PGRES_FATAL_ERROR) return failure_of(session_, result.get(), name_);
  pq().enterPipelineMode(session_);
  return {};
}

void Pipeline::queue(const char* literal, std::span<const Value> values) {
  std::vector<Oid> types;
  std::vector<const char*> starts;
  std::vector<int> lengths;
  std::deque<std::string> encoded;
  for (const Value& value : values) {
    std::string_view bytes = value.bytes.empty() ? "" : value.bytes;
    if (value.type == Value::Type::number) {
      const auto big =
          std::bit_cast<std::array<char, sizeof(value.number)>>(boost::endian::native_to_big(value.number));
      bytes = encoded.emplace_back(big.begin(), big.end());
    } else if (value.type == Value::Type::text && needs_hex_encoding(bytes)) {
      bytes = encoded.emplace_back(kHexMarker + boost::algorithm::hex(std::string(bytes)));
    }
    types.push_back(kOids.at(static_cast<std::size_t>(value.type)));
    starts.push_back(value.is_null ? nullptr : bytes.data());
    lengths.push_back(static_cast<int>(bytes.size()));
    queued_bytes_ += bytes.size();
  }
  const int count = static_cast<int>(values.size());
  const auto [statement, is_new] = prepared_.try_emplace(literal, std::to_string(prepared_.size()));
  const char* name = statement->second.c_str();
  if (is_new)
    failed_to_send_ |=
        pq().sendPrepare(session_, name, to_postgres_placeholders(literal).c_str(), count, types.data()) == 0;
  const std::vector<int> formats(values.size(), kBinary);
  failed_to_send_ |=
      pq().sendQueryPrepared(session_, name, count, starts.data(), lengths.data(), formats.data(), kBinary) == 0;
  queued_bytes_ += 1024;
}

void Pipeline::queue_once(const std::string& sql) {
  failed_to_send_ |= pq().sendQueryParams(session_, sql.c_str(), 0, nullptr, nullptr, nullptr, nullptr, kBinary) == 0;
}

bool Pipeline::is_full() const {
  return queued_bytes_ > (8U << 20U);
}

void Pipeline::flush() {
  failed_to_send_ |= pq().pipelineSync(session_) == 0;
  ++unanswered_flushes_;
  queued_bytes_ = 0;
}

Result<Pipeline::Rows> Pipeline::wait() {
  if (unanswered_flushes_ == 0) flush();
  if (failed_to_send_) return failure_of(session_, nullptr, name_);
  std::shared_ptr<PGresult> last;
  while (unanswered_flushes_ > 0) {
    // A null result separates one statement's results from the next.
    std::shared_ptr<PGresult> result(pq().getResult(session_), pq().clear);
    if (!result && pq().status(session_) == CONNECTION_OK) continue;
    const ExecStatusType status = pq().resultStatus(result.get());
    if (status == PGRES_FATAL_ERROR) return failure_of(session_, result.get(), name_);
    status == PGRES_PIPELINE_SYNC ? void(--unanswered_flushes_) : last.swap(result);
  }
  return [last](const RowVisitor& visit) -> Result<> {
    for (int row = 0; row < pq().ntuples(last.get()); ++row) INSPAN_CHECK(visit(PostgresRow(last.get(), row)));
    return {};
  };
}

bool Pipeline::is_alive() {
  if (unanswered_flushes_ > 0 && !wait()) return false;
  pollfd news{pq().socket(session_), POLLIN, 0};
  return ::poll(&news, 1, 0) == 0;
}

}  // namespace inspan::store
