// Prints, as JSON, the name, the type and the default of every field that inspan stores or sends.
//
//   roots    The types that are written whole. A root's key stays as it is when its C++ type is renamed.
//   types    Each struct's fields and each enum's values. The keys only tie this output together.
//   numbers  The offsets, sizes and codes of the formats that are not JSON.
#include <cstddef>
#include <string>
#include <typeinfo>

#include <boost/core/demangle.hpp>
#include <fmt/core.h>

#include "agent/attempt/folder.h"
#include "agent/container/engine.h"
#include "agent/init/protocol.h"
#include "agent/link/identity.h"
#include "base/json/codec_impl.h"
#include "core/control/runs/revisions.h"
#include "core/model/instance.h"
#include "core/model/project_policy.h"
#include "core/scheduler/explain/explain.h"
#include "protocol/api/accounts.h"
#include "protocol/api/files.h"
#include "protocol/api/ledger.h"
#include "protocol/api/login.h"
#include "protocol/api/logs.h"
#include "protocol/api/nodes.h"
#include "protocol/api/offers.h"
#include "protocol/api/overview.h"
#include "protocol/api/pods.h"
#include "protocol/api/renting.h"
#include "protocol/api/restore.h"
#include "protocol/api/sessions.h"
#include "protocol/api/usage.h"
#include "protocol/session/wire.h"
#include "server/accounting/entries.h"
#include "server/store/price_intervals.h"
#include "share/api/protocol.h"
#include "simulate/renting.h"
#include "simulate/report.h"

namespace inspan {
namespace {

namespace bj = boost::json;

template <class T>
constexpr const char* kScalarName = nullptr;
template <>
constexpr const char* kScalarName<bool> = "bool";
template <>
constexpr const char* kScalarName<int> = "int32";
template <>
constexpr const char* kScalarName<std::int64_t> = "int64";
template <class Tag>
constexpr const char* kScalarName<SerialId<Tag>> = "int64";
template <>
constexpr const char* kScalarName<double> = "double";
template <>
constexpr const char* kScalarName<std::string> = "string";
template <>
constexpr const char* kScalarName<Time> = "time";
template <>
constexpr const char* kScalarName<Duration> = "milliseconds";
template <>
constexpr const char* kScalarName<Bytes> = "bytes";
template <>
constexpr const char* kScalarName<Millicores> = "millicores";
template <>
constexpr const char* kScalarName<MilliGpus> = "milligpus";
template <>
constexpr const char* kScalarName<Microdollars> = "microdollars";

template <class T>
concept Map = requires { typename T::mapped_type; };

// A map is given as text, since otherwise a new entry in a default would look like a new field.
template <class T>
bj::value written(const T& item) {
  json::WriteContext out;
  json::Mapping<T>::write(item, out);
  return Map<T> ? bj::value(out.text) : json::parse(out.text).value();
}

class Types {
 public:
  // Returns a text such as "optional list inspan::Gpu", and describes the struct or the enum that the text ends in.
  template <class T>
  std::string name() {
    if constexpr (kScalarName<T> != nullptr) {
      return kScalarName<T>;
    } else if constexpr (Map<T>) {
      return "map " + name<typename T::mapped_type>();
    } else if constexpr (requires(T item) { item.has_value(); }) {
      return "optional " + name<typename T::value_type>();
    } else if constexpr (std::ranges::range<T>) {
      return "list " + name<typename T::value_type>();
    } else {
      std::string key = boost::core::demangle(typeid(T).name());
      std::erase(key, ' ');
      if (!described.contains(key)) described[key] = describe<T>();
      return key;
    }
  }

  bj::object described;

