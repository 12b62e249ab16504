#include "agent/init/protocol.h"

#include <sys/socket.h>
#include <sys/stat.h>

#include "base/json/codec_impl.h"
#include "base/os/process.h"
#include "protocol/session/packets.h"

INSPAN_JSON(inspan::init::Order);
INSPAN_JSON(inspan::init::Report);

namespace inspan::init {

using session::receive_packet;
using session::send_packet;

std::string file_identity(int fd) {
  struct stat status{};
  return ::fstat(fd, &status) == 0 ? fmt::format("{}:{}", status.st_dev, status.st_ino) : "";
}

Result<> send(const os::Fd& socket, const Order& order, const os::Fd& helper_socket) {
  INSPAN_TRY(text, os::memory_file(json::encode(order)));
  std::vector<int> descriptors{text.get()};
  if (helper_socket) descriptors.push_back(helper_socket.get());
  return send_packet(socket, "!", descriptors, MSG_DONTWAIT);
}

Result<> send(const os::Fd& socket, const Report& report, const std::vector<int>& descriptors) {
  return send_packet(socket, json::encode(report), descriptors, 0);
}

Result<Received<Order>> receive_order(const os::Fd& socket) {
  INSPAN_TRY(packet, receive_packet(socket));
  if (packet.descriptors.empty()) return fail(ErrorKind::invalid, "an order came without its text");
  INSPAN_TRY(text, os::read_all(packet.descriptors.front(), "an order", kMegabyte * 16));
  INSPAN_TRY(order, json::decode<Order>(text));
  packet.descriptors.erase(packet.descriptors.begin());
  return Received<Order>{std::move(order), std::move(packet.descriptors)};
}

Result<Received<Report>> receive_report(const os::Fd& socket) {
  INSPAN_TRY(packet, receive_packet(socket));
  INSPAN_TRY(report, json::decode<Report>(packet.message));
  return Received<Report>{std::move(report), std::move(packet.descriptors)};
}

}  // namespace inspan::init
