// `inspan validate` checks a file without a server, and prints it with every field spelt out.
#include "base/json/text.h"
#include "cli/commands.h"
#include "config/task/task.h"
#include "term/terminal.h"

namespace inspan::cli {
namespace {

struct Given {
  std::optional<std::string> file;
  bool schema = false;
  bool json = false;
};

Result<int> validate(const Given& given) {
  if (given.schema) {
    print(json::indented(config::file_schema()) + "\n");
    return 0;
  }
  INSPAN_TRY(file, given.file ? *given.file : config::find_task_file());
  INSPAN_TRY(configuration, config::read_configuration(file, {.none = true}));
  std::visit(
      [&](const auto& spec) {
        print(given.json ? json::indented(config::long_form(spec)) + "\n" : config::long_form_yaml(spec));
      },
      configuration);
  return 0;
}

}  // namespace

flags::Command validate_command() {
  const auto given = std::make_shared<Given>();
  return {.name = "validate",
          .summary = "Check a task, fleet, project or volume file, and print it with every field spelt out",
          .examples =
              "It needs no server.\n\nExamples:\n  inspan validate -f train.yml\n  inspan validate --schema > "
              "inspan.schema.json",
          .options = {{"-f,--file", &given->file, "FILE", "The task (default: inspan.yml; - is standard input)", false,
                       flags::Offers::files},
                      {"--schema", &given->schema, "", "Print the JSON Schema of task files, for editors"},
                      {"--json", &given->json, "", "Print JSON"}},
          .run = [given] { return validate(*given); }};
}

}  // namespace inspan::cli
