#include "server/store/chunk.h"

#include <cmath>
#include <span>

#include "base/json/text.h"

namespace inspan::store {
namespace bj = boost::json;
namespace {

constexpr auto kLaterLevels = std::span(kGpuMeasurements).subspan<2>();

bj::value pack(const std::optional<Measurement>& level, Duration span) {
  if (!level) return nullptr;
  if (level == constant_over(level->peak, span)) return level->peak;
  return bj::array{std::round(level->mean * 10) / 10, level->peak, level->covers.count()};
}

std::optional<Measurement> unpack(const bj::value& value, Duration span) {
  if (value.is_null()) return std::nullopt;
  if (!value.is_array()) return constant_over(value.as_int64(), span);
  return Measurement{value.at(0).to_number<double>(), value.at(1).as_int64(), Duration(value.at(2).as_int64())};
}

void pack(const GpuSample& gpu, Duration span, bj::array& row) {
  row.emplace_back(gpu.index);
  row.push_back(pack(gpu.utilization, span));
  row.push_back(pack(gpu.memory, span));
  bj::array* later = nullptr;
  for (std::size_t bit = 0; bit < kLaterLevels.size(); ++bit) {
    const std::optional<Measurement>& level = gpu.*kLaterLevels[bit];
    if (!level) continue;
    if (later == nullptr) {
      later = &row.emplace_back(bj::array_kind).get_array();
      later->reserve(1 + kLaterLevels.size());
      later->emplace_back(0);
    }
    later->front().get_int64() |= std::int64_t{1} << bit;
    later->push_back(pack(level, span));
  }
}

// Reads the GPU whose cells start at `at`, and moves `at` past them.
GpuSample unpack_gpu(const bj::array& row, std::size_t& at, Duration span) {
  GpuSample gpu{row.at(at).to_number<int>(), unpack(row.at(at + 1), span), unpack(row.at(at + 2), span)};
  at += 3;
  if (at == row.size() || !row[at].is_array()) return gpu;
  const bj::array& later = row[at++].get_array();
  const auto present = later.at(0).to_number<std::uint64_t>();
  std::size_t next = 1;
  for (std::size_t bit = 0; bit < kLaterLevels.size(); ++bit) {
    if ((present >> bit & 1) != 0) gpu.*kLaterLevels[bit] = unpack(later.at(next++), span);
  }
  return gpu;
}

}  // namespace

std::string pack(const std::vector<Sample>& samples) {
  bj::array rows;
  for (const Sample& sample : samples) {
    bj::array row{sample.time.time_since_epoch().count(), sample.span.count()};
    row.push_back(pack(sample.cpu, sample.span));
    row.push_back(pack(sample.memory, sample.span));
    for (const GpuSample& gpu : sample.gpus) pack(gpu, sample.span, row);
    rows.emplace_back(std::move(row));
  }
  return json::compact(rows);
}

Result<std::vector<Sample>> unpack(std::string_view chunk) {
  try {
    std::vector<Sample> samples;
    const bj::value rows = json::parse(chunk).value();
    for (const bj::value& row : rows.as_array()) {
      const Duration span(row.at(1).as_int64());
      Sample& sample = samples.emplace_back(
          Sample{Time(Duration(row.at(0).as_int64())), span, unpack(row.at(2), span), unpack(row.at(3), span), {}});
      for (std::size_t at = 4; at < row.as_array().size();) sample.gpus.push_back(unpack_gpu(row.as_array(), at, span));
    }
    return samples;
  } catch (const std::exception&) {
    return fail(ErrorKind::damaged, "stored samples cannot be read");
  }
}

}  // namespace inspan::store
