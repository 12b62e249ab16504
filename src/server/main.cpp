// The entry point of inspan-server. It reads the flags and settings, and then serves, or backs up, restores or migrates
// the store.
#include <csignal>

#include <openssl/crypto.h>

#include "base/os/home.h"
#include "base/os/scoped_process.h"
#include "base/os/system.h"
#include "server/backups.h"
#include "server/cloud/backends/backend_type.h"
#include "server/process.h"

namespace inspan::server {
namespace {

Result<int> start(flags::ServerFlags given) {
  INSPAN_TRY(folder, os::data_folder("server"));
  INSPAN_TRY(settings, backends::registry().read_server_settings(folder + "/config.yml"));
  given.no_agent |= settings.no_agent;
  if (settings.cpus && !given.offer.cpus) given.offer.cpus = to_text(*settings.cpus);
  if (settings.memory && !given.offer.memory)
    given.offer.memory = fmt::format("{}MB", settings.memory->value / kMegabyte.value);
  INSPAN_CHECK(flags::read_capacity_override(given.offer));
  const auto address = net::parse_address(given.listen.value_or(settings.listen));
  if (!address)
    return fail(ErrorKind::invalid, "{}: {}", given.listen ? "--listen" : folder + "/config.yml: listen",
                address.error().message);
  INSPAN_TRY(store, configured_store(folder, given.database, settings));
  INSPAN_CHECK(os::make_data_folder(folder));
  store.defer_integrity_checks();
  std::signal(SIGPIPE, SIG_IGN);
  os::raise_open_file_limit();

  INSPAN_TRY(notifier, given.detach ? StartupNotifier::detach(folder + "/server.log") : StartupNotifier());
  const Result<> outcome = serve(given, {.store = store, .settings = settings}, *address, notifier);
  if (!outcome) notifier.failed(outcome.error());
  return outcome.map([] { return 0; });
}

}  // namespace
}  // namespace inspan::server

int main(int argc, char** argv) {
  inspan::os::serve_if_watchdog(argc, argv);
  // OpenSSL is linked statically, so any configuration on the machine or in the image is meant for another build of it.
  OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, nullptr);
  std::ignore = inspan::os::sibling_program("");  // The first call fixes the folder of the sibling programs.
  inspan::flags::ServerFlags given;
  inspan::flags::Command command = inspan::flags::server_command(given);
  command.name = "inspan-server";
  command.run = [&] { return inspan::server::start(given); };
  for (inspan::flags::Command& each : command.commands) {
    each.run = [&, name = each.name] {
      using namespace inspan::server;
      return (name == "backup" ? back_up : name == "restore" ? restore : migrate)(given).map([] { return 0; });
    };
  }
  return inspan::flags::run(command, {argv + 1, argv + argc});
}
