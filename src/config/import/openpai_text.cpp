#include "config/import/openpai_text.h"

#include <algorithm>
#include <functional>

#include "base/text/number.h"

namespace inspan::importing::openpai {
namespace {

// A function that returns the replacement for a <% NAME %>, given the text before it. If it returns nothing, the
// placeholder stays as it is.
using Resolver = std::function<std::optional<std::string>(std::string_view name, std::string_view before)>;

Result<std::string> expand_placeholders(const Field& location, std::string_view text, const Resolver& resolve) {
  std::string result;
  for (std::size_t close = text.find("%>"); close != std::string_view::npos; close = text.find("%>")) {
    const std::size_t open = text.substr(0, close).rfind("<%");
    std::optional<std::string> value;
    result += text.substr(0, std::min(open, close));
    if (open != std::string_view::npos) value = resolve(trimmed(text.substr(open + 2, close - open - 2)), result);
    result += value ? std::string_view(*value) : text.substr(std::min(open, close), close + 2 - std::min(open, close));
    text.remove_prefix(close + 2);
    if (Bytes{std::ssize(result)} > config::kMaxFileSize) return location.error("it expands to too much text");
  }
  return result.append(text);
}

// Returns the scalar at a path such as uri[0] or db.host.
std::optional<Field> value_at(std::optional<Field> field, std::string_view path) {
  std::string dotted(path);
  std::erase(dotted, ']');
  std::ranges::replace(dotted, '[', '.');
  for (const std::string_view step : split(dotted, ".")) {
    if (!field) break;
    if (!field->is_list()) {
      field = field->given(step);
      continue;
    }
    const std::vector<Field> entries = field->children();
    const std::optional<int> index = parse_digits(step);
    field = index && *index < std::ssize(entries) ? std::optional(entries[*index]) : std::nullopt;
  }
  return field && field->is_scalar() ? field : std::nullopt;
}

bool ends_in_single_quotes(std::string_view shell) {
  char quote = 0;
  for (std::size_t i = 0; i < shell.size(); ++i) {
    const char c = shell[i];
    if (c == '\\' && quote != '\'') {
      ++i;
    } else if (c == quote) {
      quote = 0;
    } else if (quote == 0 && (c == '\'' || c == '"')) {
      quote = c;
    } else if (quote == 0 && c == '#' && (i == 0 || is_blank(shell.substr(i - 1, 1)))) {
      i = std::min(shell.find('\n', i), shell.size());
    }
  }
  return quote == '\'';
}

std::string reference_to(const std::string& secret) {
  return "${{ secrets." + secret + " }}";
}

}  // namespace

std::string Expander::new_secret(const Field& source, std::string name) {
  std::ranges::replace_if(name, std::not_fn(is_name_letter), '_');
  if (name.empty() || is_digit(name.front())) name.insert(0, "_");
  while (!secret_names_.insert(name).second) name += '_';
  notes_.add(source, fmt::format("its value is not copied; enter it with `inspan secret set {}`", name));
  return name;
}

// Returns inspan's name for a $secrets.NAME. A job that was exported from OpenPAI has its secrets masked, so the file
// need not define the name.
std::optional<std::string> Expander::secret_named(std::string_view reference) {
  constexpr std::string_view kPrefix = "$secrets.";
  if (!reference.starts_with(kPrefix)) return std::nullopt;
  const std::string path(reference.substr(kPrefix.size()));
  if (secrets_.contains(path)) return secrets_.at(path);
  const std::optional<Field>& all = given_secrets_;
  const std::optional<Field> source = value_at(all, path);
  if (source || (all && all->is_scalar())) return secrets_[path] = new_secret(source.value_or(*all), path);
  return std::nullopt;
}

std::string Expander::as_secret(const Field& source, std::string_view text, const std::string& name) {
  const std::string_view whole = trimmed(text);
  std::optional<std::string> secret;
  if (whole.starts_with("<%") && whole.ends_with("%>"))
    secret = secret_named(trimmed(whole.substr(2, whole.size() - 4)));
  return reference_to(secret ? *secret : new_secret(source, name));
}

// The expansion has two passes, as in OpenPAI, so that a parameter may refer to a secret.
Result<std::string> Expander::command(const Field& field, const Scopes& scopes) {
  INSPAN_TRY(typed, field.text("a command"));
  const auto plain = [&](std::string_view name, std::string_view /*before*/) -> std::optional<std::string> {
    const std::size_t dot = name.find('.');
    const auto scope = scopes.find(name.substr(0, dot));
    const std::optional<Field> value =
        scope == scopes.end() ? std::nullopt : value_at(scope->second, name.substr(dot + 1));
    if (!value || !value->text()) return std::nullopt;
    notes_.mark_handled(*value);
    return *value->text();
  };
  const auto secret = [&](std::string_view name, std::string_view before) -> std::optional<std::string> {
    const std::optional<std::string> ours = secret_named(name);
    if (!ours) {
      notes_.add_shallow(field, fmt::format("{} has no single value, so it is left as it is", shown(name)));
      return std::nullopt;
    }
    env_["SECRET_" + *ours] = reference_to(*ours);
    if (contains(before, "<<"))
      notes_.add_shallow(field, "a secret is now a variable; check that this here-document expands it");
    const std::string variable = "${SECRET_" + *ours + "}";
    return ends_in_single_quotes(before) ? "'\"" + variable + "\"'" : variable;
  };
  INSPAN_TRY(text, expand_placeholders(field, typed, plain));
  return expand_placeholders(field, text, secret);
}

}  // namespace inspan::importing::openpai
