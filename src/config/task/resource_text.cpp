#include "config/task/resource_text.h"

#include <algorithm>
#include <cmath>
#include <map>

#include <boost/describe/enum_from_string.hpp>

#include "base/text/ascii.h"
#include "base/text/number.h"
#include "config/schema/document.h"
#include "config/schema/units.h"

namespace inspan::config {
namespace {

constexpr int kMaxGpus = 1'000'000;
constexpr std::size_t kMaxGpuNameLength = 64;

template <class T>
Result<Range<T>> parse_range(std::string_view text, Result<T> (*parse_bound)(std::string_view),
                             std::string_view reversed_advice = "put the smaller bound first") {
  const std::vector<std::string_view> bounds = split(text, "..");
  const std::string_view low = bounds.front();
  const std::string_view high = bounds.back();
  if (bounds.size() > 2 || contains(text, "...") || (low.empty() && high.empty())) {
    return fail(ErrorKind::invalid, "{} is not a range; write N, LOW..HIGH, LOW.. or ..HIGH", shown(text));
  }
  if (const std::vector<std::string_view> dashed = split(text, "-");
      dashed.size() == 2 && parse_bound(dashed[0]) && parse_bound(dashed[1])) {
    return fail(ErrorKind::invalid, "{} is not a range; write {}", shown(text),
                shown(fmt::format("{}..{}", dashed[0], dashed[1])));
  }
  Range<T> range;
  if (!low.empty()) {
    INSPAN_TRY(min, parse_bound(low));
    range.min = min;
  }
  if (!high.empty()) {
    INSPAN_TRY(max, parse_bound(high));
    range.max = max;
  }
  if (range.min && range.max && *range.min > *range.max) {
    return fail(ErrorKind::invalid, "in {}, {} is more than {}; {}", shown(text), to_text(*range.min),
                to_text(*range.max), reversed_advice);
  }
  return range;
}

// Splits a short form at its colons, and rejects two tokens of the same kind.
class TokenParser {
 public:
  TokenParser(std::string_view text, std::string_view example) : text_(text), example_(example) {}

  Result<std::vector<std::string_view>> all() const {
    std::vector<std::string_view> tokens = split(text_, ":");
    if (std::any_of(tokens.begin(), tokens.end(), [](std::string_view token) { return token.empty(); })) {
      return fail(ErrorKind::invalid, "{} has an empty part; write it like {}", shown(text_), example_);
    }
    return tokens;
  }

  template <class Target, class T>
  Result<> take(std::string_view kind, std::string_view token, Result<T> parsed, Target& target,
                std::string_view advice = "keep one") {
    if (!parsed) return fail(parsed.error());
    if (const auto [first, is_new] = seen_.emplace(kind, token); !is_new) {
      return fail(ErrorKind::invalid, "{} and {} are both {}; {}", shown(first->second), shown(token), kind, advice);
    }
    target = std::move(*parsed);
    return {};
  }

