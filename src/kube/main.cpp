// The program inspan-kube, which gives GPU shares to ordinary pods. docs/operators/kubernetes.md says how its commands
// are deployed.
#include <csignal>

#include <boost/algorithm/string/trim.hpp>

#include "base/net/http_server.h"
#include "base/net/tls.h"
#include "base/os/file.h"
#include "base/os/home.h"
#include "base/os/log.h"
#include "base/os/scoped_process.h"
#include "base/os/system.h"
#include "kube/plugin/plugin.h"
#include "kube/scheduler_extender.h"
#include "kube/webhook.h"
#include "term/flags/command.h"

namespace inspan::kube {
namespace {

struct CommandLine {
  std::string server;
  std::string token_file;
  std::optional<std::string> kubeconfig;
  std::string scheduler = "inspan";
  std::string extender = "127.0.0.1:8080";
  std::string webhook = "0.0.0.0:8443";
  std::optional<std::string> tls_dir;
  std::string runtime_class;
  NodeFolders folders;
  std::vector<std::string> command;
};

Result<std::unique_ptr<net::Listener>> listen(net::Loop& loop, const std::string& text) {
  return net::parse_address(text).and_then(
      [&](const net::Address& address) { return net::Listener::open(loop, address); });
}

// Returns an HTTP handler that answers healthz, and passes other requests' JSON to `verbs`. `verbs` returns false for a
// path that it does not have.
net::Handler handler_for(
    const SchedulerExtender& scheduler_extender,
    std::function<bool(const std::string&, const Json&, const SchedulerExtender::Respond&)> verbs) {
  return net::with_bodies(
      [&scheduler_extender, verbs = std::move(verbs)](const Result<net::Request>& request, const net::Reply& reply) {
        if (!request) return reply.send(api::response_of(request.error()));
        const std::string path = request->target.path.empty() ? "" : request->target.path.back();
        if (const std::string problem = scheduler_extender.problem(); path == "healthz")
          return reply.send({problem.empty() ? 200 : 503, {}, problem + "\n"});
        const Result<Json> asked = json::parse(request->body);
        if (!asked) return reply.send(api::response_of(asked.error()));
        const auto answer = [reply](const Json& said) {
          reply.send({200, {{"content-type", "application/json"}}, json::compact(said)});
        };
        if (!verbs(path, *asked, answer)) reply.send(api::response_of({ErrorKind::not_found, "there is no such path"}));
      });
}

Result<int> serve_scheduler(const CommandLine& command_line) {
  INSPAN_TRY(servers, net::parse_server_urls(command_line.server));
  INSPAN_TRY(token, os::read_file(command_line.token_file));
  INSPAN_TRY(access, read_client_config(command_line.kubeconfig, {}));
  std::signal(SIGPIPE, SIG_IGN);
  net::Loop loop;
  INSPAN_TRY(extender, listen(loop, command_line.extender));
  if (!extender->on_loopback())
    return fail(ErrorKind::invalid, "--extender must be on loopback, since whoever reaches it can bind pods");
  SchedulerExtender scheduler_extender(loop, access, servers, boost::trim_copy(token), command_line.scheduler);
  const net::Handler extend = handler_for(
      scheduler_extender, [&](const std::string& verb, const Json& asked, const SchedulerExtender::Respond& answer) {
        if (verb == "filter") scheduler_extender.filter(asked, answer);
        if (verb == "bind") scheduler_extender.bind(asked, answer);
        return verb == "filter" || verb == "bind";
      });
  extender->accept([&](net::StreamPtr stream) { net::serve_http(loop, {std::move(stream)}, extend); });

  const net::Handler admit = handler_for(
      scheduler_extender, [&](const std::string& verb, const Json& asked, const SchedulerExtender::Respond& answer) {
        if (verb == "admit") answer(review_admission(asked, command_line.scheduler, command_line.runtime_class));
        return verb == "admit";
      });
  std::unique_ptr<net::Listener> webhook;
  if (command_line.tls_dir) {
    INSPAN_TRY(chain, os::read_file(*command_line.tls_dir + "/tls.crt"));
    INSPAN_TRY(key, os::read_file(*command_line.tls_dir + "/tls.key"));
    INSPAN_TRY(made, net::TlsServer::make({chain, key}, std::nullopt));
    INSPAN_TRY(listener, listen(loop, command_line.webhook));
    webhook = std::move(listener);
    webhook->accept([&, tls = std::shared_ptr(std::move(made))](net::StreamPtr stream) {
      tls->secure(loop, std::move(stream), [&](Result<net::StreamPtr> secured) {
        if (secured) net::serve_http(loop, {std::move(*secured)}, admit);
      });
    });
  }
  loop.on_signals({SIGINT, SIGTERM}, [&](int /*unused*/) { loop.stop(); });
  log::info("placing the pods of scheduler {}", command_line.scheduler);
  loop.run();
  return 0;
}

Result<int> serve_plugin(const CommandLine& command_line) {
  net::Loop loop;
  loop.on_signals({SIGINT, SIGTERM}, [&](int /*unused*/) { loop.stop(); });
  NodeFolders folders = command_line.folders;
  folders.agent = os::absolute(folders.agent);
  const std::jthread plugin([&](const std::stop_token& stop) { run_plugin(folders, stop); });
  loop.run();
  return 0;
}

Result<int> run_command_with_driver(const CommandLine& command_line) {
  if (command_line.folders.host.empty() || command_line.command.empty())
    return fail(ErrorKind::invalid, "give --host-root, and then the command to run after --");
  std::vector<std::string> argv = command_line.command;
  if (argv.front().find('/') == std::string::npos) argv.front() = os::sibling_program(argv.front());
  return fail(run_with_driver(command_line.folders.host, argv));
}

}  // namespace
}  // namespace inspan::kube

