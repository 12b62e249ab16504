// Builds a `Tree` from the events of yaml-cpp's parser, and enforces the limits on size and depth as the tree grows.
#pragma once

#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include <yaml-cpp/eventhandler.h>

#include "config/schema/document.h"

namespace inspan::config {

// An error at a line of a YAML file. It is thrown because an exception is the only way for an event handler to stop the
// parser. The functions of yaml.h catch it, so their callers never see it.
struct YamlError : std::runtime_error {
  YamlError(int at_line, const std::string& message, bool is_past_limit = false)
      : std::runtime_error(message), line(at_line), past_limit(is_past_limit) {}

  int line;
  bool past_limit;
};

// The event handler for one parse of one text. It resolves aliases and merge keys (<<), and rejects duplicate keys and
// unknown tags.
class TreeBuilder : public YAML::EventHandler {
 public:
  // `source` is the text being parsed, and must outlive the builder.
  explicit TreeBuilder(std::string_view source) : source_(source) {}

  // Returns the root of each document that is not empty, with the line at which the document begins. An empty file
  // gives one null root.
  std::vector<std::pair<int, Child>> roots() const;
  int last_scalar_line() const { return last_scalar_line_; }
  // Returns the line of the innermost list or mapping that has not ended yet.
  int open_line() const { return open_.empty() ? 1 : open_.back().line; }

  void OnDocumentStart(const YAML::Mark& mark) override;
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override;
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override;
  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override;
  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open(Tree::Kind::list, mark, tag, anchor);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open(Tree::Kind::mapping, mark, tag, anchor);
  }
  void OnMapEnd() override { close(); }

 private:
  // A finished subtree, with the size and height that each alias of it adds to the document.
  struct Subtree {
    TreePtr tree;
    TreeSize tree_size;
    int height = 0;
    bool is_merge_key = false;  // The subtree is an unquoted <<.
  };

  // A list or mapping whose end has not been parsed yet.
  struct OpenCollection {
    Tree tree;
    int line = 0;
    YAML::anchor_t anchor = YAML::NullAnchor;
    TreeSize before;
    int height = 1;
    std::optional<Child> pending_key;  // A key that waits for its value.
    bool pending_key_is_merge = false;
    std::map<std::string, int> key_lines;
    std::vector<TreePtr> merged;
  };

  void check_tag(const YAML::Mark& mark, std::string_view tag) const;
  void count_against_limits(const TreeSize& tree_size, int height, int line);
  void open(Tree::Kind kind, const YAML::Mark& mark, std::string_view tag, YAML::anchor_t anchor);
  void close();
  void add(const Subtree& subtree, int line, YAML::anchor_t anchor);
  static void add_key(OpenCollection& mapping, const Subtree& key, int line);
  static void add_value(OpenCollection& mapping, const TreePtr& value);

  std::string_view source_;
  std::vector<OpenCollection> open_;
  std::map<YAML::anchor_t, Subtree> anchors_;
  TreeSize total_;
  bool has_aliases_ = false;
  std::vector<std::pair<int, Child>> roots_;
  int document_line_ = 0;
  int last_scalar_line_ = 1;
};

}  // namespace inspan::config