 private:
  std::string_view text_;
  std::string_view example_;
  std::map<std::string_view, std::string_view> seen_;
};

// Parses a token that has a letter but does not begin with one. Such a token is a size, even if it looks like a name,
// as 4090Ti does.
Result<Range<Bytes>> parse_gpu_memory(std::string_view token) {
  if (contains(token, "..") || contains(token, "-") || parse_size(token)) {
    return parse_size_range(token);
  }
  return fail(ErrorKind::invalid,
              "{} is neither a size such as 24GB nor a name; a name begins with a letter, as in RTX4090Ti, and a count "
              "follows a colon, as in H100:2",
              shown(token));
}

}  // namespace

Result<Range<Bytes>> parse_size_range(std::string_view text) {
  const std::string_view low = text.substr(0, text.find(".."));
  if (has_letter(text) && !has_letter(low)) {
    return parse_range(text, parse_size, "a bare number is GB, so give each bound its unit, the smaller first");
  }
  return parse_range(text, parse_size);
}

Result<Range<Millicores>> parse_core_range(std::string_view text) {
  return parse_range(text, parse_cores);
}

Result<int> parse_gpu_count(std::string_view text) {
  const std::optional<double> number = parse_number(text);
  if (number ? *number != std::floor(*number) : contains(text, "/") || contains(text, "%")) {
    return fail(ErrorKind::invalid,
                "{} is not a whole number of GPUs; for part of one write it as in 0.25 or H100:0.5, and not as a range",
                shown(text));
  }
  if (!number) return fail(ErrorKind::invalid, "{} is not a number of GPUs; write one such as 2 or 1..4", shown(text));
  if (*number > kMaxGpus) {
    return fail(ErrorKind::invalid, "{} is more than the limit of {} GPUs", shown(text), kMaxGpus);
  }
  return static_cast<int>(*number);
}

Result<MilliGpus> parse_gpu_amount(std::string_view text) {
  const std::optional<double> number = parse_number(text);
  if (!number || *number > kMaxGpus)
    return fail(ErrorKind::invalid, "{} is not a number of GPUs, such as 8 or 0.5", shown(text));
  const double thousandths = std::round(*number * 1000);
  if (std::abs(thousandths - *number * 1000) > 1e-6) {
    return fail(ErrorKind::invalid, "{} has more than three decimals; GPUs are counted in thousandths", shown(text));
  }
  return MilliGpus{static_cast<std::int64_t>(thousandths)};
}

Result<Share> parse_fraction(std::string_view text) {
  INSPAN_TRY(part, parse_gpu_amount(text));
  if (part < kMinShare || part > kWholeGpu)
    return fail(ErrorKind::invalid, "{} is not a share of a GPU, which is from 0.01 to 1", shown(text));
  return Share{.compute = part};
}

Result<Range<int>> parse_gpu_range(std::string_view text) {
  return parse_range(text, parse_gpu_count);
}

Result<CpuArch> parse_arch(std::string_view text) {
  const std::string word = lower_case(trimmed(text));
  CpuArch arch{};
  if (boost::describe::enum_from_string(word.c_str(), arch)) return arch;
  return fail(ErrorKind::invalid, "{} is not a CPU architecture; write x86 or arm", shown(text));
}

Result<GpuVendor> parse_vendor(std::string_view text) {
  const std::string word = lower_case(trimmed(text));
  if (word == "tpu") return GpuVendor::google;
  if (word == "tt") return GpuVendor::tenstorrent;
  GpuVendor vendor{};
  if (boost::describe::enum_from_string(word.c_str(), vendor)) return vendor;
  return fail(ErrorKind::invalid, "{} is not a vendor; write nvidia, amd, google, intel or tenstorrent", shown(text));
}

Result<std::vector<std::string>> parse_gpu_names(std::string_view text) {
  const auto is_allowed = [](char c) { return is_letter(c) || is_digit(c) || contains("-_.+", {&c, 1}); };
  std::vector<std::string> names;
  for (const std::string_view typed : split(text, ",")) {
    std::string name(typed);
    std::erase(name, ' ');
    while (name.size() <= kMaxGpuNameLength && name.starts_with("tpu-")) name.erase(0, 4);
    if (name.empty()) {
      return fail(ErrorKind::invalid, "{} has an empty name; write names like A100,H100", shown(text));
    }
    if (name.size() > kMaxGpuNameLength || !std::all_of(name.begin(), name.end(), is_allowed)) {
      return fail(ErrorKind::invalid,
                  "{} is not a GPU name; one has at most {} letters, digits and '-_.+', such as H100 or RTX4090",
                  shown(typed), kMaxGpuNameLength);
    }
    names.push_back(std::move(name));
  }
  return names;
}

Result<ComputeCapability> parse_compute_capability(std::string_view text) {
  const std::vector<std::string_view> parts = split(text, ".");
  const auto is_small_number = [](std::string_view part) {
    return !part.empty() && part.size() <= 2 && std::all_of(part.begin(), part.end(), is_digit);
  };
  if (parts.size() > 2 || !std::all_of(parts.begin(), parts.end(), is_small_number)) {
    return fail(ErrorKind::invalid, "{} is not a compute capability; write one such as 8.0", shown(text));
  }
  const auto number = [](std::string_view part) { return static_cast<int>(*parse_number(part)); };
  return ComputeCapability{number(parts[0]), parts.size() == 2 ? number(parts[1]) : 0};
}

Result<CpuRequest> parse_cpu(std::string_view text) {
  CpuRequest cpu{.count = kDefaultCores};
  TokenParser tokens(text, "4, 2..8 or arm:4");
  INSPAN_TRY(all, tokens.all());
  for (const std::string_view token : all) {
    if (is_letter(token.front())) {
      INSPAN_CHECK(tokens.take("architectures", token, parse_arch(token), cpu.arch));
    } else {
      INSPAN_CHECK(tokens.take("counts", token, parse_core_range(token), cpu.count, "write a range as LOW..HIGH"));
    }
  }
  return cpu;
}

Result<GpuRequest> parse_gpu(std::string_view text) {
  GpuRequest gpu;
  TokenParser tokens(text, "1, H100:8 or A100,H100:40GB..:2");
  INSPAN_TRY(all, tokens.all());
  for (const std::string_view token : all) {
    if (const Result<GpuVendor> vendor = parse_vendor(token)) {
      INSPAN_CHECK(tokens.take("vendors", token, vendor, gpu.vendor));
    } else if (is_letter(token.front()) || token.front() == ',') {
      INSPAN_CHECK(tokens.take("names", token, parse_gpu_names(token), gpu.names, "join them with a comma"));
    } else if (has_letter(token)) {
      INSPAN_CHECK(tokens.take("sizes", token, parse_gpu_memory(token), gpu.memory, "write a range as LOW..HIGH"));
    } else if (const std::optional<double> number = parse_number(token); number > 0 && number < 1) {
      INSPAN_CHECK(tokens.take("counts", token, parse_fraction(token), gpu.share,
                               "for a share of several GPUs, write 'count' and 'share'"));
      gpu.count = {1, 1};
    } else {
      INSPAN_CHECK(tokens.take("counts", token, parse_gpu_range(token), gpu.count,
                               "write a range as LOW..HIGH, memory as 24GB and a name as RTX4090"));
    }
  }
  return gpu;
}

}  // namespace inspan::config