int main(int argc, char** argv) {
  inspan::os::serve_if_watchdog(argc, argv);
  using namespace inspan;
  kube::CommandLine command_line;
  const flags::Option host_root{"--host-root", &command_line.folders.host, "DIR",
                                "Where this container has the node's root folder, in which it looks for the driver"};
  const flags::Command program{
      .name = "inspan-kube",
      .summary = "GPU shares for ordinary Kubernetes pods",
      .commands = {
          {.name = "scheduler",
           .summary = "Serve kube-scheduler's extender and the admission webhook; run one for each cluster",
           .options =
               {{"--server", &command_line.server, "URL", "inspan's server, or several separated by commas", true},
                {"--token-file", &command_line.token_file, "FILE",
                 "A file with a token from `inspan token create --kubernetes`", true},
                {"--kubeconfig", &command_line.kubeconfig, "FILE",
                 "Use this kubeconfig instead of the pod's service account"},
                {"--scheduler-name", &command_line.scheduler, "NAME",
                 "The kube-scheduler profile that calls the extender (default: inspan)"},
                {"--extender", &command_line.extender, "HOST:PORT",
                 "Where the extender listens (default: 127.0.0.1:8080)"},
                {"--webhook", &command_line.webhook, "HOST:PORT", "Where the webhook listens (default: 0.0.0.0:8443)"},
                {"--runtime-class", &command_line.runtime_class, "NAME",
                 "The RuntimeClass that the webhook sets on GPU pods that have none"},
                {"--tls-dir", &command_line.tls_dir, "DIR",
                 "The folder with the webhook's tls.crt and tls.key; without it there is no webhook"}},
           .run = [&] { return kube::serve_scheduler(command_line); }},
          {.name = "plugin",
           .summary = "Serve the kubelet's device plugin, beside an agent that has --kubernetes",
           .options = {{"--agent-dir", &command_line.folders.agent, "DIR",
                        "The agent's --data-dir, at the same path as on the node", true},
                       {"--kubelet-dir", &command_line.folders.kubelet, "DIR",
                        "The kubelet's folder (default: /var/lib/kubelet)"},
                       host_root},
           .run = [&] { return kube::serve_plugin(command_line); }},
          {.name = "with-driver",
           .summary = "Wait for the node's NVIDIA driver, and run another of inspan's programs with its libraries",
           .options = {host_root},
           .run = [&] { return kube::run_command_with_driver(command_line); },
           .trailing_args = &command_line.command}}};
  return flags::run(program, {argv + 1, argv + argc});
}
