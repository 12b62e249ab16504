// `inspan import` converts a file of dstack, HiveD or OpenPAI into one of inspan's.
#include "config/import/import.h"

#include "base/json/text.h"
#include "cli/commands.h"
#include "cli/imports.h"

namespace inspan::cli {
namespace {

struct ImportArgs {
  std::string file;
  bool json = false;
};

Result<int> import_file(const ImportArgs& args) {
  INSPAN_TRY(imported, importing::import_file(args.file));
  if (args.json) {
    const boost::json::array notes(imported.notes.begin(), imported.notes.end());
    print(json::indented({{"kind", imported.kind}, {"yaml", imported.yaml}, {"notes", notes}}) + "\n");
    return 0;
  }
  print(imported.yaml);
  for (const std::string& each : imported.notes) note(each);
  return 0;
}

}  // namespace

flags::Command import_command() {
  const auto args = std::make_shared<ImportArgs>();
  return {.name = "import",
          .summary = "Convert a dstack server, HiveD or OpenPAI file for inspan",
          .examples =
              "It recognises the kind of file, and needs no server:\n"
              "  dstack's server/config.yml    gives the server's config.yml\n"
              "  a HiveD configuration         gives projects with guarantees\n"
              "  an OpenPAI job (protocol v2)  gives a task\n\n"
              "The YAML goes to stdout. What is not carried over goes to stderr, with its line\n"
              "and what to do instead. Credentials and secrets are never printed.\n\n"
              "Examples:\n  inspan import ~/.dstack/server/config.yml > config.yml\n"
              "  inspan import services-configuration.yaml > projects.yml\n  inspan import job.yaml > task.yml",
          .options = {{"FILE", &args->file, "", "The file (- is standard input)", true, flags::Completion::files},
                      {"--json", &args->json, "", "Print JSON: kind, yaml and notes"}},
          .run = [args] { return import_file(*args); }};
}

}  // namespace inspan::cli
