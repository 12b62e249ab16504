// `inspan ui` opens the web page, logged in with a one-time ticket.
#include "base/os/home.h"
#include "base/os/process.h"
#include "base/os/system.h"
#include "cli/commands/cluster/admin.h"
#include "protocol/api/overview.h"

namespace inspan::cli {
namespace {

struct UiArgs : CommonArgs {
  bool print = false;
};

// Opens the link through a redirect in a private file, since other users can read a program's arguments.
Result<> open_in_browser(const std::string& link) {
  const std::optional<std::string> browser = os::variable("BROWSER");
  if (!browser && !os::variable("DISPLAY") && !os::variable("WAYLAND_DISPLAY"))
    return fail(ErrorKind::not_found, "there is no display");
  INSPAN_TRY(folder, os::data_folder("ui"));
  INSPAN_CHECK(os::make_folder(folder));
  const std::string path = folder + "/open.html";
  INSPAN_CHECK(
      os::replace_file(path, fmt::format(R"(<!doctype html><meta http-equiv="refresh" content="0;url={}">)", link)));
  return os::spawn({.argv = {browser.value_or("xdg-open"), path}, .descriptors = {-1, -1, -1}, .own_session = true})
      .map([](pid_t /*unused*/) {});
}

Result<> ui(Client& client, const UiArgs& args) {
  INSPAN_TRY(ticket, client.call(api::kCreateTicket));
  const std::string link = fmt::format("{}/#/login?ticket={}", client.server(), ticket.token);
  const bool opened = !args.print && open_in_browser(link);
  note(fmt::format("{} logs a browser in, once and within 2 minutes",
                   opened ? "opening the page; if nothing comes up, this link" : "this link"));
  print(link + "\n");
  return {};
}

}  // namespace

flags::Command ui_command() {
  const auto args = std::make_shared<UiArgs>();
  return with_client(
      {.name = "ui",
       .summary = "Open the web page in a browser, already logged in",
       .examples =
           "The command starts $BROWSER, or else xdg-open. Over SSH, forward the server's port and open the link.",
       .options = {{"--print", &args->print, "", "Only print the link"}}},
      args, ui);
}

}  // namespace inspan::cli