 private:
  template <class T>
  bj::object describe() {
    bj::object parts;
    if constexpr (std::is_enum_v<T>) {
      boost::mp11::mp_for_each<boost::describe::describe_enumerators<T>>([&](auto each) { parts[each.name] = true; });
      return {{"values", parts}};
    } else if constexpr (requires(T item) { item.value + 1; }) {
      return {{"values", parts}};  // an amount in a unit that has no name above
    } else {
      [[maybe_unused]] const T defaults{};
      boost::mp11::mp_for_each<typename json::Fields<T>::List>([&]<class Field>(Field /*unused*/) {
        const auto& usual = defaults.*Field::pointer;
        const std::string type = name<std::remove_cvref_t<decltype(usual)>>();
        parts[Field::name] = bj::object{{"type", type}, {"default", written(usual)}};
      });
      return {{"fields", parts}};
    }
  }
};

// NOLINTBEGIN(cppcoreguidelines-macro-usage): each macro turns its argument into that argument's name
#define ROOT(Type) {#Type, types.name<Type>()}
#define RENAMED_ROOT(key, Type) {key, types.name<Type>()}
#define NUMBER(value) {#value, static_cast<std::int64_t>(value)}
#define RENAMED_NUMBER(key, value) {key, static_cast<std::int64_t>(value)}
#define PLACE(Type, field)                       \
  {                                              \
    #Type "::" #field, bj::array {               \
      offsetof(Type, field), sizeof(Type::field) \
    }                                            \
  }
// NOLINTEND(cppcoreguidelines-macro-usage)

bj::object roots(Types& types) {
  return {// The server's store.
          ROOT(RunSpec), ROOT(RunState), ROOT(Attempt), ROOT(Node), ROOT(Origin), ROOT(User), ROOT(Project),
          ROOT(Membership), ROOT(Token), ROOT(ProjectRecord), ROOT(RecentUse), ROOT(FleetRecord),
          RENAMED_ROOT("Rental", Instance), ROOT(VolumeRecord), ROOT(Event),
          RENAMED_ROOT("store::Spell", store::PriceInterval), RENAMED_ROOT("api::Private", api::RunSecrets),
          ROOT(api::FleetHosts),
          // A node's files, and what its programs tell each other.
          ROOT(agent::Identity), ROOT(attempt::Record), ROOT(attempt::Launch),
          RENAMED_ROOT("attempt::Supervised", attempt::SupervisorStatus),
          RENAMED_ROOT("attempt::Blame", attempt::FailureCause), ROOT(Progress), ROOT(Sample), ROOT(GpuFault),
          ROOT(container::EngineFacts), ROOT(api::Handover), ROOT(init::Order), ROOT(init::Report),
          // The agent's connection.
          ROOT(api::FromServer), ROOT(api::FromAgent), ROOT(api::FileRequest), ROOT(api::FileAnswer),
          // The API's parameters and requests.
          ROOT(api::ApplyVolumeParams), RENAMED_ROOT("api::Caller", api::CallerContext),
          RENAMED_ROOT("api::Chunks", api::ChunkHashes), RENAMED_ROOT("api::EntranceRequest", api::LoginLinkRequest),
          ROOT(api::EventParams), ROOT(api::FleetParams), ROOT(api::GpuParams),
          RENAMED_ROOT("api::InProject", api::ProjectParams), ROOT(api::JoinRequest), ROOT(api::JoinTokenRequest),
          ROOT(api::LedgerParams), ROOT(api::LinkParams), ROOT(api::ListParams), ROOT(api::LogParams),
          ROOT(api::MetricsParams), ROOT(api::Named), ROOT(api::NamedInProject), ROOT(api::NewUser), ROOT(api::None),
          ROOT(api::OfferQuery), ROOT(api::OutputParams), ROOT(api::PlanParams),
          RENAMED_ROOT("api::PodNews", api::PodUpdates), RENAMED_ROOT("api::PodOffer", api::PodRequest),
          ROOT(api::PodParams), ROOT(api::PriceRequest), ROOT(api::ProjectChange), ROOT(api::RemoveNodeParams),
          ROOT(api::RoleRequest), ROOT(api::RunParams), ROOT(api::SecretValue), ROOT(api::SessionParams),
          ROOT(api::ShowParams), ROOT(api::StopRequest), ROOT(api::SubmitParams),
          RENAMED_ROOT("api::TermsParams", api::ProjectPolicyParams), ROOT(api::TokenParams), ROOT(api::TokenRequest),
          ROOT(api::TraceParams), ROOT(api::UserChange), ROOT(api::VolumeParams), ROOT(Upload),
          ROOT(api::LogExtentParams), ROOT(api::LogRangeParams), ROOT(api::LogQuery),
          // The API's answers.
          ROOT(api::Access), ROOT(api::ClusterState), RENAMED_ROOT("api::Differences", api::RestoreDiff),
          RENAMED_ROOT("api::Entrance", api::LoginLink), ROOT(api::FleetPlan), ROOT(api::JobView),
          ROOT(api::LargestRun), ROOT(api::NewToken), ROOT(api::Offers), ROOT(api::Outputs), ROOT(api::Overview),
          ROOT(api::Plan), ROOT(api::PodChanges), ROOT(api::PodState), ROOT(api::Problem), ROOT(api::ProjectView),
          ROOT(api::RunMetrics), ROOT(api::RunView), ROOT(api::SecretView),
          RENAMED_ROOT("api::TermsChange", api::ProjectPolicyChange), ROOT(api::TracePage), ROOT(api::UploadLimits),
          ROOT(api::Usage), ROOT(api::UsageReport), ROOT(api::UserView), ROOT(api::VolumeView), ROOT(api::Why),
          ROOT(api::LogExtent), ROOT(api::LogLines), ROOT(control::Update), ROOT(scheduler::Obstacle),
          // What only the command line stores or prints.
          ROOT(api::Login), ROOT(api::FleetView), ROOT(api::OutputEntry), ROOT(simulate::Report),
          ROOT(simulate::FillReport), ROOT(simulate::RentingReport)};
}

bj::object numbers() {
  using session::Kind;
  return {// A job keeps the share library that it started with, through any upgrade of its agent.
          NUMBER(share::account_offset(0)), NUMBER(share::account_offset(1)), PLACE(share::Header, shares),
          PLACE(share::Header, slots), PLACE(share::Account, uuid), PLACE(share::Account, limit),
          PLACE(share::Account, context_size), PLACE(share::Account, guessed_until_ms),
          PLACE(share::Account, launched_at_ms), PLACE(share::Account, holdings), PLACE(share::Holding, allocated),
          PLACE(share::Holding, unseen), NUMBER(sizeof(share::Request)), PLACE(share::Request, kind),
          PLACE(share::Request, share), PLACE(share::Request, wants), PLACE(share::Request, busy),
          PLACE(share::Request, number), NUMBER(share::Request::Kind::turn), NUMBER(share::Request::Kind::measure),
          NUMBER(sizeof(share::Order)), PLACE(share::Order, number), PLACE(share::Order, share),
          PLACE(share::Order, gate), NUMBER(share::Gate::shut), NUMBER(share::Gate::turn), NUMBER(share::Gate::open),
          // A job keeps its supervisor too.
          NUMBER(attempt::kStopOrder), NUMBER(attempt::kKillOrder), NUMBER(Kind::port), NUMBER(Kind::terminal),
          NUMBER(Kind::command), NUMBER(Kind::line), NUMBER(Kind::sftp), NUMBER(Kind::tunnel), NUMBER(Kind::input),
          NUMBER(Kind::output), NUMBER(Kind::errors), NUMBER(Kind::taken), NUMBER(Kind::resize), NUMBER(Kind::exit),
          NUMBER(Kind::failure),
          // The ledger's table of totals has these as a column.
          RENAMED_NUMBER("ledger::Dimension::project", accounting::Dimension::project),
          RENAMED_NUMBER("ledger::Dimension::user", accounting::Dimension::user),
          RENAMED_NUMBER("ledger::Dimension::node", accounting::Dimension::node),
          RENAMED_NUMBER("ledger::Dimension::fleet", accounting::Dimension::fleet)};
}

}  // namespace
}  // namespace inspan

int main() {  // NOLINT(bugprone-exception-escape)
  inspan::Types types;
  const boost::json::object roots = inspan::roots(types);
  const boost::json::object all{{"roots", roots}, {"types", types.described}, {"numbers", inspan::numbers()}};
  fmt::print("{}\n", inspan::json::compact(all));
}
