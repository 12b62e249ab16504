#include "config/import/batch_directives.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <sstream>

#include <fmt/core.h>

#include "base/text/ascii.h"
#include "config/schema/units.h"
#include "config/task/names.h"

namespace inspan::importing {
namespace {

using Number = std::optional<std::int64_t>;

constexpr std::int64_t kMaxNumber = 100'000'000;

Number number_in(std::string_view text) {
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || number < 0 || number > kMaxNumber)
    return std::nullopt;
  return number;
}

std::pair<std::string_view, std::string_view> split_once(std::string_view text, char separator) {
  const std::size_t at = std::min(text.find(separator), text.size());
  return {text.substr(0, at), text.substr(std::min(at + 1, text.size()))};
}

// The resources that a script asks for. Each setter returns whether it understood the value.
class BatchRequest {
 public:
  bool set_nodes(std::string_view text) { return set(nodes_, text); }
  bool set_cpus(std::string_view text) { return set(cpus_per_task_, text); }
  bool set_tasks(std::string_view text) { return set(tasks_, text); }
  bool set_tasks_per_node(std::string_view text) { return set(tasks_per_node_, text); }

  // The text is COUNT or LEAST-MOST.
  bool set_node_range(std::string_view text) {
    const auto [least, most] = split_once(text, '-');
    max_nodes_.reset();
    return set(nodes_, least) && (most.empty() || set(max_nodes_, most));
  }

  bool set_requeue(bool requeues) {
    requeues_ = requeues;
    return true;
  }

  // The text is COUNT, MODEL:COUNT or MODEL, or is empty for one GPU of any model.
  bool set_gpus(std::string_view text, bool in_all = false) {
    const auto [first, second] = split_once(text, ':');
    const bool has_model = !first.empty() && !number_in(first);
    const std::string_view count = has_model ? second : text;
    if ((has_model && !is_word(first, "-_.")) || !set(gpus_, count.empty() ? "1" : count)) return false;
    gpu_model_ = has_model && is_letter(first.front()) ? std::string(first) + ":" : "";
    gpus_in_all_ = in_all;
    return true;
  }

  // A bare number has the unit `default_unit`, and is not understood if that is empty.
  bool set_memory(std::string_view text, std::string_view default_unit, bool per_cpu = false) {
    const std::size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
    std::string unit = lower_case(digits == text.size() ? default_unit : text.substr(digits));
    if (unit.ends_with('b')) unit.pop_back();
    const std::size_t power = unit.size() == 1 ? std::string_view("kmgt").find(unit) : std::string_view::npos;
    if (power == std::string_view::npos || number_in(text.substr(0, digits)).value_or(0) == 0) return false;
    memory_ = number_in(text.substr(0, digits));
    memory_unit_ = std::string(1, std::string_view("KMGT").at(power)) + "B";
    memory_per_cpu_ = per_cpu;
    return true;
  }

  // `clock` has up to three parts between colons, and one unit of the last part is `last_unit` seconds.
  bool set_time(std::string_view clock, std::int64_t last_unit) {
    const std::vector<std::string_view> parts = split(clock, ":");
    if (parts.size() > 3 || !std::ranges::all_of(parts, [](auto part) { return number_in(part).has_value(); }))
      return false;
    std::int64_t seconds = 0;
    for (const std::string_view part : parts) seconds = seconds * 60 + *number_in(part);
    seconds_ = seconds * last_unit;
    return true;
  }

  bool set_slurm_time(std::string_view text) {
    const std::optional<Duration> time = config::parse_slurm_time(text);
    if (time) seconds_ = std::chrono::floor<std::chrono::seconds>(*time).count();
    return time.has_value();
  }

  // The text is FIRST-LAST, perhaps with %LIMIT.
  bool set_array(std::string_view text) {
    const auto [range, limit] = split_once(text, '%');
    const auto [first, last] = split_once(range, '-');
    if (!number_in(first) || !number_in(last) || (!limit.empty() && !number_in(limit))) return false;
    array_ = fmt::format("{}..{}{}{}", first, last, limit.empty() ? "" : " --array-limit ", limit);
    return true;
  }

  bool set_name(std::string_view text) {
    if (text.empty() || !is_letter(text.front())) return false;
    name_ = config::run_name_like(text);
    return true;
  }

