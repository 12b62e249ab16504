#include "gpu/names/names.h"

#include <algorithm>
#include <array>

namespace inspan::gpus {
namespace {

constexpr std::array<std::string_view, 8> kBrands{"NVIDIA", "Tesla", "GeForce",  "Quadro",
                                                  "GRID",   "AMD",   "Instinct", "Radeon"};
constexpr std::array<std::string_view, 11> kDetails{"OAM",       "VF",         "PCIe", "PCIE",  "SXM", "HBM",
                                                    "Blackwell", "Generation", "GPU",  "Max-Q", "with"};

bool is_size(std::string_view word) {
  const std::size_t unit = word.find_first_not_of("0123456789");
  return unit != 0 && unit != std::string_view::npos && (word.substr(unit) == "GB" || word.substr(unit) == "G");
}

// Returns whether a word gives the packaging, memory or edition. The model's name ends before such a word.
bool is_detail(std::string_view word) {
  return is_size(word) || std::ranges::any_of(kDetails, [&](auto detail) { return word.starts_with(detail); });
}

// Returns whether a word is the model of an Ampere workstation card. Such a card is named without its RTX, as in A6000.
bool is_ampere_model(std::string_view word) {
  return word.size() > 1 && word[0] == 'A' && word[1] >= '0' && word[1] <= '9';
}

}  // namespace

std::string compact_name(std::string_view product) {
  std::string name;
  for (std::string_view rest = product; !rest.empty();) {
    const std::string_view word = rest.substr(0, rest.find(' '));
    rest.remove_prefix(std::min(word.size() + 1, rest.size()));
    if (std::ranges::count(kBrands, word) > 0) continue;
    if (!name.empty() && is_detail(word)) break;
    if (name == "RTX" && is_ampere_model(word)) name.clear();
    const std::size_t hyphen = word.find('-');
    name += word.substr(0, hyphen);
    if (hyphen != std::string_view::npos) break;
  }
  return name.empty() ? std::string(product) : name;
}

}  // namespace inspan::gpus
