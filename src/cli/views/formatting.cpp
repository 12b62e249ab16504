#include "cli/views/formatting.h"

#include <array>
#include <cmath>
#include <ctime>
#include <map>

#include "base/os/system.h"
#include "base/text/text.h"

namespace inspan::cli {

Cell status_cell(Status status) {
  Colour colour = Colour::yellow;
  if (status == Status::running) colour = Colour::cyan;
  if (status == Status::done) colour = Colour::green;
  if (status == Status::failed || status == Status::unknown) colour = Colour::red;
  if (status == Status::terminated) colour = Colour::dim;
  return {std::string(name_of(status)), colour};
}

std::string number_text(std::optional<double> number) {
  return number ? to_text(Millicores{std::llround(*number * 1000)}) : kUnknown;
}

std::string size_text(std::optional<Bytes> size) {
  return size ? to_text(*size) : kUnknown;
}

std::string amounts_text(const api::Amounts& amounts) {
  if (amounts.gpus > 0) return number_text(amounts.gpus) + (amounts.gpus == 1 ? " GPU" : " GPUs");
  return number_text(amounts.cpus) + (amounts.cpus == 1 ? " core" : " cores");
}

std::string ago(Time time) {
  const Duration age = std::chrono::floor<std::chrono::seconds>(os::now() - time);
  return age.count() <= 0 ? "now" : to_text(age) + " ago";
}

std::string local_time(Time time) {
  const std::time_t seconds = std::chrono::system_clock::to_time_t(time);
  std::tm parts{};
  ::localtime_r(&seconds, &parts);
  std::array<char, 40> text{};
  std::strftime(text.data(), text.size(), "%F %T", &parts);
  return text.data();
}

std::string devices_text(const std::vector<api::DeviceView>& devices) {
  std::map<std::string, std::vector<std::string>> kinds;
  for (const api::DeviceView& device : devices) {
    std::string kind = device.name + ":" + to_text(nominal_memory({.memory = device.memory_bytes}));
    if (device.shared) {
      kind = fmt::format(
          "{} of {}, with {} and {}", number_text(device.part), device.name, to_text(device.memory_bytes),
          device.compute_percent > 0 ? number_text(device.compute_percent) + "% of its time" : "no time reserved");
      if (device.strict) kind += " at most";
    }
    kinds[kind].push_back(std::to_string(device.index));
  }
  std::vector<std::string> parts;
  parts.reserve(kinds.size());
  for (const auto& [kind, indices] : kinds) {
    const bool one_share = devices.size() == 1 && devices.front().shared;
    parts.push_back(fmt::format("{}{} (GPU {})", one_share ? "" : fmt::format("{} x ", indices.size()), kind,
                                joined(indices, ",")));
  }
  return joined(parts, ", ");
}

std::string grant_text(const api::JobView& job, bool with_used) {
  const bool over = is_final(job.status);
  const auto if_granted = [&](const std::string& text) { return job.node ? text : ""; };
  const auto used = [&](const std::string& text, std::string_view measure) {
    return !with_used || !job.started_at ? "" : text + (over && text != kUnknown ? std::string(measure) : "");
  };
  const auto limit = [&](const std::string& text) { return if_granted(text == kUnknown ? "none" : text); };
  Table table({{""}, {"REQUESTED"}, {"GRANTED"}, {"LIMIT"}, {"USED"}});
  table.add({"  cpu", number_text(job.requested.cpus), if_granted(number_text(job.granted.cpus)),
             limit(number_text(job.limit.cpus)), used(number_text(job.used.cpus), " on average")});
  table.add({"  memory", size_text(job.requested.memory_bytes), if_granted(size_text(job.granted.memory_bytes)),
             limit(size_text(job.limit.memory_bytes)), used(size_text(job.used.memory_bytes), " at its peak")});
  if (job.requested.gpus > 0 || !job.devices.empty()) {
    table.add({"  gpu", number_text(job.requested.gpus), devices_text(job.devices), "",
               used(number_text(job.used.gpus), " on average")});
  }
  std::string text = table.render();
  for (const std::string& reason : job.grant_reasons) text += paragraph("  " + reason, Colour::dim);
  for (const std::string& notice : job.notices) text += paragraph("  note: " + notice, Colour::yellow);
  return text;
}

}  // namespace inspan::cli
