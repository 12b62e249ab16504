#include "base/csv/writer.h"

#include <boost/algorithm/string/replace.hpp>

namespace inspan::csv {

std::string format_row(const std::vector<std::string>& fields) {
  std::string row;
  for (const std::string& field : fields) {
    if (&field != fields.data()) row += ',';
    const std::string text = field.find_first_of("=+-@\t\r") == 0 ? "'" + field : field;
    row += text.find_first_of(",\"\r\n") == std::string::npos ? text
                                                              : '"' + boost::replace_all_copy(text, "\"", "\"\"") + '"';
  }
  return row + '\n';
}

}  // namespace inspan::csv