  std::vector<std::string> flags() const {
    const std::int64_t nodes = std::max<std::int64_t>(nodes_.value_or(1), 1);
    const auto on_each_node = [nodes](std::int64_t all) { return (all + nodes - 1) / nodes; };
    const std::int64_t cpus = cpus_per_task_.value_or(1) * tasks_per_node_.value_or(on_each_node(tasks_.value_or(1)));
    std::vector<std::string> flags;
    if (gpus_ > 0) flags.push_back(fmt::format("--gpu {}{}", gpu_model_, gpus_in_all_ ? on_each_node(*gpus_) : *gpus_));
    if (cpus_per_task_ || tasks_per_node_ || tasks_) flags.push_back(fmt::format("--cpu {}", cpus));
    if (memory_) {
      const std::int64_t copies = memory_per_cpu_ ? std::min(cpus, kMaxNumber) : 1;
      flags.push_back(fmt::format("--memory {}{}", *memory_ * copies, memory_unit_));
    }
    // A total of GPUs or tasks has been divided among the least number of nodes, so more nodes would exceed it.
    const bool has_totals = gpus_in_all_ || (tasks_ && !tasks_per_node_);
    if (max_nodes_ > nodes && !has_totals) {
      flags.push_back(fmt::format("--nodes {}..{}", nodes, *max_nodes_));
    } else if (nodes > 1) {
      flags.push_back(fmt::format("--nodes {}", nodes));
    }
    // Slurm requeues a job after a node's failure or a preemption, but not at its time limit.
    if (requeues_) flags.emplace_back("--retry interruption");
    if (seconds_ > 0) flags.push_back("--max-duration " + exact_duration());
    if (!array_.empty()) flags.push_back("--array " + array_);
    if (!name_.empty()) flags.push_back("--name " + name_);
    return flags;
  }

 private:
  static bool set(Number& field, std::string_view text) {
    const Number number = number_in(text);
    if (number) field = number;
    return number.has_value();
  }

  std::string exact_duration() const {
    std::string text;
    for (const auto& [count, unit] :
         {std::pair(seconds_ / 3600, 'h'), {seconds_ / 60 % 60, 'm'}, {seconds_ % 60, 's'}}) {
      if (count > 0) text += fmt::format("{}{}", count, unit);
    }
    return text;
  }

