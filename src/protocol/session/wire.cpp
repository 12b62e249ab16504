#include "protocol/session/wire.h"

#include <boost/endian/conversion.hpp>

namespace inspan::session {
namespace {

constexpr std::size_t kHeaderSize = 1 + kNumberSize;
constexpr std::size_t kMaxFrameBytes = 4 << 20;  // This is more than the kernel allows for a command line.

}  // namespace

std::string frame(Kind kind, std::string_view bytes) {
  return (static_cast<char>(kind) + number(bytes.size())).append(bytes);
}

std::string number(std::uint32_t value) {
  std::string bytes(kNumberSize, '\0');
  boost::endian::store_big_u32(reinterpret_cast<unsigned char*>(bytes.data()), value);
  return bytes;
}

std::uint32_t number_in(std::string_view bytes) {
  if (bytes.size() < kNumberSize) return 0;
  return boost::endian::load_big_u32(reinterpret_cast<const unsigned char*>(bytes.data()));
}

std::string pack_arguments(const std::vector<std::string>& argv) {
  std::string bytes;
  for (const std::string& argument : argv) bytes.append(argument).push_back('\0');
  return bytes;
}

std::vector<std::string> unpack_arguments(std::string_view bytes) {
  std::vector<std::string> argv;
  for (std::size_t end = bytes.find('\0'); end != std::string_view::npos; end = bytes.find('\0')) {
    argv.emplace_back(bytes.substr(0, end));
    bytes.remove_prefix(end + 1);
  }
  return argv;
}

Result<std::vector<Frame>> FrameReader::add(std::string_view bytes) {
  std::string_view rest = unfinished_.append(bytes);
  std::vector<Frame> frames;
  while (rest.size() >= kHeaderSize) {
    const auto kind = static_cast<Kind>(rest.front());
    const std::size_t length = number_in(rest.substr(1));
    if (kind < Kind::port || kind > Kind::failure || length > kMaxFrameBytes) {
      return fail(ErrorKind::failed, "the other end of the session sent nonsense");
    }
    if (rest.size() < kHeaderSize + length) break;
    frames.push_back({kind, std::string(rest.substr(kHeaderSize, length))});
    rest.remove_prefix(kHeaderSize + length);
  }
  unfinished_.erase(0, unfinished_.size() - rest.size());
  return frames;
}

}  // namespace inspan::session
