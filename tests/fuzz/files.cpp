// What people write, or fetch from elsewhere.
#include <boost/json/value.hpp>

#include "base/json/text.h"
#include "base/os/file.h"
#include "config/catalog/layouts.h"
#include "config/import/import.h"
#include "config/task/task.h"
#include "fuzz/targets.h"
#include "kube/pod_info.h"
#include "server/cloud/backends/backend_type.h"
#include "simulate/trace.h"

namespace inspan::fuzz {
namespace {

std::string saved(const std::string& name, std::string_view bytes) {
  invariant(os::replace_file(name, bytes, os::Durability::process_crash).has_value(), "the input can be saved");
  return name;
}

}  // namespace

void configuration(std::string_view bytes) {
  const std::string path = saved("input.yml", bytes);
  std::ignore = config::read_configuration(path, {.none = true});
  std::ignore = backends::registry().read_server_settings(path);
  if (const Result<RunSpec> task = config::task_from_yaml(bytes)) {
    const boost::json::value sent = config::long_form(*task);
    const Result<RunSpec> again = config::task_from_json(sent);
    invariant(again.has_value(), "the server takes the task that the CLI sends");
    invariant(config::long_form(*again) == sent, "the server reads the task as the CLI did");
  }
}

void imported(std::string_view bytes) {
  std::ignore = importing::import_file(saved("input.yml", bytes));
}

void table(std::string_view bytes) {
  std::ignore = catalog::read_catalog(bytes, "input.csv");
  const std::string path = saved("input.csv", bytes);
  std::ignore = simulate::read_jobs(path, 8, true);
  std::ignore = simulate::read_trace(path, path, path, false);
}

void pod(std::string_view bytes) {
  const Result<boost::json::value> object = json::parse(bytes);
  if (!object) return;
  kube::parse_pod(*object);
  kube::parse_quota(*object);
}

}  // namespace inspan::fuzz
