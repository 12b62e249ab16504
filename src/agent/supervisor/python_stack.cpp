#include "agent/supervisor/python_stack.h"

#include <algorithm>
#include <ranges>
#include <string>
#include <vector>

#include "base/os/digest.h"
#include "base/text/text.h"

namespace inspan::supervisor {
namespace {

// Returns the frames of the main thread, or else of the first, from the innermost on. A frame is "name (file:line)".
std::vector<std::string> main_frames(std::string_view dump) {
  constexpr std::string_view kIndent = "    ";
  std::vector<std::string> frames;
  bool is_wanted = false;
  for (const auto piece : std::views::split(dump, '\n')) {
    const std::string_view line(piece.begin(), piece.end());
    if (line.starts_with("Thread ")) {
      is_wanted = frames.empty() || line.ends_with("\"MainThread\"");
      if (is_wanted) frames.clear();
    } else if (is_wanted && line.starts_with(kIndent) && line.ends_with(')')) {
      frames.emplace_back(line.substr(kIndent.size()));
    }
  }
  return frames;
}

// DistributedDataParallel also waits for the other ranks in its own methods, and at the end of the backward pass.
bool waits_for_ranks(const std::vector<std::string>& frames) {
  const auto is_in = [](const std::string& frame, std::string_view file) {
    return frame.find(file) != std::string::npos;
  };
  return std::ranges::any_of(frames, [&](const std::string& frame) { return is_in(frame, "distributed_c10d.py:"); }) ||
         is_in(frames.front(), "nn/parallel/distributed.py:") ||
         (is_in(frames.front(), "backward (") && is_in(frames.front(), "torch/autograd/"));
}

}  // namespace

std::optional<RankStack> parse_python_stack(std::string_view dump) {
  constexpr std::size_t kMaxPlaceBytes = 200;
  constexpr std::size_t kSignatureLength = 16;
  const std::vector<std::string> frames = main_frames(dump);
  if (frames.empty()) return std::nullopt;
  return RankStack{.signature = os::sha256_hex(joined(frames, "\n")).substr(0, kSignatureLength),
                   .place = printable(frames.front().substr(0, kMaxPlaceBytes)),
                   .has_frames = true,
                   .is_in_collective = waits_for_ranks(frames)};
}

RankStack kernel_stack(const attempt::Process& process) {
  std::string place = process.wait_channel.empty() ? "a sleep" : "the kernel's " + process.wait_channel;
  if (process.state == 'R') place = "a computation";
  if (process.state == 'T' || process.state == 't') place = "a stop by a signal or a debugger";
  if (process.state == 'D') place += " (uninterruptible)";
  return {.signature = place, .place = place};
}

}  // namespace inspan::supervisor
