// The messages between a supervisor and `serve`.
//
//   put   -> skip, or end; then entries and content, and end -> end
//   stamp -> busy while it searches, and end, with the outputs and their stamps
//   get   -> busy while it searches, entries and content, notices, and end, which names what is wrong with the outputs
//
// A failure can come at any point, and is the last message.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/os/file.h"
#include "protocol/bundle/manifest.h"

namespace inspan::bundle {

enum class Word : char {
  put = 'P',    // an Existing, then the destination
  stamp = 'T',  // an OutputRequest as JSON, as is the next
  get = 'G',
  entry = 'E',
  content = 'C',
  busy = 'B',
  notice = 'N',
  skip = 'S',
  end = 'Z',
  failure = 'F',    // its message
  disk_full = 'D',  // likewise
};

// What to do if a destination has files.
enum class Existing : char { merge = 'm', refuse = 'r', skip = 's' };

struct Message {
  Word word = Word::end;
  std::string body;
};

class Wire : public Sink {
 public:
  // Called when the socket is not ready for these poll events. It may return before it is.
  using Wait = std::function<Result<>(int fd, short events)>;

  // With no `wait`, it waits for as long as it takes.
  explicit Wire(os::Fd socket, Wait wait = nullptr) : socket_(std::move(socket)), wait_(std::move(wait)) {}

  // Small messages are held back until there are many, or until `flush` or `receive`.
  Result<> send(Word word, std::string_view body = {});
  Result<> flush();

  // The other end's failure is an error, and its going away is `unavailable`.
  Result<Message> receive();

  Result<> add(const Entry& entry) override;
  Result<> add_content(std::string_view chunk) override { return send(Word::content, chunk); }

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
