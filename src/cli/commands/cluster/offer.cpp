// `inspan offer` lists free capacity and machines for rent, from the server or straight from catalogs.
#include <algorithm>
#include <future>

#include <boost/describe/enum_from_string.hpp>

#include "base/os/system.h"
#include "base/text/ascii.h"
#include "base/text/text.h"
#include "cli/commands.h"
#include "cli/commands/runs/submit.h"
#include "cli/views/formatting.h"
#include "cli/views/offer_view.h"
#include "config/catalog/search.h"

namespace inspan::cli {
namespace {

constexpr std::size_t kMaxCatalogs = 200;

struct OfferArgs : CommonArgs {
  config::TaskFlags task;
  std::vector<std::string> catalogs;
  std::vector<std::string> more_catalogs;
  std::vector<std::string> group_by;
  std::optional<std::string> fleet;
  std::optional<std::string> format;
  std::optional<int> max_offers;
  bool per_gpu = false;
  bool everywhere = false;
  bool refresh = false;
};

Result<api::OfferQuery> query_of(const OfferArgs& args) {
  INSPAN_TRY(spec, config::with_flags({.argv = {"true"}}, args.task, nullptr));
  api::OfferQuery query{spec.resources, spec.sourcing,
                        args.fleet,     {},
                        args.per_gpu,   args.max_offers.value_or(api::OfferQuery().max_offers)};
  // Any GPU that can be shared will do, however many the machine has.
  if (auto& gpu = query.resources.gpu; gpu && gpu->share) gpu->count.max.reset();
  for (const std::string& typed : args.group_by) {
    for (const std::string_view word : split(typed, ",")) {
      if (!boost::describe::enum_from_string(std::string(word).c_str(), query.group_by.emplace_back()))
        return fail(ErrorKind::invalid, "--group-by: '{}' is not gpu, backend, region or count", printable(word));
    }
  }
  return query;
}

// Returns the catalogs that the command line names. A folder stands for all CSV files in it and below it.
Result<std::vector<std::string>> sources_of(const OfferArgs& args) {
  std::vector<std::string> sources;
  for (const std::vector<std::string>* typed : {&args.catalogs, &args.more_catalogs}) {
    for (const std::string& each : *typed) {
      INSPAN_TRY(files, catalog::sources_in(each));
      sources.insert(sources.end(), files.begin(), files.end());
    }
  }
  if (sources.size() > kMaxCatalogs)
    return fail(ErrorKind::invalid, "--catalog: too many catalogs; the limit is {}", kMaxCatalogs);
  return sources;
}

Result<api::Offers> search_catalogs(const std::vector<std::string>& sources, const api::OfferQuery& query,
                                    bool refresh) {
  if (query.fleet)
    return fail(ErrorKind::invalid, "--fleet needs a server, so it cannot be combined with --catalog or --public");
  const std::string cache =
      os::variable("XDG_CACHE_HOME").value_or(os::variable("HOME").value_or("") + "/.cache") + "/inspan";
  const catalog::LoadOptions library{os::variable("INSPAN_HOME").value_or(cache) + "/catalogs",
                                     os::variable("INSPAN_GPUHUNT_URL"), os::variable("INSPAN_SKYPILOT_URL")};
  std::vector<std::future<catalog::LoadResult>> loading;
  loading.reserve(sources.size());
  for (const std::string& source : sources)
    loading.push_back(
        std::async(std::launch::async, catalog::load, source, library, refresh ? Duration() : catalog::kCacheLifetime));
  std::vector<catalog::BackendCatalog> stocks;
  for (const std::string& source : sources) {
    const catalog::LoadResult loaded = loading[stocks.size()].get();
    stocks.push_back({catalog::provider_of(source), loaded});
    if (loaded.trouble && !catalog::is_remote(source)) return fail(ErrorKind::invalid, "{}", *loaded.trouble);
  }
  if (std::ranges::none_of(stocks,
                           [](const catalog::BackendCatalog& stock) { return stock.loaded.catalog != nullptr; }))
    return fail(ErrorKind::unavailable, "{}; --catalog FILE needs no network", *stocks.front().loaded.trouble);
  return catalog::search(stocks, query);
}

Result<api::Offers> find(const OfferArgs& args, const api::OfferQuery& query) {
  INSPAN_TRY(sources, sources_of(args));
  const bool has_server = os::variable("INSPAN_SERVER") || !api::contexts().empty();
  if (args.everywhere || (sources.empty() && !has_server)) {
    for (std::string& source : catalog::public_sources()) {
      if (query.sourcing.backends.empty() ||
          contains_ignore_case(query.sourcing.backends, catalog::provider_of(source)))
        sources.push_back(std::move(source));
    }
    if (sources.empty())
      return fail(ErrorKind::invalid, "--backend: there is no public catalog for {}; name one with --catalog",
                  listed(query.sourcing.backends, "or"));
  }
  if (!sources.empty()) return search_catalogs(sources, query, args.refresh);
  INSPAN_TRY(client, Client::open(args.project));
  return client->call(api::kOffers, {}, query).map_error([&](const Error& error) {
    return client->reached() ? error : Error{error.kind, error.message + "; --public needs no server"};
  });
}

Result<int> offer(const OfferArgs& args) {
  if (args.format && args.format != "json" && args.format != "plain")
    return fail(ErrorKind::invalid, "--format: write plain or json");
  INSPAN_TRY(query, query_of(args));
  INSPAN_TRY(found, find(args, query));
  if (args.json || args.format == "json") {
    print_json(found);
    return 0;
  }
  Table facts({{""}, {"", Fit::wrap}});
  const std::string resources = to_text(query.resources);
  facts.add({{"Resources", Colour::bold}, resources.empty() ? "any" : printable(resources)});
  facts.add({{"Spot policy", Colour::bold}, std::string(to_text(query.sourcing.spot.value_or(SpotPolicy::either)))});
  facts.add({{"Max price", Colour::bold}, query.sourcing.max_price ? to_text(*query.sourcing.max_price) : "off"});
  print(facts.render() + "\n" + offers_text(found, query));
  if (found.catalogs.empty() && !args.fleet)
    print("\nThe server has no backends. `inspan offer --public` lists what clouds charge.\n");
  return 0;
}

}  // namespace

flags::Command offer_command() {
  const auto args = std::make_shared<OfferArgs>();
  config::TaskFlags& task = args->task;
  flags::Command command{
      .name = "offer",
      .summary = "List free capacity and machines for rent, cheapest first",
      .examples =
          "Resource flags describe a whole machine. With no server, the command lists the clouds' public price "
          "catalogs.\n\n"
          "Examples:\n  inspan offer --gpu H100:8 --on-demand\n  inspan offer --public --gpu 40GB.. --per-gpu\n"
          "  inspan offer --catalog aws.csv --group-by gpu",
      .options = {
          {"--gpu", target_of(task, "--gpu"), "SPEC",
           "GPUs, such as H100:8 or 40GB..; 0.. includes machines with no GPU"},
          {"--cpu", target_of(task, "--cpu"), "RANGE", "Cores, such as 8.. or arm:8.."},
          {"--memory", target_of(task, "--memory"), "RANGE", "Memory, such as 64GB.."},
          {"--disk", target_of(task, "--disk"), "RANGE", "Disk size, for machines whose disk is fixed"},
          {"--fleet", &args->fleet, "NAME", "Only what this fleet has or may rent"},
          {"--catalog", &args->catalogs, "SOURCE",
           "Search this catalog instead of the server's: a file, folder, URL, gpuhunt:NAME or skypilot:NAME; may be "
           "repeated",
           false, flags::Completion::files},
          {"CATALOGS", &args->more_catalogs, "", "More catalogs, as for --catalog", false, flags::Completion::files},
          {"--public", &args->everywhere, "", "Search the public catalogs instead of the server's"},
          {"--refresh", &args->refresh, "", "Download catalogs again, even if the cached copies are under an hour old"},
          {"--per-gpu", &args->per_gpu, "", "Order by the price of one GPU"},
          {"--group-by", &args->group_by, "KEYS",
           "Group by gpu, and optionally by backend, region or count, as in gpu,region"},
          {"--max-offers", &args->max_offers, "N", "Show at most N offers (default: 50)"},
          {"--format", &args->format, "plain|json", "The output format; json is the same as --json"}}};
  std::ranges::move(sourcing_options(task), std::back_inserter(command.options));
  return with_common_flags(std::move(command), args, offer);
}

}  // namespace inspan::cli
