#include "agent/supervisor/error_messages.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <vector>

namespace inspan::supervisor {
namespace {

// Each of these says by itself that a peer has gone or does not answer.
constexpr std::array kLostPeerMessages{"Connection closed by peer",
                                       "ncclRemoteError",
                                       "remote process exited",
                                       "Connection closed by remote peer",
                                       "NCCL communicator was aborted",
                                       "Watchdog caught collective operation timeout",
                                       "RendezvousConnectionError",
                                       "DistNetworkError",
                                       "lost communication with a remote daemon",
                                       "MPI_ERR_PROC_FAILED"};

// These say so only in a line that also names a library for collectives, since any download can fail like this.
constexpr std::array kBrokenConnectionMessages{"Connection reset", "Broken pipe",       "Connection refused",
                                               "Socket Timeout",   "Timed out waiting", "failed to recv"};
constexpr std::array kCollectiveMarks{"gloo", "Gloo", "NCCL", "c10d", "TCPStore", "RuntimeError", "btl_tcp", "MPI"};

// These are what PyTorch and safetensors say of a file that ends too soon. What pickle and others say names no file,
// and could as well be about the job's data.
constexpr std::array kHalfFileMessages{"PytorchStreamReader failed", "unexpected EOF, expected", "SafetensorError"};
constexpr std::array kMissingFileMessages{"No such file", "not found", "does not exist", "no file named",
                                          "valid checkpoint"};

bool has_any(std::string_view line, const auto& phrases) {
  return std::ranges::any_of(phrases, [&](const char* phrase) { return line.find(phrase) != std::string_view::npos; });
}

bool is_about_lost_peer(std::string_view line) {
  return has_any(line, kLostPeerMessages) ||
         (has_any(line, kBrokenConnectionMessages) && has_any(line, kCollectiveMarks));
}

// Returns whether the line is the last of a Python traceback. PyTorch may put "[rank3]: " before it.
bool is_exception(std::string_view line) {
  if (const std::size_t end = line.find("]: "); line.starts_with("[rank") && end != std::string_view::npos)
    line.remove_prefix(end + 3);
  const std::string_view type = line.substr(0, line.find(':'));
  return type.find(' ') == std::string_view::npos && (type.ends_with("Error") || type.ends_with("Exception"));
}

std::vector<std::string_view> filled_lines(std::string_view output) {
  std::vector<std::string_view> lines;
  for (const auto line : std::views::split(output, '\n')) {
    if (!line.empty()) lines.emplace_back(line.begin(), line.end());
  }
  return lines;
}

}  // namespace

bool reports_lost_peer(std::string_view output) {
  // NCCL names the cause a few lines below the exception.
  constexpr std::ptrdiff_t kLinesOfException = 3;
  const std::vector<std::string_view> lines = filled_lines(output);
  const auto lost_peer = std::ranges::find_if(lines, is_about_lost_peer);
  if (lost_peer == lines.end()) return false;
  const auto exception = std::find_if(lines.begin(), lost_peer, is_exception);
  return exception == lost_peer ||
         (lost_peer - exception <= kLinesOfException && exception->find("NCCL") != std::string_view::npos);
}

bool reports_unreadable_checkpoint(std::string_view output, std::string_view name) {
  return std::ranges::any_of(filled_lines(output), [&](std::string_view line) {
    return has_any(line, kHalfFileMessages) ||
           (line.find(name) != std::string_view::npos && has_any(line, kMissingFileMessages) &&
            (is_exception(line) || line.ends_with("No such file or directory")));
  });
}

std::optional<std::string> final_exception(std::string_view output) {
  const std::vector<std::string_view> lines = filled_lines(output);
  if (lines.empty() || !is_exception(lines.back()) || is_about_lost_peer(lines.back())) return std::nullopt;
  return std::string(lines.back());
}

}  // namespace inspan::supervisor
