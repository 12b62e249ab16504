#include "config/task/transfers.h"

#include <algorithm>
#include <cctype>

#include "base/os/file.h"
#include "base/text/ascii.h"
#include "base/text/template.h"
#include "config/schema/codecs.h"
#include "config/task/idleness.h"
#include "config/task/paths.h"

namespace inspan::config {
namespace {

constexpr std::size_t kMaxPaths = 1000;
constexpr std::size_t kMaxGitArgumentLength = 2048;

struct SourceAndPath {
  std::string_view source;
  std::optional<std::string_view> path;
};

// Splits SOURCE[:PATH]. Any colon before the offset `from` belongs to the source.
Result<SourceAndPath> split_source_and_path(std::string_view typed, std::size_t from, const Field& location) {
  const std::size_t colon = typed.find(':', from);
  if (colon == std::string_view::npos) return SourceAndPath{typed};
  if (contains(typed.substr(colon + 1), ":")) {
    return location.error("there is more than one ':'; write a path that has one in the mapping form");
  }
  return SourceAndPath{trimmed(typed.substr(0, colon)), trimmed(typed.substr(colon + 1))};
}

const Table<FileMapping>& file_table() {
  static const Table<FileMapping> table = {
      .rows = {row("local_path", &FileMapping::local_path, kLocalPath, "Your file or folder, relative to this file"),
               row("path", &FileMapping::path, kJobPath, "Its path in the job, relative to where the job starts")},
      .required = {"local_path", "path"},
  };
  return table;
}

Result<FileMapping> read_file(const Field& field) {
  if (field.is_mapping()) return file_table().read(field);
  INSPAN_TRY(typed, field.text("LOCAL or LOCAL:PATH"));
  INSPAN_TRY(pair, split_source_and_path(typed, 0, field));
  INSPAN_TRY(local, local_path(pair.source, field));
  INSPAN_TRY(path, job_path(pair.path.value_or(pair.source), field));
  return FileMapping{local, path};
}

constexpr Codec<FileMapping> kFile = {
    read_file,
    [](const FileMapping& file) { return file_table().write(file); },
    [] { return file_table().schema({"string", "object"}); },
};

// Guards against argument injection, since git would take a leading dash for an option.
bool is_safe_git_argument(std::string_view text) {
  const auto is_visible = [](char c) { return static_cast<unsigned char>(c) > ' ' && c != '\x7f'; };
  return !text.empty() && text.size() <= kMaxGitArgumentLength && !text.starts_with('-') &&
         std::all_of(text.begin(), text.end(), is_visible);
}

// Validates a repository's URL. The URL is not echoed, since it may contain a token. The form NAME::ADDRESS is
// rejected, because it would make git run a remote helper program.
Result<std::string> parse_url(std::string_view url) {
  const bool names_helper = contains(url, "::") && is_word(url.substr(0, url.find("::")), "+.-");
  if (is_safe_git_argument(url) && !names_helper) return std::string(url);
  return fail(ErrorKind::invalid, "expected a URL such as https://host/team/repo or git@host:team/repo");
}

Result<std::string> parse_branch(std::string_view branch) {
  if (is_safe_git_argument(branch) && !contains(branch, "..") &&
      branch.find_first_of("~^:?*[\\") == std::string_view::npos) {
    return std::string(branch);
  }
  return fail(ErrorKind::invalid, "{} is not the name of a branch", shown(branch));
}

Result<std::string> parse_hash(std::string_view typed) {
  std::string hash = lower_case(typed);
  if (hash.size() >= 4 && hash.size() <= 64 && hash.find_first_not_of("0123456789abcdef") == std::string::npos)
    return hash;
  return fail(ErrorKind::invalid, "{} is not a commit's hash, which has 4 to 64 hex digits", shown(typed));
}

template <Result<std::string> (*Parse)(std::string_view)>
constexpr Codec<std::string> kParsed = {
    [](const Field& field) { return field.parsed(Parse, "a single value"); },
    write_text,
    any_scalar_schema,
};

std::vector<std::string> if_exists_words() {
  return {"error", "skip"};
}

const Table<Repo>& repo_table() {
  static const Table<Repo> table = {{
      row("local_path", &Repo::local_path, kLocalPath, "Your repository, relative to this file"),
      row("url", &Repo::url, kParsed<parse_url>, "In place of local_path: where to clone it from"),
      row("branch", &Repo::branch, kParsed<parse_branch>, "The branch to check out"),
      row("hash", &Repo::hash, kParsed<parse_hash>, "The commit to check out"),
      row("path", &Repo::path, kJobPath, "Its path in the job; where the job starts when left out"),
      row("if_exists", &Repo::skip_if_exists, kChoice<bool, if_exists_words>,
          "What to do if the path has files; error when left out"),
  }};
  return table;
}

// Returns an offset that is past the colons of a URL's scheme, host and port, or 0 for a local path.
std::size_t past_url_colons(std::string_view typed) {
  const std::size_t colon = typed.find(':');
  if (colon == std::string_view::npos) return 0;
  if (typed.substr(colon).starts_with("://")) return typed.find('/', colon + 3);
  const std::string_view start = typed.substr(0, colon);
  return contains(start, "@") && !contains(start, "/") ? colon + 1 : 0;
}

Result<Repo> read_short_repo(const Field& field) {
  INSPAN_TRY(typed, field.text("LOCAL[:PATH] or URL[:PATH]"));
  const std::size_t from = past_url_colons(typed);
  INSPAN_TRY(pair, split_source_and_path(typed, from, field));
  INSPAN_TRY(source, from == 0 ? local_path(pair.source, field) : field.with_location(parse_url(pair.source)));
  INSPAN_TRY(path, job_path(pair.path.value_or("."), field));
  return from == 0 ? Repo{.local_path = source, .path = path} : Repo{.url = source, .path = path};
}

Result<Repo> read_repo(const Field& field) {
  if (!field.is_mapping()) return read_short_repo(field);
  INSPAN_TRY(repo, repo_table().read(field));
  if (repo.local_path.has_value() == repo.url.has_value()) return field.error("give one of 'local_path' and 'url'");
  return std::move(repo);
}

constexpr Codec<Repo> kRepo = {
    read_repo,
    [](const Repo& repo) { return repo_table().write(repo); },
    [] { return repo_table().schema({"string", "object"}); },
};

using Repos = ListOf<Repo, kRepo, 100>;

Result<std::vector<Repo>> read_repos(const Field& field) {
  INSPAN_TRY(repos, Repos::read(field));
  INSPAN_CHECK(check_distinct(field, repos, [](const Repo& repo) { return "the path " + shown(repo.path); }));
  return std::move(repos);
}

Result<std::string> read_output_path(const Field& field) {
  INSPAN_TRY(path, field.text("a path"));
  INSPAN_CHECK(field.with_location(check_path(path)));
  if (path.find_first_of("*?") != std::string::npos) {
    return field.error("{} is a pattern, which is not expanded; name the file, or a folder that the job writes into",
                       shown(path));
  }
  const std::string plain = with_array_index(path, 0);
  for (std::size_t sign = plain.find('$'); sign != std::string::npos; sign = plain.find('$', sign + 1)) {
    if (plain[sign + 1] == '{' || std::isupper(static_cast<unsigned char>(plain[sign + 1])) != 0)
      return field.error("{} has a variable, and only $INSPAN_ARRAY_INDEX is expanded there", shown(path));
  }
  if (has_dot_dot(path) || path.starts_with('~')) {
    return field.error("{} is not an absolute path, or one below where the job starts, without '..'", shown(path));
  }
  return path;
}

constexpr Codec<std::string> kOutputPath = {read_output_path, write_text, text_schema};

struct Output {
  std::string path;
  bool optional = false;
};

const Table<Output>& output_table() {
  static const Table<Output> table = {
      .rows = {row("path", &Output::path, kOutputPath,
                   "A file or folder, absolute or relative to where the job starts"),
               row("optional", &Output::optional, kBoolean,
                   "Whether the run may be done without it; false when left out")},
      .required = {"path"},
  };
  return table;
}

constexpr Codec<Output> kOutput = {
    [](const Field& field) {
      if (field.is_mapping()) return output_table().read(field);
      return read_output_path(field).map([](std::string path) { return Output{std::move(path)}; });
    },
    [](const Output& output) { return output.optional ? output_table().write(output) : write_text(output.path); },
    [] { return output_table().schema({"string", "object"}); },
};

using Outputs = ListOf<Output, kOutput, kMaxPaths>;

Result<> read_outputs(const Field& field, RunSpec& spec) {
  INSPAN_TRY(outputs, Outputs::read(field));
  spec.outputs.clear();
  spec.optional_outputs.clear();
  for (const Output& output : outputs) {
    const auto contradicts = [&](const Output& other) {
      return other.path == output.path && other.optional != output.optional;
    };
    if (std::ranges::any_of(outputs, contradicts))
      return field.error("{} is given both as optional and not; keep one", shown(output.path));
    spec.outputs.push_back(output.path);
    if (output.optional) spec.optional_outputs.push_back(output.path);
  }
  return {};
}

bj::value write_outputs(const RunSpec& spec) {
  std::vector<Output> outputs;
  outputs.reserve(spec.outputs.size());
  for (const std::string& path : spec.outputs)
    outputs.push_back({path, std::ranges::count(spec.optional_outputs, path) > 0});
  return Outputs::write(outputs);
}

const Table<Checkpoint>& checkpoint_table() {
  static const Table<Checkpoint> table = {
      .rows = {row("path", &Checkpoint::path, kOutputPath,
                   "A file or folder, absolute or relative to where the job starts"),
               row("every", &Checkpoint::every, kAtLeastOneSecond,
                   "How often to save what has changed; 1m when left out")},
      .required = {"path"},
  };
  return table;
}

Result<> read_checkpoint(const Field& field, RunSpec& spec) {
  if (field.is_mapping())
    return checkpoint_table().read(field).map([&](Checkpoint checkpoint) { spec.checkpoint = std::move(checkpoint); });
  if (const std::optional<bool> on = field.as_boolean()) {
    if (*on) return field.error("name the file or folder that the job saves its work in, such as ckpt");
    spec.checkpoint.reset();
    return {};
  }
  INSPAN_TRY(path, read_output_path(field));
  // A path from --checkpoint keeps the file's `every`.
  if (!spec.checkpoint) spec.checkpoint.emplace();
  spec.checkpoint->path = std::move(path);
  return {};
}

}  // namespace

const Codec<std::vector<FileMapping>> kFiles = ListOf<FileMapping, kFile, kMaxPaths>::kCodec;
const Codec<std::vector<Repo>> kRepos = {read_repos, Repos::write, Repos::schema};

Result<> apply_repos(const Field& values, const FlagValues& /*all*/, RunSpec& spec) {
  INSPAN_TRY(repos, read_repos(values));
  for (Repo& repo : repos) {
    if (repo.local_path) repo.local_path = normalized_path(os::absolute(*repo.local_path));
  }
  spec.repos = std::move(repos);
  return {};
}

Row<RunSpec> outputs_row() {
  return {"outputs",
          "Files and folders to save to the server when a job ends. The run fails without one that is not optional",
          Outputs::schema, read_outputs, write_outputs};
}

Row<RunSpec> checkpoint_row() {
  return {
      "checkpoint", "A file or folder that is saved while the job runs, and put back for each attempt",
      [] { return checkpoint_table().schema({"string", "boolean", "object"}); }, read_checkpoint,
      [](const RunSpec& spec) { return spec.checkpoint ? checkpoint_table().write(*spec.checkpoint) : bj::value(); }};
}

}  // namespace inspan::config
