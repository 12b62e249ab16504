#include "config/import/converters.h"

#include "base/text/ascii.h"
#include "base/text/number.h"
#include "base/text/text.h"
#include "core/model/chips.h"

namespace inspan::importing {

std::string name_like(std::string_view text, std::string_view others, std::size_t longest) {
  std::string name;
  for (const char c : lower_case(text)) {
    if (is_word({&c, 1}, name.empty() ? "" : others)) {
      name += c;
    } else if (!name.empty() && !name.ends_with('-')) {
      name += '-';
    }
  }
  if (name.ends_with('-')) name.pop_back();
  return name.empty() ? "unnamed" : name.substr(0, longest);
}

std::string project_like(std::string_view text) {
  return name_like(text, "-_.", 63);
}

std::optional<std::string> gpu_of_sku(const Field& place, const std::string& sku, Notes& notes) {
  const std::string name = name_like(sku, "", sku.size());
  const std::vector<std::string_view> words = split(name, "-");
  const GpuModel* model = nullptr;
  std::string size;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::string word(words[i]);
    if (model == nullptr && i + 1 < words.size()) model = known_gpu(word + std::string(words[i + 1]));
    if (model == nullptr) model = known_gpu(word);
    const std::string digits = word.substr(0, word.find('g'));
    if (only_digits(digits) > 0 && (word == digits + "g" || word == digits + "gb")) size = ":" + digits + "GB";
  }
  if (model == nullptr) {
    notes.remark(place, fmt::format("{} names no GPU that inspan knows, so any will do; to narrow that, put a name "
                                    "from `inspan fleet` in 'gpu'",
                                    shown(sku)));
    return std::nullopt;
  }
  std::string gpu = std::string(model->name) + size;
  if (!same_letters(gpu, sku))
    notes.remark(place, fmt::format("{} is taken to mean {}; check that in `inspan fleet`", shown(sku), gpu));
  return gpu;
}

}  // namespace inspan::importing
