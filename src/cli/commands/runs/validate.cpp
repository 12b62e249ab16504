// `inspan validate` checks a file without a server, and prints it with every field spelt out.
#include "base/json/text.h"
#include "cli/commands.h"
#include "cli/imports.h"
#include "config/task/task.h"

namespace inspan::cli {
namespace {

struct ValidateArgs {
  std::optional<std::string> file;
  bool schema = false;
  bool json = false;
};

Result<int> validate(const ValidateArgs& args) {
  if (args.schema) {
    print(json::indented(config::file_schema()) + "\n");
    return 0;
  }
  INSPAN_TRY(file, args.file ? *args.file : config::find_task_file());
  INSPAN_TRY(configuration, config::read_configuration(file, {.none = true}));
  std::visit(
      [&](const auto& spec) {
        print(args.json ? json::indented(config::long_form(spec)) + "\n" : config::long_form_yaml(spec));
      },
      configuration);
  return 0;
}

}  // namespace

flags::Command validate_command() {
  const auto args = std::make_shared<ValidateArgs>();
  return {.name = "validate",
          .summary = "Check a file, and print it with every field spelt out",
          .examples =
              "It checks any file that `inspan apply` takes, and needs no server.\n\nExamples:\n  inspan validate -f "
              "train.yml\n  inspan validate --schema > "
              "inspan.schema.json",
          .options = {{"-f,--file", &args->file, "FILE", "The file (default: inspan.yml; - is standard input)", false,
                       flags::Completion::files},
                      {"--schema", &args->schema, "", "Print the JSON Schema of task files, for editors"},
                      {"--json", &args->json, "", "Print JSON"}},
          .run = [args] { return validate(*args); }};
}

}  // namespace inspan::cli
