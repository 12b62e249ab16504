// The answer to one scrape, in Prometheus's text exposition format.
#pragma once

#include <initializer_list>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "base/types/quantity.h"
#include "protocol/metrics/series.h"

namespace inspan::metrics {

inline constexpr const char* kContentType = "text/plain; version=0.0.4; charset=utf-8";

using Labels = std::span<const std::string_view>;

// A sample's value, converted to Prometheus's base units.
struct Value {
  Value(double own) : number(own) {}
  Value(std::int64_t count) : number(static_cast<double>(count)) {}
  Value(int count) : number(count) {}
  Value(Bytes size) : Value(size.value) {}
  Value(Millicores cores) : number(static_cast<double>(cores.value) / 1000) {}
  Value(MilliGpus gpus) : number(static_cast<double>(gpus.value) / 1000) {}
  Value(Duration duration) : number(static_cast<double>(duration.count()) / 1000) {}

  // An unknown value is left out, and never shown as zero.
  template <class T>
  Value(const std::optional<T>& known) : number(known ? Value(*known).number : std::nullopt) {}

  std::optional<double> number;
};

class Page {
 public:
  Page();

  // Adds a sample. The values of the series' labels are `labels` and then `more`, in the order in which the series
  // names them.
  void add(const Series& series, Value value, Labels labels, std::initializer_list<std::string_view> more = {});
  void add(const Series& series, Value value, std::initializer_list<std::string_view> labels = {}) {
    add(series, value, {}, labels);
  }

  std::string text() const;

 private:
  std::map<const Series*, std::string> lines_;
};

}  // namespace inspan::metrics
