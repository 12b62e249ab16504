#include "protocol/session/pump.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>

#include "protocol/session/sockets.h"

namespace inspan::session {

std::vector<Frame> Pump::step(int wake) {
  flush();
  const auto sink = inbox_.empty() ? sinks_.end() : sinks_.find(inbox_.front().kind);
  std::vector<pollfd> watched{{socket_.get(), static_cast<short>(unsent_.empty() ? POLLIN : POLLIN | POLLOUT), 0},
                              {sink == sinks_.end() ? -1 : sink->second.fd, POLLOUT, 0},
                              {wake, POLLIN, 0}};
  const std::size_t first_source = watched.size();
  std::vector<Kind> streams;
  for (const auto& [stream, fd] : sources_) {
    if (!connected() || untaken_ >= kWindow) break;
    watched.push_back({fd, POLLIN, 0});
    streams.push_back(stream);
  }
  const bool due =
      (draining_ && !streams.empty()) || (!inbox_.empty() && (sink == sinks_.end() || inbox_.front().bytes.empty()));
  ::poll(watched.data(), watched.size(), due ? 0 : -1);

  if (watched[1].revents != 0) write_front();
  for (std::size_t i = 0; i < streams.size() && untaken_ < kWindow; ++i) {
    if (draining_ || watched[first_source + i].revents != 0) read_source(streams[i]);
  }
  // This comes before receiving, so that data that arrives together with a request is kept until the caller has set a
  // sink for it.
  settle_front();
  return (watched[0].revents & ~POLLOUT) != 0 ? receive() : std::vector<Frame>();
}

std::vector<Frame> Pump::receive() {
  const ssize_t count = ::recv(socket_.get(), buffer_.data(), buffer_.size(), MSG_DONTWAIT);
  if (would_block(count)) return {};
  auto frames = reader_.add({buffer_.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0))});
  if (count <= 0 || !frames) {
    socket_.close();
    return {};
  }
  std::vector<Frame> others;
  for (Frame& each : *frames) {
    if (each.kind == Kind::taken) {
      untaken_ -= std::min<std::size_t>(untaken_, number_in(each.bytes));
    } else if (!each.is_data()) {
      others.push_back(std::move(each));
    } else if (!inbox_.put(std::move(each))) {
      socket_.close();
    }
  }
  return others;
}

// A failed send is left for `receive` to find, after it has read whatever the other end sent last.
void Pump::flush() {
  if (unsent_.empty()) return;
  const ssize_t count = ::send(socket_.get(), unsent_.data(), unsent_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (!would_block(count)) unsent_.erase(0, count < 0 ? unsent_.size() : count);
}

void Pump::read_source(Kind stream) {
  const ssize_t count = ::read(sources_.at(stream), buffer_.data(), buffer_.size());
  if (would_block(count) && !draining_) return;
  const std::size_t size = std::max<ssize_t>(count, 0);
  if (on_read) on_read({buffer_.data(), size});
  send(stream, {buffer_.data(), size});
  untaken_ += size;
  if (size == 0) sources_.erase(stream);
}

void Pump::write_front() {
  const Frame& piece = inbox_.front();
  if (piece.bytes.empty()) return;
  const ssize_t count = ::write(sinks_.at(piece.kind).fd, piece.bytes.data(), piece.bytes.size());
  if (would_block(count)) return;
  if (count < 0) {
    write_error_ = errno;
    sinks_.erase(piece.kind);
    return;
  }
  send(Kind::taken, number(count));
  inbox_.drop(count);
}

// Handles the frames that need no write: ends of streams, and data that has no sink.
void Pump::settle_front() {
  while (!inbox_.empty()) {
    const Frame& piece = inbox_.front();
    if (const auto sink = sinks_.find(piece.kind); sink != sinks_.end()) {
      if (!piece.bytes.empty()) return;
      if (sink->second.at_end) sink->second.at_end();
      sinks_.erase(sink);
    }
    inbox_.drop(piece.bytes.size());
  }
}

}  // namespace inspan::session
