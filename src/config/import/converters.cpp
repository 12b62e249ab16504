#include "config/import/converters.h"

#include "base/text/ascii.h"
#include "base/text/number.h"
#include "base/text/text.h"
#include "core/model/gpu_models.h"

namespace inspan::importing {

std::string sanitized_name(std::string_view text, std::string_view others, std::size_t max_length) {
  std::string name;
  for (const char c : lower_case(text)) {
    if (is_word({&c, 1}, name.empty() ? "" : others)) {
      name += c;
    } else if (!name.empty() && !name.ends_with('-')) {
      name += '-';
    }
  }
  if (name.ends_with('-')) name.pop_back();
  return name.empty() ? "unnamed" : name.substr(0, max_length);
}

std::string sanitized_project_name(std::string_view text) {
  return sanitized_name(text, "-_.", 63);
}

std::optional<std::string> gpu_of_sku(const Field& location, const std::string& sku, Notes& notes) {
  const std::string name = sanitized_name(sku, "", sku.size());
  const std::vector<std::string_view> words = split(name, "-");
  const GpuModel* model = nullptr;
  std::string size;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::string word(words[i]);
    if (model == nullptr && i + 1 < words.size()) model = find_gpu_model(word + std::string(words[i + 1]));
    if (model == nullptr) model = find_gpu_model(word);
    const std::string digits = word.substr(0, word.find('g'));
    if (parse_digits(digits) > 0 && (word == digits + "g" || word == digits + "gb")) size = ":" + digits + "GB";
  }
  if (model == nullptr) {
    notes.add_shallow(location,
                      fmt::format("{} names no GPU that inspan knows, so any will do; to narrow that, put a name "
                                  "from `inspan fleet` in 'gpu'",
                                  shown(sku)));
    return std::nullopt;
  }
  std::string gpu = std::string(model->name) + size;
  if (!equals_ignore_case(gpu, sku))
    notes.add_shallow(location, fmt::format("{} is taken to mean {}; check that in `inspan fleet`", shown(sku), gpu));
  return gpu;
}

}  // namespace inspan::importing