  Number nodes_;
  Number max_nodes_;
  bool requeues_ = false;
  Number cpus_per_task_;
  Number tasks_;
  Number tasks_per_node_;
  Number gpus_;
  std::string gpu_model_;  // The model and a colon, or nothing.
  bool gpus_in_all_ = false;
  Number memory_;
  std::string memory_unit_;
  bool memory_per_cpu_ = false;
  std::int64_t seconds_ = 0;
  std::string array_;
  std::string name_;
};

// Parses every part of a list, even after a failure, and returns whether all were understood.
template <class Parse>
bool parse_each(std::string_view text, std::string_view separator, const Parse& parse) {
  const std::vector<std::string_view> parts = split(text, separator);
  return std::ranges::count_if(parts, parse) == std::ssize(parts);
}

bool parse_slurm_option(BatchRequest& request, std::string_view option, std::string_view value) {
  if (option == "--gres") {
    return parse_each(value, ",", [&](std::string_view resource) {
      const auto [kind, amount] = split_once(resource, ':');
      return kind == "gpu" && request.set_gpus(amount);
    });
  }
  if (option == "--gpus-per-node") return request.set_gpus(value);
  if (option == "--gpus" || option == "-G") return request.set_gpus(value, true);
  if (option == "--cpus-per-task" || option == "-c") return request.set_cpus(value);
  if (option == "--ntasks" || option == "-n") return request.set_tasks(value);
  if (option == "--ntasks-per-node") return request.set_tasks_per_node(value);
  if (option == "--nodes" || option == "-N") return request.set_node_range(value);
  if (option == "--requeue" || option == "--no-requeue") return request.set_requeue(option == "--requeue");
  if (option == "--mem" || option == "--mem-per-cpu") return request.set_memory(value, "m", option != "--mem");
  if (option == "--time" || option == "-t") return request.set_slurm_time(value);
  if (option == "--array" || option == "-a") return request.set_array(value);
  return (option == "--job-name" || option == "-J") && request.set_name(value);
}

bool parse_pbs_resource(BatchRequest& request, std::string_view resource) {
  if (resource.starts_with("walltime=")) return request.set_time(split_once(resource, '=').second, 1);
  return parse_each(resource, ":", [&](std::string_view part) {
    const auto [name, value] = split_once(part, '=');
    if (name == "select" || name == "nodes") return request.set_nodes(value);
    if (name == "ncpus" || name == "ppn") return request.set_cpus(value);
    if (name == "ngpus" || name == "gpus") return request.set_gpus(value);
    return name == "mem" && request.set_memory(value, "");
  });
}

bool parse_pbs_option(BatchRequest& request, std::string_view option, std::string_view value) {
  if (option == "-l") return parse_each(value, ",", [&](auto each) { return parse_pbs_resource(request, each); });
  if (option == "-J" || option == "-t") return request.set_array(value);
  return option == "-N" && request.set_name(value);
}

bool parse_lsf_option(BatchRequest& request, std::string_view option, std::string_view value) {
  if (option == "-gpu") {
    const std::size_t count = value.find("num=");
    return request.set_gpus(
        count == std::string_view::npos ? "" : value.substr(count + 4, value.find_first_of(":/", count) - count - 4));
  }
  if (option == "-n") return request.set_tasks(split_once(value, ',').first);
  if (option == "-nnodes") return request.set_nodes(value);
  // The unit of a bare number is a setting of each site.
  if (option == "-M") return request.set_memory(value, "");
  if (option == "-W") return request.set_time(value, 60);
  if (option != "-J") return false;
  const auto [name, array] = split_once(value, '[');
  std::string range(array);
  std::erase(range, ']');
  return request.set_name(name) && (range.empty() || request.set_array(range));
}

// The syntax of the directives of one scheduler: Slurm, PBS or LSF.
struct Dialect {
  std::string_view marker;
  std::string_view variable_prefix;
  bool joins_short_values;  // A short option's value may follow it without a space, as in -N2.
  bool (*parse_option)(BatchRequest&, std::string_view option, std::string_view value);
};

constexpr std::array kDialects{Dialect{"#SBATCH", "SLURM_", true, parse_slurm_option},
                               Dialect{"#PBS", "PBS_", true, parse_pbs_option},
                               Dialect{"#BSUB", "LSB_", false, parse_lsf_option}};

void parse_options(const Dialect& dialect, const std::vector<std::string>& words, BatchRequest& request,
                   std::vector<std::string>& untranslated) {
  for (std::size_t at = 0; at < words.size(); ++at) {
    const std::string_view word = words[at];
    if (word.size() < 2 || !word.starts_with('-')) continue;
    auto [option, value] = split_once(word, '=');
    if (!word.starts_with("--") && dialect.joins_short_values) {
      option = word.substr(0, 2);
      value = word.substr(2);
    }
    if (value.empty() && at + 1 < words.size() && !words[at + 1].starts_with('-')) value = words[++at];
    if (!dialect.parse_option(request, option, value) && std::ranges::count(untranslated, option) == 0)
      untranslated.emplace_back(option);
  }
}

}  // namespace

std::vector<std::string> words_before_comment(std::string_view line) {
  std::vector<std::string> words;
  std::istringstream text{std::string(line)};
  for (std::string word; text >> word && !word.starts_with('#');) {
    std::erase_if(word, [](char each) { return each == '"' || each == '\''; });
    words.push_back(word);
  }
  return words;
}

std::optional<BatchDirectives> read_batch_directives(std::string_view script) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (script.starts_with(kByteOrderMark)) script.remove_prefix(kByteOrderMark.size());
  const Dialect* dialect = nullptr;
  BatchRequest request;
  std::vector<std::string> untranslated;
  for (const std::string_view line : split(script, "\n")) {
    if (!is_blank(line) && !line.starts_with('#')) break;
    const std::string_view marker = line.substr(0, line.find_first_of(" \t"));
    const auto* const named = std::ranges::find(kDialects, marker, &Dialect::marker);
    if (named == kDialects.end() || (dialect != nullptr && dialect != named)) continue;
    dialect = named;
    parse_options(*dialect, words_before_comment(line.substr(marker.size())), request, untranslated);
  }
  if (dialect == nullptr) return std::nullopt;
  return BatchDirectives{std::string(dialect->marker), std::string(dialect->variable_prefix), request.flags(),
                         std::move(untranslated)};
}

}  // namespace inspan::importing
