#include "config/schema/tree_builder.h"

#include <algorithm>
#include <array>

#include <yaml-cpp/binary.h>
#include <yaml-cpp/mark.h>

namespace inspan::config {
namespace {

constexpr std::string_view kStandardTag = "tag:yaml.org,2002:";

bool is_standard(std::string_view tag, std::string_view name) {
  return tag.starts_with(kStandardTag) && tag.substr(kStandardTag.size()) == name;
}

std::size_t offset_of(const YAML::Mark& mark, std::string_view source) {
  return std::min(static_cast<std::size_t>(mark.pos), source.size());
}

}  // namespace

std::vector<std::pair<int, Child>> TreeBuilder::roots() const {
  if (!roots_.empty()) return roots_;
  return {{1, Child{.line = 1, .tree = std::make_shared<const Tree>()}}};
}

void TreeBuilder::OnDocumentStart(const YAML::Mark& mark) {
  // yaml-cpp starts a new document at any text that it cannot attach to the previous one. At a stray comma it would
  // start new documents forever.
  if (document_line_ != 0 && !source_.substr(offset_of(mark, source_)).starts_with("---")) {
    throw YamlError(mark.line + 1, "this does not continue the lines above; check its indentation and brackets");
  }
  document_line_ = mark.line + 1;
}

void TreeBuilder::OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) {
  check_tag(mark, "?");
  // The mark of a value that was left out is that of the next token, which may be lines further on.
  int line = mark.line + 1;
  if (!open_.empty() && open_.back().tree.kind == Tree::Kind::list) {
    const std::string_view before = source_.substr(0, offset_of(mark, source_));
    const std::string_view gap = before.substr(before.find_last_not_of(" \t\n") + 1);
    line -= static_cast<int>(std::count(gap.begin(), gap.end(), '\n'));
  }
  const Subtree subtree{.tree = std::make_shared<const Tree>(), .tree_size = {.values = 1}};
  count_against_limits(subtree.tree_size, 0, line);
  add(subtree, line, anchor);
}

void TreeBuilder::OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) {
  const auto found = anchors_.find(anchor);
  if (found == anchors_.end()) throw YamlError(mark.line + 1, "an alias cannot be used inside its own anchor");
  has_aliases_ = true;
  count_against_limits(found->second.tree_size, found->second.height, mark.line + 1);
  add(found->second, mark.line + 1, YAML::NullAnchor);
}

void TreeBuilder::OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                           const std::string& value) {
  if (is_standard(tag, "null")) return OnNull(mark, anchor);
  check_tag(mark, tag);
  last_scalar_line_ = mark.line + 1;
  Tree tree{.kind = Tree::Kind::scalar, .text = value};
  if (is_standard(tag, "binary")) {
    const std::vector<unsigned char> bytes = YAML::DecodeBase64(value);
    if (bytes.empty() && !value.empty()) throw YamlError(mark.line + 1, "a !!binary value must be base64");
    tree.text.assign(bytes.begin(), bytes.end());
  }
  const Subtree subtree{.tree = std::make_shared<const Tree>(std::move(tree)),
                        .tree_size = {.values = 1, .text = {std::ssize(value)}},
                        .is_merge_key = value == "<<" && (tag == "?" || is_standard(tag, "merge"))};
  count_against_limits(subtree.tree_size, 0, mark.line + 1);
  add(subtree, mark.line + 1, anchor);
}

void TreeBuilder::check_tag(const YAML::Mark& mark, std::string_view tag) const {
  constexpr std::array kKnown = {"str", "int", "float", "bool", "binary", "seq", "map", "merge"};
  if (std::any_of(kKnown.begin(), kKnown.end(), [tag](const char* name) { return is_standard(tag, name); })) return;
  // yaml-cpp reports the tag "!" for quoted text, and also for a bare ! that it would drop from `! grep -q x log`.
  const std::string_view rest = source_.substr(offset_of(mark, source_));
  const bool typed = rest.starts_with('!') && !rest.starts_with("!!");
  if ((tag == "?" || tag == "!") && !typed) return;
  // The tag is not echoed, because it may be a password that begins with '!'.
  throw YamlError(mark.line + 1, "unknown YAML tag; put a value that begins with '!' in quotes");
}

