// The tree that YAML and JSON both become, and a place in it that knows how to report an error.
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
inline constexpr std::int64_t kMaxValues = 100'000;  // keys included, with every alias expanded
inline constexpr Bytes kMaxText = kMegabyte * 4;     // likewise

struct Tree;
using TreePtr = std::shared_ptr<const Tree>;  // an alias shares the tree of its anchor

struct Child {
  std::string key;  // empty in a list
  int line = 0;     // from 1; 0 where there are no lines
  TreePtr tree;
};

struct Tree {
  enum class Kind : std::uint8_t { null, scalar, list, mapping };

  Kind kind = Kind::null;
  std::string text;  // of a scalar, as typed: only its reader knows whether 3.10 is a number
  std::vector<Child> children;
};

// How much of a tree there is.
struct Extent {
  std::int64_t values = 0;
  Bytes text;
};

// The limit that a tree of this extent and depth breaks, if any.
std::optional<std::string> broken_limit(const Extent& extent, int depth);

struct Document {
  std::string file;  // empty for a request's body
  Child root;
  std::string folder;  // absolute: what its local paths are relative to; empty for a request's body
  int begins_at = 0;   // the line, in a file with several
};

Result<Document> document_from_json(const boost::json::value& value);

// One value of a document, or of a flag.
class Field {
 public:
  using Schema = boost::json::object (*)();

  // The document must outlive its fields. `schema` describes all of it, so that a misplaced key can be sent home.
  Field(const Document& document, Schema schema);
  static Field of_flag(std::string flag, std::string text);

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
  std::vector<Field> one_or_many() const;  // a list's entries, or else this field alone
  std::optional<Field> find(std::string_view key) const;
  std::optional<Field> given(std::string_view key) const;  // found, and not null

  // This field at the line of one of its children, for errors about the child's key.
  Field at(const Field& child) const;

  // `expected` completes "expected ...". The value itself is never echoed, since it may be a secret.
  Result<std::string> text(std::string_view expected = "a single value") const;
  tl::unexpected<Error> mismatch(std::string_view expected) const;

  // true, yes and on, or false, no and off, in any letter case.
  std::optional<bool> as_switch() const;

  // "FILE:LINE: resources.gpu: MESSAGE", less the parts that this field does not have.
  template <class... Args>
  tl::unexpected<Error> error(fmt::format_string<Args...> format, Args&&... args) const {
    return located(fmt::format(format, std::forward<Args>(args)...));
  }

  // Gives an error of `result` this field's place.
  template <class T>
  Result<T> placed(Result<T> result) const {
    if (!result) return located(result.error().message);
    return result;
  }

  template <class T>
  Result<T> parsed(Result<T> (*parse)(std::string_view), std::string_view expected) const {
    INSPAN_TRY(typed, text(expected));
    return placed(parse(typed));
  }

 private:
  Field() = default;
  Field descend(const Child& child, std::size_t index) const;
  tl::unexpected<Error> located(std::string_view message) const;

  std::string_view file_;
  std::string_view folder_;
  Schema schema_ = nullptr;
  std::string path_;
  Child child_;
};

}  // namespace inspan::config
