#include "config/task/process.h"

#include <map>

#include "base/text/ascii.h"
#include "base/text/template.h"
#include "config/schema/codecs.h"
#include "config/task/paths.h"
#include "config/task/references.h"

namespace inspan::config {
namespace {

constexpr std::size_t kMaxCommands = 1000;
constexpr Bytes kMaxCommandBytes = kKilobyte * 64;
constexpr Bytes kStringLimit = kKilobyte * 128;  // This limit is exclusive, since the closing NUL counts.
constexpr Bytes kMaxTotalStringBytes = kKilobyte * 512;
constexpr Bytes kStringOverhead{9};  // The kernel also counts each string's pointer and NUL.
constexpr std::size_t kMaxVariableNameLength = 255;

Bytes size_of(std::string_view text) {
  return {std::ssize(text)};
}

// Reads text for a shell. YAML may take such text for a list or a mapping, so the error says how to quote it.
Result<std::string> read_shell_text(const Field& field) {
  if (field.is_scalar()) return field.text();
  if (field.is_null()) return field.error("this entry is empty or null; remove it, or put its text in quotes");
  return field.error("YAML reads this as a {}; put it in quotes to make it text",
                     field.is_list() ? "list, because of its '[' or '-'" : "mapping, because of its ': ' or '{'");
}

// Returns whether a command ends in a line continuation. An even number of backslashes stand for themselves.
bool ends_in_continuation(std::string_view command) {
  if (command.ends_with('\n')) command.remove_suffix(1);
  const std::size_t backslashes = command.size() - (command.find_last_not_of('\\') + 1);
  return backslashes % 2 == 1;
}

Result<std::vector<std::string>> read_commands(const Field& field) {
  const std::vector<Field> entries = field.one_or_many();
  if (entries.size() > kMaxCommands) {
    return field.error("there are more than the limit of {} commands; move them to a script", kMaxCommands);
  }
  std::vector<std::string> commands;
  for (const Field& entry : entries) {
    INSPAN_TRY(command, read_shell_text(entry));
    INSPAN_CHECK(entry.with_location(check_names_in_command(command)));
    if (is_blank(command)) return entry.error("a command is empty; remove it");
    if (ends_in_continuation(command)) {
      return entry.error(
          "a command ends in a backslash, but cannot go on in the next entry; write all its lines in one entry, as a "
          "'|' block");
    }
    commands.push_back(std::move(command));
  }
  INSPAN_CHECK(field.with_location(check_sizes(commands)));
  return commands;
}

Result<std::vector<std::string>> read_argv(const Field& field) {
  if (!field.is_list()) return field.type_error("a list of words such as [python, train.py] (or use 'commands')");
  std::vector<std::string> argv;
  Bytes total;
  for (const Field& entry : field.children()) {
    INSPAN_TRY(word, read_shell_text(entry));
    if (argv.empty() && word.empty()) return entry.error("the program's name is empty");
    if (size_of(word) >= kStringLimit) {
      return entry.error("an argument must be under the limit of {}; pass it in a file", to_text(kStringLimit));
    }
    total += size_of(word) + kStringOverhead;
    if (total > kMaxTotalStringBytes) {
      return entry.error("the arguments are longer than the limit of {} in all; pass them in a file",
                         to_text(kMaxTotalStringBytes));
    }
    argv.push_back(std::move(word));
  }
  return argv;
}

// Splits a line into words. Quotes and backslashes work as in a shell, and nothing is expanded.
Result<std::vector<std::string>> shell_words(std::string_view line) {
  std::vector<std::string> words;
  bool in_word = false;
  char quote = '\0';
  for (std::size_t at = 0; at < line.size(); ++at) {
    const char c = line[at];
    if (quote == '\0' && is_blank({&c, 1})) {
      in_word = false;
      continue;
    }
    const bool escapes = c == '\\' && quote != '\'' && at + 1 < line.size() &&
                         (quote == '\0' || contains("\"\\$`\n", line.substr(at + 1, 1)));
    if (escapes && line[++at] == '\n') continue;
    if (!std::exchange(in_word, true)) words.emplace_back();
    if (escapes) {
      words.back() += line[at];
    } else if (c == quote) {
      quote = '\0';
    } else if (quote == '\0' && (c == '"' || c == '\'')) {
      quote = c;
    } else {
      words.back() += c;
    }
  }
  if (quote != '\0') return fail(ErrorKind::invalid, "a {} is never closed", quote);
  return words;
}

Result<std::vector<std::string>> read_entrypoint(const Field& field) {
  INSPAN_TRY(words,
             field.is_list() ? read_argv(field) : field.parsed(shell_words, "a command line or a list of words"));
  if (words.empty() || words.front().empty()) return field.error("the program's name is empty");
  Bytes total;
  for (const std::string& word : words) total += size_of(word) + kStringOverhead;
  if (total > kMaxCommandBytes) return field.error("it is longer than the limit of {}", to_text(kMaxCommandBytes));
  return std::move(words);
}

bool is_variable_name(std::string_view name) {
  return is_word(name, "_") && name.size() <= kMaxVariableNameLength && !is_digit(name.front());
}

// An invalid name may contain a value, as in `TOKEN abc=` or `{TOKEN=abc}`, so it is shown only up to its first
// separator.
tl::unexpected<Error> invalid_name_error(std::string_view name, const Field& location) {
  const std::size_t end = name.find_first_of("=: \t\n");
  return location.error(
      "{} is not a variable's name, which has at most {} letters, digits and '_' and does not begin with a digit; "
      "write 'NAME: value' in a mapping and 'NAME=value' elsewhere",
      shown(end == std::string_view::npos ? std::string(name) : fmt::format("{}...", name.substr(0, end + 1))),
      kMaxVariableNameLength);
}

Result<Variable> read_member(const Field& env, const Field& member) {
  if (!is_variable_name(member.key())) return invalid_name_error(member.key(), env.at(member));
  if (member.is_null()) return Variable{member.key(), std::nullopt, env.at(member)};
  INSPAN_TRY(value, read_shell_text(member));
  INSPAN_CHECK(member.with_location(check_names_in_variable(value)));
  return Variable{member.key(), std::move(value), env.at(member)};
}

Bytes size_of(const std::string& name, const std::optional<std::string>& value) {
  return size_of(name) + size_of("=") + (value ? size_of(*value) : Bytes{});
}

Result<> check_size(const std::string& name, const std::optional<std::string>& value) {
  if (size_of(name, value) < kStringLimit) return {};
  return fail(ErrorKind::invalid, "{} and its value must be under the limit of {}; pass it in a file", shown(name),
              to_text(kStringLimit));
}

Result<Variables> read_env(const Field& field) {
  INSPAN_TRY(entries, list_variables(field));
  Variables variables;
  std::map<std::string, int> lines;
  for (const auto& [name, value, location] : entries) {
    if (const auto [first, is_new] = lines.emplace(name, location.line()); !is_new) {
      return location.error("{} is given twice{}; keep one", shown(name),
                            first->second == 0 ? "" : fmt::format(", here and on line {}", first->second));
    }
    INSPAN_CHECK(location.with_location(check_size(name, value)));
    variables.emplace(name, value);
  }
  INSPAN_CHECK(field.with_location(check_sizes(variables)));
  return variables;
}

bj::value write_env(const Variables& variables) {
  bj::object object;
  for (const auto& [name, value] : variables) object[name] = value ? write_text(*value) : bj::value();
  return object;
}

bj::object env_schema() {
  bj::object entry = text_schema();
  entry["pattern"] = "^[A-Za-z_][A-Za-z0-9_]*(=|$)";
  bj::object schema = list_schema({"object", "array"}, std::move(entry));
  schema["propertyNames"].emplace_object()["pattern"] = "^[A-Za-z_][A-Za-z0-9_]*$";
  schema["additionalProperties"] = schema_of({"string", "number", "boolean", "null"});
  return schema;
}

Result<std::string> read_shell(const Field& field) {
  INSPAN_TRY(shell, field.text("sh, bash or an absolute path"));
  if (shell == "sh" || shell == "bash") return shell;
  if (shell.starts_with('/')) return kAbsolutePath.read(field);
  return field.error("{} is not sh or bash; name another shell by its absolute path, such as /bin/zsh", shown(shell));
}

}  // namespace

const Codec<std::vector<std::string>> kCommands = {
    read_commands,
    write_texts,
    [] { return list_schema({"array", "string", "boolean"}, any_scalar_schema()); },
};
const Codec<std::vector<std::string>> kArgv = {
    read_argv,
    write_texts,
    [] { return list_schema({"array"}, any_scalar_schema()); },
};
const Codec<Variables> kEnv = {read_env, write_env, env_schema};
const Codec<std::string> kShell = {read_shell, write_text, [] { return pattern_schema("^(sh$|bash$|/)"); }};
const Codec<std::vector<std::string>> kEntrypoint = {
    read_entrypoint,
    write_texts,
    [] { return list_schema({"array", "string"}, any_scalar_schema()); },
};

Result<std::vector<Variable>> list_variables(const Field& env) {
  if (env.is_scalar()) return env.type_error("a mapping of 'NAME: value' or a list of '- NAME=value'");
  std::vector<Variable> variables;
  for (const Field& child : env.children()) {
    INSPAN_TRY(variable, env.is_list() ? read_variable(child) : read_member(env, child));
    variables.push_back(std::move(variable));
  }
  return variables;
}

Result<Variable> read_variable(const Field& field) {
  INSPAN_TRY(text, field.text("NAME=value or NAME, in quotes if it holds ': '"));
  const std::size_t equals = text.find('=');
  std::string name = text.substr(0, equals);
  if (equals == std::string::npos) {
    // The text is not echoed, because it may be the rest of a value that YAML cut at a comma.
    if (!is_variable_name(name)) return field.error("expected NAME=value, or a NAME of letters, digits and '_'");
    return Variable{std::move(name), std::nullopt, field};
  }
  if (!is_variable_name(name)) return invalid_name_error(name, field);
  std::string value = text.substr(equals + 1);
  INSPAN_CHECK(field.with_location(check_names_in_variable(value)));
  return Variable{std::move(name), std::move(value), field};
}

Result<std::string> look_up_variable(const std::string& name, const VariableLookup& lookup) {
  if (const std::optional<std::string> value = lookup(name)) return escape_template(*value);
  return fail(ErrorKind::invalid, "{} has no value; give it one as NAME=value, or export it where you submit from",
              shown(name));
}

Result<> check_sizes(const Variables& variables) {
  Bytes total;
  for (const auto& [name, value] : variables) {
    INSPAN_CHECK(check_size(name, value));
    total += size_of(name, value) + kStringOverhead;
  }
  if (total <= kMaxTotalStringBytes) return {};
  return fail(ErrorKind::invalid, "the variables are longer than the limit of {} in all; pass some in a file",
              to_text(kMaxTotalStringBytes));
}

Result<> check_sizes(const std::vector<std::string>& commands) {
  Bytes total;
  for (const std::string& command : commands) total += size_of(command);
  if (total <= kMaxCommandBytes) return {};
  return fail(ErrorKind::invalid, "the commands are longer than the limit of {} in all; move them to a script",
              to_text(kMaxCommandBytes));
}

}  // namespace inspan::config
