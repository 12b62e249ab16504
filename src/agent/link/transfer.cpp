#include "agent/link/transfer.h"

#include <utility>

#include "agent/attempt/snapshot_exchange.h"
#include "base/os/file.h"
#include "protocol/bundle/receiver.h"

namespace inspan::agent {
namespace {

class Fetch : public Transfer {
 public:
  Fetch(const attempt::Job& job, const bundle::Store& cache) {
    parts_.push_back({bundle::Receiver::of_uploads(cache, uploads_of(job), job.terms.max_upload)});
    if (job.saved_folder)
      parts_.push_back(
          {bundle::Receiver::of_outputs(cache, *job.saved_folder, job.terms.max_outputs), job.saved_folder});
  }

  Result<std::optional<FileRequest>> next() override {
    for (; !parts_.empty(); parts_.pop_back()) {
      INSPAN_TRY(wanted, parts_.back().gatherer.wanted());
      if (!wanted.empty()) return FileRequest{{.wanted = std::move(wanted), .saved = parts_.back().saved}};
    }
    return std::nullopt;
  }

  Result<> take(const FileAnswer& answer) override { return parts_.back().gatherer.take(answer.batch); }

 private:
  struct Part {
    bundle::Receiver gatherer;
    std::optional<std::string> saved;
  };

  std::vector<Part> parts_;
};

class Relay : public Transfer {
 public:
  explicit Relay(std::string folder) : folder_(std::move(folder)) {}

  Result<std::optional<FileRequest>> next() override {
    for (const std::string& name : os::list_folder(folder_).value_or(std::vector<std::string>())) {
      if (!name.ends_with(attempt::kWantedSuffix)) continue;
      stem_ = bundle::path_in(folder_, name.substr(0, name.find('.')));
      INSPAN_TRY(hashes, os::read_file(stem_ + attempt::kWantedSuffix));
      FileRequest request{{.saved = hashes.substr(0, bundle::kHashLength)}};
      for (std::size_t at = bundle::kHashLength; at < hashes.size(); at += bundle::kHashLength)
        request.head.wanted.push_back(hashes.substr(at, bundle::kHashLength));
      return request;
    }
    return std::nullopt;
  }

  Result<> take(const FileAnswer& answer) override {
    INSPAN_CHECK(os::replace_file(stem_ + attempt::kBatchSuffix, answer.batch, os::Durability::process_crash));
    return os::remove_tree(stem_ + attempt::kWantedSuffix);
  }

 private:
  std::string folder_;
  std::string stem_;
};

class Delivery : public Transfer {
 public:
  Delivery(bundle::Store saved, std::string outputs) : saved_(std::move(saved)), outputs_(std::move(outputs)) {}

  Result<std::optional<FileRequest>> next() override {
    if (complete_) return std::nullopt;
    INSPAN_TRY(batch, saved_.read(std::exchange(wanted_, {})));
    return FileRequest{{.outputs = outputs_}, bundle::encode(batch)};
  }

  Result<> take(const FileAnswer& answer) override {
    wanted_ = answer.head.wanted;
    complete_ = wanted_.empty();
    return {};
  }

 private:
  bundle::Store saved_;
  std::string outputs_;
  std::vector<std::string> wanted_;
  bool complete_ = false;
};

}  // namespace

std::vector<std::string> uploads_of(const attempt::Job& job) {
  std::vector<std::string> bundles;
  bundles.reserve(job.uploads.size());
  for (const Upload& upload : job.uploads) bundles.push_back(upload.bundle);
  return bundles;
}

std::unique_ptr<Transfer> Transfer::fetch(const attempt::Job& job, const bundle::Store& cache) {
  return std::make_unique<Fetch>(job, cache);
}

std::unique_ptr<Transfer> Transfer::relay(std::string incoming_folder) {
  return std::make_unique<Relay>(std::move(incoming_folder));
}

std::unique_ptr<Transfer> Transfer::delivery(bundle::Store saved, std::string outputs) {
  return std::make_unique<Delivery>(std::move(saved), std::move(outputs));
}

}  // namespace inspan::agent
