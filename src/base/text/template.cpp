#include "base/text/template.h"

#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/trim.hpp>

namespace inspan {

Result<std::string> substitute(std::string_view text,
                               const std::function<Result<std::string>(const std::string&)>& value_of) {
  std::string plain;
  for (std::size_t open = text.find("${{"); open != std::string_view::npos; open = text.find("${{")) {
    if (open > 0 && text[open - 1] == '$') {
      plain.append(text.substr(0, open)).append("{{");
      text.remove_prefix(open + 3);
      continue;
    }
    const std::size_t close = text.find("}}", open);
    if (close == std::string_view::npos)
      return fail(ErrorKind::invalid, "a ${{{{ is not closed; write $${{{{ for a plain one");
    INSPAN_TRY(value, value_of(boost::trim_copy(std::string(text.substr(open + 3, close - open - 3)),
                                                std::locale::classic())));
    plain.append(text.substr(0, open)).append(value);
    text.remove_prefix(close + 2);
  }
  return plain.append(text);
}

Result<std::vector<std::string>> template_names(std::string_view text) {
  std::vector<std::string> names;
  INSPAN_CHECK(substitute(text, [&](const std::string& name) { return names.emplace_back(name); }));
  return names;
}

std::string escape_template(std::string_view text) {
  return boost::replace_all_copy(std::string(text), "${{", "$${{");
}

std::string with_array_index(std::string path, int index) {
  for (const char* name : {"${INSPAN_ARRAY_INDEX}", "$INSPAN_ARRAY_INDEX"})
    boost::replace_all(path, name, std::to_string(index));
  return path;
}

}  // namespace inspan
