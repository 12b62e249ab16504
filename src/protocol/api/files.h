// The routes for uploads and outputs, and the messages on an agent's file channel. protocol/bundle defines the formats
// of chunks and bundles.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "protocol/api/link.h"
#include "protocol/api/problem.h"
#include "protocol/api/routes.h"

namespace inspan::api {

struct UploadLimits {
  Bytes max_upload;  // The limit on one run's files and repos together.
};
INSPAN_FIELDS(UploadLimits, max_upload)

struct ChunkHashes {
  std::vector<std::string> hashes;
};
INSPAN_FIELDS(ChunkHashes, hashes)

inline constexpr Route<ProjectParams, None, UploadLimits> kUploadLimits{
    {"GET", "/api/v1/uploads/limits", "getUploadLimits", Access::member, "How much a run may upload"}};

inline constexpr Route<ProjectParams, ChunkHashes, ChunkHashes> kMissingChunks{
    {"POST", "/api/v1/uploads/missing", "findMissingChunks", Access::member,
     "Which of up to 2048 chunks the project lacks. The others stay for at least an hour"}};

inline constexpr Route<ProjectParams, Raw, None> kPutChunks{
    {"POST", "/api/v1/uploads/chunks", "putChunks", Access::member,
     "Stores up to 7MB of chunks, each sent as its SHA-256 in hex, its length in four bytes and its content"}};

struct OutputParams {
  std::string run;
  std::optional<std::string> project;
  int job = 0;
  std::optional<int> attempt;
  bool checkpoint = false;  // Asks for the files that the job has last saved for its next attempt.
};
INSPAN_FIELDS(OutputParams, run, project, job, attempt, checkpoint)

struct Outputs {
  AttemptKey key;
  int jobs = 1;  // The number of jobs in the run.
  // The hash of the bundle.
  std::string bundle;
  Bytes size;
};
INSPAN_FIELDS(Outputs, key, jobs, bundle, size)

inline constexpr Route<OutputParams, None, Outputs> kOutputs{
    {"GET", "/api/v1/runs/{run}/outputs", "getOutputs", Access::viewer,
     "The bundle of a job's saved outputs, for the run's owner and administrators"}};

inline constexpr Route<OutputParams, ChunkHashes, Raw> kOutputChunks{
    {"POST", "/api/v1/runs/{run}/outputs/chunks", "getOutputChunks", Access::viewer,
     "Up to 7MB of that bundle's chunks, in the form that uploads take"}};

// A file, folder or link, as `inspan cp --json` prints it.
struct OutputEntry {
  std::string path;
  std::string type;
  Bytes size_bytes;
  std::string mode;
  std::optional<Time> modified_at;
  std::optional<std::string> target;
};
INSPAN_FIELDS(OutputEntry, path, type, size_bytes, mode, modified_at, target)

// An agent's request on the file channel. The server answers each with a FileAnswer. A batch of chunks may follow
// either message, after a line feed.
struct FileRequest {
  int protocol = kProtocolVersion;
  std::int64_t id = 0;
  AttemptKey key;
  std::vector<std::string> wanted;  // The hashes of the chunks to download.
  // The hash of a bundle of outputs that the agent delivers instead. The batch has the chunks that the server last
  // asked for.
  std::optional<std::string> outputs;
  std::optional<std::string> saved;  // The saved working folder that `wanted` belongs to, if not to the uploads.
};
INSPAN_FIELDS(FileRequest, protocol, id, key, wanted, outputs, saved)

struct FileAnswer {
  int protocol = kProtocolVersion;
  std::int64_t id = 0;
  // The chunks of the outputs that the server lacks. It is empty once all are on disk.
  std::vector<std::string> wanted;
  std::optional<Problem> problem;  // A retry can help only if the kind is `no_space` or `unavailable`.
};
INSPAN_FIELDS(FileAnswer, protocol, id, wanted, problem)

// A message on the file channel: a JSON head, a line feed, and an encoded batch of chunks, which may be empty.
template <class Head>
struct FileMessage {
  Head head;
  std::string batch;

  std::string encode() const { return json::encode(head).append("\n").append(batch); }

  static Result<FileMessage> decode(std::string_view bytes) {
    constexpr std::size_t kMaxFileHeadLength = 256 << 10;
    const std::size_t end = bytes.find('\n');
    if (end > kMaxFileHeadLength) return fail(ErrorKind::invalid, "a message about files has no head");
    INSPAN_TRY(decoded, json::decode<Head>(bytes.substr(0, end)));
    if (decoded.protocol != kProtocolVersion) return fail(ErrorKind::invalid, "a message is for another protocol");
    return FileMessage{std::move(decoded), std::string(bytes.substr(end + 1))};
  }
};

}  // namespace inspan::api
