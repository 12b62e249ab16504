// The tree that both YAML and JSON are parsed into, and `Field`, a position in that tree that can report an error with
// its file, line and path.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/text/text.h"
#include "base/types/quantity.h"
#include "base/types/result.h"

namespace boost::json {
class object;
class value;
}  // namespace boost::json

namespace inspan::config {

inline constexpr Bytes kMaxFileSize = kMegabyte;
inline constexpr int kMaxDepth = 32;
inline constexpr std::int64_t kMaxValues = 100'000;  // This limit counts keys too, with every alias expanded.
inline constexpr Bytes kMaxText = kMegabyte * 4;     // This limit also counts keys and expanded aliases.

struct Tree;
using TreePtr = std::shared_ptr<const Tree>;  // A YAML alias shares the tree of its anchor.

struct Child {
  std::string key;  // The key is empty for a list's entry.
  int line = 0;     // Lines count from 1. The line is 0 for JSON values and flags, which have none.
  TreePtr tree;
};

struct Tree {
  enum class Kind : std::uint8_t { null, scalar, list, mapping };

  Kind kind = Kind::null;
  std::string text;  // A scalar's text as it was typed. Only the field's codec knows whether 3.10 is a number.
  std::vector<Child> children;
};

// The size of a tree, as the limits above count it.
struct TreeSize {
  std::int64_t values = 0;
  Bytes text;
};

// Describes the limit that a tree of this size and depth exceeds, or returns nothing if it exceeds none.
std::optional<std::string> exceeded_limit(const TreeSize& tree_size, int depth);

struct Document {
  std::string file;  // The file's name, which is empty for a request's body.
  Child root;
  std::string folder;  // The absolute folder that local paths are relative to. It is empty for a request's body.
  int begins_at = 0;   // The document's first line, for errors about a file with several documents.
};

Result<Document> document_from_json(const boost::json::value& value);

// A value in a document or of a command-line flag, with its location for error messages.
class Field {
 public:
  using Schema = boost::json::object (*)();

  // Makes the root field of a document, which must outlive its fields. `schema` describes the whole document, so that
  // the error for a misplaced key can say where the key belongs.
  Field(const Document& document, Schema schema);
  static Field from_flag(std::string flag, std::string text);
  // Makes a list of the values of a flag that was repeated. Errors about an entry name the flag, without an index.
  static Field from_repeated_flag(std::string flag, const std::vector<std::string>& texts);

  bool is_null() const { return child_.tree->kind == Tree::Kind::null; }
  bool is_scalar() const { return child_.tree->kind == Tree::Kind::scalar; }
  bool is_list() const { return child_.tree->kind == Tree::Kind::list; }
  bool is_mapping() const { return child_.tree->kind == Tree::Kind::mapping; }

  const std::string& key() const { return child_.key; }
  int line() const { return child_.line; }
  std::string_view file() const { return file_; }
  std::string_view folder() const { return folder_; }
  Schema document_schema() const { return schema_; }

  std::vector<Field> children() const;
  std::vector<Field> one_or_many() const;  // Returns a list's entries, or else this field alone.
  std::optional<Field> find(std::string_view key) const;
  std::optional<Field> given(std::string_view key) const;  // Works like `find`, but treats a null value as missing.

  // Returns this field with the line of one of its children, for errors about the child's key.
  Field at(const Field& child) const;

  // Returns a scalar's text. `expected` completes the error message "expected ...". These errors never echo the value,
  // since it may be a secret.
  Result<std::string> text(std::string_view expected = "a single value") const;
  tl::unexpected<Error> type_error(std::string_view expected) const;

  // Reads true, yes and on, or false, no and off, in any letter case. Returns nothing for any other value.
  std::optional<bool> as_boolean() const;

  // Returns the error "FILE:LINE: resources.gpu: MESSAGE", without the parts that this field does not have.
  template <class... Args>
  tl::unexpected<Error> error(fmt::format_string<Args...> format, Args&&... args) const {
    return located_error(fmt::format(format, std::forward<Args>(args)...));
  }

  // Puts this field's location before the message of the error in `result`, if there is one.
  template <class T>
  Result<T> with_location(Result<T> result) const {
    if (!result) return located_error(result.error().message);
    return result;
  }

  // Applies `parse` to the field's text, and gives any error the field's location.
  template <class T>
  Result<T> parsed(Result<T> (*parse)(std::string_view), std::string_view expected) const {
    INSPAN_TRY(typed, text(expected));
    return with_location(parse(typed));
  }

 private:
  Field() = default;
  Field descend(const Child& child, std::size_t index) const;
  tl::unexpected<Error> located_error(std::string_view message) const;

  std::string_view file_;
  std::string_view folder_;
  Schema schema_ = nullptr;
  std::string path_;
  bool is_repeated_flag_ = false;
  Child child_;
};

}  // namespace inspan::config