void TreeBuilder::count_against_limits(const TreeSize& tree_size, int height, int line) {
  total_.values += tree_size.values;
  total_.text += tree_size.text;
  if (const auto limit = exceeded_limit(total_, static_cast<int>(open_.size()) + height)) {
    throw YamlError(line, fmt::format("{}the file {}", has_aliases_ ? "with its aliases expanded, " : "", *limit),
                    true);
  }
}

void TreeBuilder::open(Tree::Kind kind, const YAML::Mark& mark, std::string_view tag, YAML::anchor_t anchor) {
  check_tag(mark, tag);
  const TreeSize before = total_;
  count_against_limits({.values = 1}, 1, mark.line + 1);
  open_.push_back({.tree = {.kind = kind}, .line = mark.line + 1, .anchor = anchor, .before = before});
}

void TreeBuilder::close() {
  OpenCollection done = std::move(open_.back());
  open_.pop_back();
  // A mapping's own keys win over merged ones, and earlier merges win over later ones.
  for (const TreePtr& source : done.merged) {
    for (const Child& child : source->children) {
      if (done.key_lines.emplace(child.key, child.line).second) done.tree.children.push_back(child);
    }
  }
  add({.tree = std::make_shared<const Tree>(std::move(done.tree)),
       .tree_size = {total_.values - done.before.values, total_.text - done.before.text},
       .height = done.height},
      done.line, done.anchor);
}

void TreeBuilder::add(const Subtree& subtree, int line, YAML::anchor_t anchor) {
  if (anchor != YAML::NullAnchor) anchors_[anchor] = subtree;
  if (open_.empty()) {
    if (subtree.tree->kind == Tree::Kind::null) return;
    roots_.emplace_back(document_line_, Child{.line = line, .tree = subtree.tree});
    return;
  }
  OpenCollection& parent = open_.back();
  parent.height = std::max(parent.height, subtree.height + 1);
  if (parent.tree.kind == Tree::Kind::list) {
    parent.tree.children.push_back({.line = line, .tree = subtree.tree});
  } else if (parent.pending_key) {
    add_value(parent, subtree.tree);
  } else {
    add_key(parent, subtree, line);
  }
}

void TreeBuilder::add_key(OpenCollection& mapping, const Subtree& key, int line) {
  if (key.tree->kind != Tree::Kind::scalar) {
    throw YamlError(line, "a key must be a word, not null, a list or a mapping; if this is text, put it in quotes");
  }
  const std::string& text = key.tree->text;
  if (const auto [first, is_new] = mapping.key_lines.emplace(text, line); !is_new) {
    // In `{A=1, A=1}` a variable's value is part of the key, so the key is shown only up to its '='.
    throw YamlError(line, fmt::format("{} is given twice, here and on line {}; keep one",
                                      shown(text.substr(0, text.find('='))), first->second));
  }
  mapping.pending_key = Child{.key = text, .line = line};
  mapping.pending_key_is_merge = key.is_merge_key;
}

void TreeBuilder::add_value(OpenCollection& mapping, const TreePtr& value) {
  Child child = std::move(*mapping.pending_key);
  mapping.pending_key.reset();
  child.tree = value;
  if (!mapping.pending_key_is_merge) {
    mapping.tree.children.push_back(std::move(child));
    return;
  }
  for (const Child& source : value->kind == Tree::Kind::list ? value->children : std::vector<Child>{child}) {
    if (source.tree->kind != Tree::Kind::mapping) {
      throw YamlError(child.line, "'<<' merges a mapping or a list of mappings, as in '<<: *defaults'");
    }
    mapping.merged.push_back(source.tree);
  }
}

}  // namespace inspan::config
