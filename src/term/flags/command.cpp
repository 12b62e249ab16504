#include "term/flags/command.h"

#include <algorithm>
#include <cstdio>
#include <sstream>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "base/text/text.h"
#include "term/flags/wrap.h"

namespace inspan::flags {
namespace {

using Words = std::vector<std::string>;

constexpr std::size_t kHelpWidth = 80;
constexpr std::size_t kHelpColumn = 28;

// Returns the column in which descriptions start. A help that has only commands needs less room for their names.
std::size_t help_column(const Command& command) {
  if (!command.options.empty()) return kHelpColumn;
  std::size_t longest = std::string_view("-h,--help").size();
  for (const Command& each : command.commands) longest = std::max(longest, each.name.size());
  return longest + 4;
}

void print_help(const CLI::App& app) {
  const std::size_t column = app.get_formatter()->get_column_width();
  std::istringstream help(app.help());
  for (std::string line; std::getline(help, line);) {
    fmt::print("{}\n", wrapped(line, kHelpWidth, line.starts_with(' ') ? column : 0));
  }
}

void declare(CLI::App& app, const Option& option) {
  if (bool* const* flag = std::get_if<bool*>(&option.target)) {
    app.add_flag_callback(option.names, [on = *flag] { *on = true; }, option.help);
    return;
  }
  const auto store = [&option](const CLI::results_t& words) {
    const auto& target = option.target;
    const std::string name = names_of(option).back();
    if (words.size() > 1 && !std::holds_alternative<Words*>(target)) throw CLI::ParseError(name + " is given twice", 0);
    if (auto* const* text = std::get_if<std::string*>(&target)) **text = words.back();
    if (auto* const* text = std::get_if<std::optional<std::string>*>(&target)) **text = words.back();
    if (auto* const* list = std::get_if<Words*>(&target)) **list = words;
    auto* const* number = std::get_if<std::optional<int>*>(&target);
    if (number == nullptr || (CLI::detail::lexical_cast(words.back(), (*number)->emplace()) && **number >= 0))
      return true;
    throw CLI::ParseError(fmt::format("{}: '{}' is not a whole number of 0 or more", name, words.back()), 0);
  };
  CLI::Option* added =
      app.add_option(option.names, store, option.help)->type_name(option.value)->required(option.required)->take_all();
  if (std::holds_alternative<Words*>(option.target) && option.positional()) added->expected(1, -1)->allow_extra_args();
}

Error unknown(std::string_view what, const std::string& typed, const Words& known, const std::string& path) {
  // A prefix beats the edit distance: --mem is short for --memory, though it is only two typos away from --yes.
  const auto longer =
      std::ranges::find_if(known, [&](const std::string& each) { return typed.size() > 3 && each.starts_with(typed); });
  const auto meant = longer != known.end() ? *longer : closest_match(typed, known);
  return {ErrorKind::invalid,
          fmt::format("{} '{}'; {}", what, printable(typed),
                      meant ? fmt::format("did you mean {}?", *meant) : fmt::format("see `{} --help`", path))};
}

// Returns the error for the first of the words that were not understood.
Error unknown_word(const Command& command, const Words& words, const std::string& path) {
  const std::string& word = words.front();
  Words known{"--help"};
  if (word.starts_with('-')) {
    const std::string flag = word.substr(0, word.find('='));
    if (const auto hint = command.hint_for_flag ? command.hint_for_flag(words) : std::nullopt)
      return {ErrorKind::invalid, printable(fmt::format("unknown flag '{}'; {}", flag, *hint))};
    for (const Option& option : command.options) std::ranges::copy(names_of(option), std::back_inserter(known));
    return unknown("unknown flag", flag, known, path);
  }
  if (std::ranges::count(command.options, "-f,--file", &Option::names) > 0) {
    return {ErrorKind::invalid, fmt::format("unexpected argument '{}'; name a file with -f", printable(word))};
  }
  for (const Command& each : command.commands) known.push_back(each.name);
  return unknown(command.commands.empty() ? "unexpected argument" : "unknown command", word, known, path);
}

// Parses the words into the options' targets. Returns false if it has printed the help or the version instead.
Result<bool> parse(const Command& command, const std::string& path, Words words) {
  CLI::App app(command.summary, path);
  app.allow_extras()->prefix_command(command.trailing_args != nullptr)->footer(command.examples);
  app.get_formatter()->column_width(help_column(command));
  app.get_formatter()->label("REQUIRED", "");
  app.get_formatter()->label("Positionals", "Arguments");
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  if (command.trailing_args != nullptr)
    app.get_formatter()->label("OPTIONS", "OPTIONS] [-- " + command.trailing_args_name);
  app.set_help_flag("-h,--help", "Show this help");
  if (path == command.name) app.set_version_flag("--version", command.name + " " INSPAN_VERSION, "Show the version");
  for (const Option& option : command.options) declare(app, option);
  for (const Command& each : command.commands) app.add_subcommand(each.name, each.summary)->group(each.heading);

  Words after_dashes;
  if (const auto dashes = std::ranges::find(words, "--"); command.trailing_args != nullptr && dashes != words.end()) {
    after_dashes.assign(dashes, words.end());
    words.erase(dashes, words.end());
  }
  std::optional<Error> refused;
  try {
    std::ranges::reverse(words);
    app.parse(words);
  } catch (const CLI::CallForHelp&) {
    print_help(app);
    return false;
  } catch (const CLI::Success& request) {
    app.exit(request);
    return false;
  } catch (const CLI::ArgumentMismatch& error) {
    const std::string_view what = error.what();
    refused = {ErrorKind::invalid,
               fmt::format("{} needs a value; see `{} --help`", what.substr(0, what.find(':')), path)};
  } catch (const CLI::ParseError& error) {
    refused = {ErrorKind::invalid, fmt::format("{}; see `{} --help`", printable(error.what()), path)};
  }
  // An unknown word is reported first, since a misspelt flag is the likelier cause of any other error.
  Words extra = app.remaining();
  if (!extra.empty() &&
      (command.trailing_args == nullptr || command.trailing_args_need_dashes || extra.front().starts_with('-'))) {
    return fail(unknown_word(command, extra, path));
  }
  if (const auto late = app.get_subcommands(); !late.empty()) {
    return fail(ErrorKind::invalid, "flags go after the command, as in `{} {} ...`", path, late.front()->get_name());
  }
  if (refused) return fail(*refused);
  if (command.trailing_args != nullptr) {
    extra.insert(extra.end(), after_dashes.begin() + (extra.empty() && !after_dashes.empty() ? 1 : 0),
                 after_dashes.end());
    *command.trailing_args = std::move(extra);
  }
  if (!command.run) print_help(app);
  return static_cast<bool>(command.run);
}

// Returns whether a message begins with FILE:LINE. Such a message gets no prefix, so that an editor can find the line.
bool starts_with_file_and_line(const std::string& message) {
  const std::size_t end = message.find(": ");
  const std::size_t colon = end == std::string::npos ? end : message.find_last_not_of("0123456789", end - 1);
  return colon != std::string::npos && colon + 1 < end && message[colon] == ':';
}

}  // namespace

Words names_of(const Option& option) {
  return CLI::detail::split(option.names, ',');
}

int run(const Command& program, const Words& arguments) {
  const Command* command = &program;
  std::string path = program.name;
  auto word = arguments.begin();
  for (; word != arguments.end(); ++word) {
    const auto named = std::ranges::find(command->commands, *word, &Command::name);
    if (named == command->commands.end()) break;
    command = &*named;
    path += " " + command->name;
  }
  const Result<int> code = parse(*command, path, {word, arguments.end()}).and_then([&](bool parsed) {
    return parsed ? command->run() : Result<int>(0);
  });
  if (code) return *code;
  const Error& error = code.error();
  const bool bad_input = is_bad_input(error);
  std::fflush(stdout);
  fmt::print(stderr, "{}{}\n", bad_input && starts_with_file_and_line(error.message) ? "" : "inspan: ", error.message);
  return bad_input ? kBadInput : command->failure_code;
}

}  // namespace inspan::flags
