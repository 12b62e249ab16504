// The file transfer protocol between a supervisor and `bundle::serve`. These are its exchanges:
//
//   put    The answer is `skip` or `end`. After `end`, the supervisor sends entries, content and `end`, and gets `end`.
//   stamp  The answer is `busy` during the search, and then `end` with the outputs and their stamps.
//   get    The answer is `busy` during the search, then entries and content, notices, and `end` with any problems.
//   survey The supervisor sends entries and `end`. The answer is `busy`, and then `end` with a Finding for each entry.
//   save   The supervisor sends the entries that it knows, as `entry` or `borrowed`, and `end`. The answer is like that
//          of `get`, with `same` and `undo` among the entries, and with a SnapshotTimes in `end`.
//   tidy   The supervisor sends the saved entries and `end`. The answer is `busy`, and then `end` with any notice.
//
// A failure can come at any point, and is the last message.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/os/file.h"
#include "protocol/bundle/manifest.h"

namespace inspan::bundle {

enum class MessageType : char {
  put = 'P',    // The body is an IfExists, and then the destination.
  stamp = 'T',  // The body is an OutputRequest as JSON, as it is for `get`.
  get = 'G',
  survey = 'V',    // The body is a SurveyRequest as JSON.
  save = 'A',      // The body is a SnapshotRequest as JSON.
  tidy = 'Y',      // The body is a TidyRequest as JSON.
  borrowed = 'O',  // The body is an entry that was put back from a peer's snapshot.
  same = 'M',      // The body is the path of a file for which the known entry stands.
  undo = 'U',      // The last entry changed while it was read, so the known one stands for it, if there is one.
  entry = 'E',
  content = 'C',
  busy = 'B',
  notice = 'N',
  skip = 'S',
  end = 'Z',
  failure = 'F',    // The body is the error's message.
  disk_full = 'D',  // The body is the error's message.
};

// What to do if a destination already has files.
enum class IfExists : char { merge = 'm', refuse = 'r', skip = 's' };

struct Message {
  MessageType type = MessageType::end;
  std::string body;
};

// One end of the protocol's socket. Its calls block. As a Sink, it sends entries and content to the other end.
class Wire : public Sink {
 public:
  // Called when the socket is not ready for these poll events. It may return before the socket is ready.
  using Wait = std::function<Result<>(int fd, short events)>;

  // With no `wait`, the wire waits for as long as it takes.
  explicit Wire(os::Fd socket, Wait wait = nullptr) : socket_(std::move(socket)), wait_(std::move(wait)) {}

  // Queues a message. Small messages are buffered until there are many, or until `flush` or `receive`.
  Result<> send(MessageType type, std::string_view body = {});
  Result<> send_entry(MessageType type, const Entry& entry);  // Sends the entry without its chunks.
  Result<> flush();

  // Shows the other end that a long search is making progress. The function from `heartbeat` does that now and then,
  // and is to be called for each entry.
  Result<> show_progress();
  std::function<Result<>()> heartbeat();

  // Returns the next message. A failure that the other end reports becomes an error, and a closed socket is
  // `unavailable`.
  Result<Message> receive();

  Result<> add(const Entry& entry) override;
  Result<> add_content(std::string_view chunk) override { return send(MessageType::content, chunk); }

 private:
  Result<> wait(short events);
  Result<> fill(std::size_t size);

  os::Fd socket_;
  Wait wait_;
  std::string outgoing_;
  std::string incoming_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
};

}  // namespace inspan::bundle
