// `inspan cp` lists a run's saved outputs, or copies them to this machine.
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "base/text/text.h"
#include "cli/commands.h"
#include "cli/imports.h"
#include "cli/views/formatting.h"
#include "protocol/api/files.h"
#include "protocol/bundle/bundle.h"
#include "protocol/bundle/unpacker.h"
#include "term/progress_line.h"

namespace inspan::cli {
namespace {

using bundle::Entry;
using bundle::Kind;
using Entries = std::vector<Entry>;

struct CpArgs : CommonArgs {
  std::string source;
  std::optional<std::string> destination;
  std::optional<int> job;
  std::optional<int> attempt;
  bool checkpoint = false;
  bool list = false;
  bool force = false;
};

// A snapshot has all its entries in one folder, whose name means nothing to a user.
void drop_top_folder(Entries& entries) {
  if (entries.empty()) return;
  const std::string top = entries.front().path;
  entries.erase(entries.begin());
  for (Entry& entry : entries) entry.path = bundle::rebase_path(entry.path, top, "");
}

// Keeps the entry of that name, which comes first, and what is inside it.
Result<> select(Entries& entries, const std::string& name, const std::string& run) {
  const std::string inside = name + "/";
  if (std::ranges::find(entries, name, &Entry::path) == entries.end()) {
    return fail(ErrorKind::not_found, "the outputs of {0} have no {1}; `inspan cp {0} --list` shows them", run,
                bundle::in_quotes(name));
  }
  std::erase_if(entries, [&](const Entry& entry) { return entry.path != name && !entry.path.starts_with(inside); });
  return {};
}

// Rewrites the entries' paths for the destination as cp does: into a folder that exists, or else under the
// destination's own name. Returns the folder that the paths are now relative to.
std::string retarget_entries(Entries& entries, const std::string& name, const std::string& destination) {
  std::error_code code;
  const bool into = destination.ends_with('/') || std::filesystem::is_directory(destination, code);
  const std::string top(bundle::base_name(into ? name : destination));
  for (Entry& entry : entries) entry.path = bundle::rebase_path(entry.path, name, top);
  return into ? destination : os::parent_of(destination);
}

std::string path_at(const std::string& folder, const Entry& entry) {
  return bundle::path_in(folder == "." ? "" : folder, entry.path);
}

Result<> check_nothing_in_the_way(const Entries& entries, const std::string& folder) {
  for (const Entry& entry : entries) {
    const std::string path = path_at(folder, entry);
    struct stat status{};
    if (::lstat(path.c_str(), &status) != 0 || (S_ISDIR(status.st_mode) && entry.kind == Kind::folder)) continue;
    return fail(ErrorKind::conflict, "{} exists, so nothing was copied; --force overwrites", bundle::in_quotes(path));
  }
  return {};
}

std::vector<api::OutputEntry> views_of(const Entries& entries, const std::string& folder) {
  std::vector<api::OutputEntry> views;
  views.reserve(entries.size());
  for (const Entry& entry : entries) {
    api::OutputEntry& view = views.emplace_back(api::OutputEntry{printable(path_at(folder, entry)),
                                                                 entry.kind == Kind::folder ? "folder" : "file",
                                                                 entry.size, fmt::format("{:03o}", entry.mode)});
    if (entry.time > 0) view.modified_at = Time(std::chrono::floor<Duration>(std::chrono::nanoseconds(entry.time)));
    if (entry.kind == Kind::link) {
      view.type = "link";
      view.target = printable(entry.target);
    }
  }
  return views;
}

void print_list(const std::vector<api::OutputEntry>& views) {
  Table table({{"SIZE", Fit::right}, {"MODIFIED"}, {"PATH"}});
  for (const api::OutputEntry& view : views) {
    table.add({view.type == "file" ? to_text(view.size_bytes) : kUnknown,
               view.modified_at ? local_time(*view.modified_at) : kUnknown,
               view.path + (view.type == "folder" ? "/" : "") + (view.target ? " -> " + *view.target : "")});
  }
  print(table.render());
}

Result<> copy(const Entries& entries, const std::string& folder, const bundle::Fetch& fetch, bool quietly) {
  Bytes total;
  for (const Entry& entry : entries) total += entry.size;
  const mode_t mask = ::umask(0);
  ::umask(mask);
  bundle::Unpacker unpacker(folder, static_cast<int>(mask));
  term::ProgressLine progress;
  Bytes done;
  const bundle::Fetch with_progress = [&](const std::vector<bundle::ChunkRef>& needs) {
    progress.show("copying", done, total);
    for (const bundle::ChunkRef& need : needs) done += need.size;
    return fetch(needs);
  };
  INSPAN_CHECK(bundle::stream_to(entries, with_progress, unpacker));
  INSPAN_CHECK(unpacker.finish());
  progress.clear();
  if (quietly) return {};
  print(fmt::format("Copied {} ({}) to {}\n", counted(std::ranges::count(entries, Kind::file, &Entry::kind), "file"),
                    to_text(total), printable(folder)));
  return {};
}

Result<int> cp(const CpArgs& args) {
  const std::size_t colon = std::min(args.source.find(':'), args.source.size());
  const std::string run = args.source.substr(0, colon);
  const std::string name = bundle::output_name(args.source.substr(std::min(colon + 1, args.source.size())));
  if (run.empty() || run.find('/') != std::string::npos || run.starts_with('.')) {
    return fail(ErrorKind::invalid,
                "cp copies only from a run, given as RUN or RUN:PATH; to send files to a run, use `files` in its task");
  }
  if (args.destination && (args.list || args.destination->empty())) {
    return fail(ErrorKind::invalid, "{}", args.list ? "--list copies nothing, so it takes no DEST" : "DEST is empty");
  }
  if (args.checkpoint && args.attempt)
    return fail(ErrorKind::invalid, "only a run's latest checkpoint is kept, so --checkpoint takes no --attempt");
  INSPAN_TRY(client, Client::open(args.project));
  INSPAN_TRY(
      outputs,
      client->call(api::kOutputs,
                   {.run = run, .job = args.job.value_or(0), .attempt = args.attempt, .checkpoint = args.checkpoint}));
  if (outputs.jobs > 1 && !args.job)
    note(fmt::format("these are {} of job 0 of {}; --job selects another job",
                     args.checkpoint ? "only the saved files" : "the outputs", outputs.jobs));

  const api::OutputParams exactly{to_text(outputs.key.run), {}, outputs.key.job, outputs.key.number, args.checkpoint};
  const bundle::Fetch fetch = [&](const std::vector<bundle::ChunkRef>& needs) -> Result<bundle::Batch> {
    INSPAN_TRY(response, client->call(api::kOutputChunks, exactly, {bundle::hashes_of(needs)}));
    return bundle::decode_batch(response.body);
  };
  bundle::SizeTally tally = bundle::SizeTally::of_outputs(outputs.size);
  INSPAN_TRY(entries, bundle::load(outputs.bundle, fetch, tally));
  if (args.checkpoint) drop_top_folder(entries);
  if (!name.empty()) INSPAN_CHECK(select(entries, name, run));

  std::string folder = args.destination.value_or(".");
  if (!args.list) {
    if (!name.empty()) folder = retarget_entries(entries, name, folder);
    if (!args.force) INSPAN_CHECK(check_nothing_in_the_way(entries, folder));
    INSPAN_CHECK(copy(entries, folder, fetch, args.json));
  }
  if (args.json) {
    print_json(views_of(entries, folder));
  } else if (args.list) {
    print_list(views_of(entries, folder));
  }
  return 0;
}

}  // namespace

flags::Command cp_command() {
  const auto args = std::make_shared<CpArgs>();
  return with_common_flags(
      {.name = "cp",
       .summary = "Copy a run's saved outputs to this machine",
       .examples = "Examples:\n  inspan cp train --list\n  inspan cp train results/\n  inspan cp train:out/model.pt .",
       .options = {{"RUN", &args->source, "", "A run's name or id, or RUN:PATH for one file or folder of its outputs",
                    true, flags::Completion::runs},
                   {"DEST", &args->destination, "", "Where to copy to (default: the current folder)", false,
                    flags::Completion::files},
                   {"--job", &args->job, "N", "Which of the run's jobs (default: 0)"},
                   {"--attempt", &args->attempt, "N", "Which attempt, from 1 (default: the latest)"},
                   {"--checkpoint", &args->checkpoint, "",
                    "Take the files that were last saved for the run's next attempt, even while it runs"},
                   {"-l,--list", &args->list, "", "List the outputs, and copy nothing"},
                   {"-f,--force", &args->force, "", "Overwrite files that exist"}}},
      args, cp);
}

}  // namespace inspan::cli
