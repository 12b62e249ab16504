// Turns yaml-cpp's events into a tree, holding it to the limits as it grows.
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

// An exception is the only way for a handler to stop the parser. It never leaves read_yaml_file.
struct YamlRefusal : std::runtime_error {
  YamlRefusal(int at_line, const std::string& message, bool is_past_limit = false)
      : std::runtime_error(message), line(at_line), past_limit(is_past_limit) {}

  int line;
  bool past_limit;
};

class TreeBuilder : public YAML::EventHandler {
 public:
  // `source` is the text being parsed.
  explicit TreeBuilder(std::string_view source) : source_(source) {}

  // Of the documents that are not empty, each with the line at which it begins. An empty file has one that is null.
  std::vector<std::pair<int, Child>> roots() const;
  int last_scalar_line() const { return last_scalar_line_; }
  int open_line() const { return open_.empty() ? 1 : open_.back().line; }  // of the innermost unfinished collection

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
  // A finished tree, with what each alias of it costs.
  struct Built {
    TreePtr tree;
    Extent extent;
    int height = 0;
    bool merges = false;  // an unquoted <<
  };

  // A list or mapping whose end has not come yet.
  struct Open {
    Tree tree;
    int line = 0;
    YAML::anchor_t anchor = YAML::NullAnchor;
    Extent before;
    int height = 1;
    std::optional<Child> pending;  // a key that waits for its value
    bool pending_merges = false;
    std::map<std::string, int> key_lines;
    std::vector<TreePtr> merged;
  };

  void check_tag(const YAML::Mark& mark, std::string_view tag) const;
  void charge(const Extent& extent, int height, int line);
  void open(Tree::Kind kind, const YAML::Mark& mark, std::string_view tag, YAML::anchor_t anchor);
  void close();
  void add(const Built& built, int line, YAML::anchor_t anchor);
  static void add_key(Open& mapping, const Built& key, int line);
  static void add_value(Open& mapping, const TreePtr& value);

  std::string_view source_;
  std::vector<Open> open_;
  std::map<YAML::anchor_t, Built> anchors_;
  Extent total_;
  bool has_aliases_ = false;
  std::vector<std::pair<int, Child>> roots_;
  int document_line_ = 0;
  int last_scalar_line_ = 1;
};

}  // namespace inspan::config
