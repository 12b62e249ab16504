#include "protocol/logs/frame.h"

#include <array>

#include <boost/endian/conversion.hpp>

namespace inspan::logs {
namespace endian = boost::endian;

void append_frame(std::string& to, const Frame& frame) {
  std::array<unsigned char, kFrameHeaderSize> header{};
  endian::store_little_s64(header.data(), frame.offset);
  endian::store_little_s64(&header[8], frame.time.time_since_epoch().count());
  header[16] = static_cast<unsigned char>(frame.source);
  endian::store_little_u24(&header[17], frame.bytes.size());
  to.append(header.begin(), header.end()).append(frame.bytes);
}

std::optional<Frame> take_frame(std::string_view& from) {
  if (from.size() < kFrameHeaderSize) return std::nullopt;
  const auto* header = reinterpret_cast<const unsigned char*>(from.data());
  const std::size_t length = endian::load_little_u24(header + 17);
  const auto source = static_cast<Source>(header[16]);
  if (source < Source::out || source > Source::gap || from.size() < kFrameHeaderSize + length) return std::nullopt;
  const std::string_view payload = from.substr(kFrameHeaderSize, length);
  from.remove_prefix(kFrameHeaderSize + length);
  return Frame{endian::load_little_s64(header), Time(Duration(endian::load_little_s64(header + 8))), source, payload};
}

}  // namespace inspan::logs
