#include "config/schema/document.h"

#include <boost/json/value.hpp>

#include "base/json/text.h"
#include "base/text/ascii.h"
#include "base/text/text.h"

namespace inspan::config {
namespace bj = boost::json;
namespace {

Result<TreePtr> tree_from_json(const bj::value& value, int depth, TreeSize& tree_size) {
  Tree tree;
  if (value.is_structured()) {
    tree.kind = value.is_array() ? Tree::Kind::list : Tree::Kind::mapping;
    ++depth;
  } else if (!value.is_null()) {
    tree.kind = Tree::Kind::scalar;
    tree.text = value.is_string() ? std::string(value.get_string()) : json::compact(value);
  }
  ++tree_size.values;
  tree_size.text += Bytes{std::ssize(tree.text)};
  if (const auto limit = exceeded_limit(tree_size, depth)) return fail(ErrorKind::invalid, "the JSON {}", *limit);

  if (const auto* array = value.if_array()) {
    for (const bj::value& element : *array) {
      INSPAN_TRY(child, tree_from_json(element, depth, tree_size));
      tree.children.push_back({.tree = child});
    }
  } else if (const auto* object = value.if_object()) {
    for (const bj::key_value_pair& member : *object) {
      ++tree_size.values;
      tree_size.text += Bytes{std::ssize(member.key())};
      INSPAN_TRY(child, tree_from_json(member.value(), depth, tree_size));
      tree.children.push_back({.key = member.key(), .tree = child});
    }
  }
  return std::make_shared<const Tree>(std::move(tree));
}

}  // namespace

std::optional<std::string> exceeded_limit(const TreeSize& tree_size, int depth) {
  if (depth > kMaxDepth) return fmt::format("is nested deeper than the limit of {} levels", kMaxDepth);
  if (tree_size.values > kMaxValues) return fmt::format("holds more than the limit of {} values", kMaxValues);
  if (tree_size.text > kMaxText) return fmt::format("holds more than the limit of {} of text", to_text(kMaxText));
  return std::nullopt;
}

Result<Document> document_from_json(const bj::value& value) {
  TreeSize tree_size;
  INSPAN_TRY(root, tree_from_json(value, 0, tree_size));
  return Document{.root = {.tree = root}};
}

Field::Field(const Document& document, Schema schema)
    : file_(document.file), folder_(document.folder), schema_(schema), child_(document.root) {}

Field Field::from_flag(std::string flag, std::string text) {
  Field field;
  field.path_ = std::move(flag);
  field.child_.tree = std::make_shared<const Tree>(Tree{.kind = Tree::Kind::scalar, .text = std::move(text)});
  return field;
}

Field Field::from_repeated_flag(std::string flag, const std::vector<std::string>& texts) {
  Tree list{.kind = Tree::Kind::list};
  for (const std::string& each : texts) list.children.push_back(from_flag("", each).child_);
  Field field;
  field.path_ = std::move(flag);
  field.is_repeated_flag_ = true;
  field.child_.tree = std::make_shared<const Tree>(std::move(list));
  return field;
}

Field Field::descend(const Child& child, std::size_t index) const {
  Field field = *this;
  field.child_ = child;
  if (is_repeated_flag_) return field;
  field.path_ += is_list() ? fmt::format("[{}]", index) : (path_.empty() ? "" : ".") + excerpt(child.key);
  return field;
}

std::vector<Field> Field::children() const {
  std::vector<Field> fields;
  fields.reserve(child_.tree->children.size());
  for (const Child& child : child_.tree->children) fields.push_back(descend(child, fields.size()));
  return fields;
}

std::vector<Field> Field::one_or_many() const {
  return is_list() ? children() : std::vector<Field>{*this};
}

std::optional<Field> Field::find(std::string_view key) const {
  for (const Child& child : child_.tree->children) {
    if (child.key == key) return descend(child, 0);
  }
  return std::nullopt;
}

std::optional<Field> Field::given(std::string_view key) const {
  std::optional<Field> found = find(key);
  if (found && found->is_null()) found.reset();
  return found;
}

Field Field::at(const Field& child) const {
  Field field = *this;
  field.child_.line = child.line();
  return field;
}

Result<std::string> Field::text(std::string_view expected) const {
  if (!is_scalar()) return type_error(expected);
  if (child_.tree->text.find('\0') != std::string::npos) return error("a NUL byte is not allowed in text; remove it");
  return child_.tree->text;
}

tl::unexpected<Error> Field::type_error(std::string_view expected) const {
  const char* const found = is_null() ? "nothing" : is_scalar() ? "a single value" : is_list() ? "a list" : "a mapping";
  return error("expected {}, but found {}", expected, found);
}

std::optional<bool> Field::as_boolean() const {
  const std::string word = lower_case(child_.tree->text);
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "no" || word == "off") return false;
  return std::nullopt;
}

tl::unexpected<Error> Field::located_error(std::string_view message) const {
  return fail(ErrorKind::invalid, "{}{}{}", file_.empty() ? "" : fmt::format("{}:{}: ", file_, line()),
              path_.empty() ? "" : path_ + ": ", message);
}

}  // namespace inspan::config
