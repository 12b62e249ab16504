#include "cli/manual.h"

#include <sstream>
#include <utility>

#include <boost/algorithm/string/replace.hpp>

#include "base/os/file.h"
#include "base/text/text.h"

namespace inspan::cli {
namespace {

// Escapes a line of text, so that roff does not take it for a request.
std::string escaped(std::string text) {
  for (const auto& [plain, roff] :
       {std::pair("\\", "\\e"), {"-", "\\-"}, {"'", "\\(aq"}, {"`", "\\(ga"}, {"~", "\\(ti"}})
    boost::replace_all(text, plain, roff);
  return "\\&" + text;
}

std::string item(const std::string& term, const std::string& meaning) {
  return fmt::format(".TP\n.B {}\n{}\n", escaped(term), escaped(meaning));
}

std::string described(const flags::Command& command, const std::string& path) {
  std::string usage = path + (command.options.empty() ? "" : " [OPTIONS]");
  std::string items;
  for (const flags::Option& option : command.options) {
    if (option.positional()) usage += option.required ? " " + option.names : " [" + option.names + "]";
    items +=
        item(joined(flags::names_of(option), ", ") + (option.value.empty() ? "" : " " + option.value), option.help);
  }
  if (command.trailing_args != nullptr) usage += " [-- " + command.trailing_args_name + "]";
  if (!command.commands.empty()) usage += command.run ? " [COMMAND]" : " COMMAND";
  std::string text = fmt::format(".PP\n.B {}\n{}.PP\n", escaped(usage), items);
  std::istringstream examples(command.examples);
  for (std::string line; std::getline(examples, line);) text += line.empty() ? ".PP\n" : escaped(line) + "\n.br\n";
  return text;
}

Result<> write_page(const std::string& folder, const std::string& name, const std::string& summary,
                    const std::string& body) {
  return os::replace_file(
      fmt::format("{}/{}.1", folder, name),
      fmt::format(".TH {0} 1 \"\" \"inspan " INSPAN_VERSION "\"\n.ad l\n.SH NAME\n{0} \\- {1}\n.SH SYNOPSIS\n{2}", name,
                  escaped(summary), body),
      os::Durability::process_crash);
}

}  // namespace

Result<> write_manual(const flags::Command& program, const std::string& folder) {
  INSPAN_CHECK(os::make_folder(folder));
  std::string index = described(program, program.name) + ".SH COMMANDS\n";
  std::string heading;
  for (const flags::Command& command : program.commands) {
    if (command.heading != std::exchange(heading, command.heading)) index += fmt::format(".SS {}\n", escaped(heading));
    const std::string name = program.name + "-" + command.name;
    const std::string path = program.name + " " + command.name;
    index += item(name + "(1)", command.summary);
    std::string body = described(command, path);
    if (!command.commands.empty()) body += ".SH COMMANDS\n";
    for (const flags::Command& inner : command.commands)
      body += fmt::format(".SS {}\n{}", escaped(inner.summary), described(inner, path + " " + inner.name));
    INSPAN_CHECK(write_page(folder, name, command.summary, body));
  }
  return write_page(folder, program.name, program.summary, index);
}

}  // namespace inspan::cli
