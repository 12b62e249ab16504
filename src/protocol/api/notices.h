// The HTTP header in which the server sends notices beside an answer, such as that a name was taken to mean a
// colleague's run.
#pragma once

#include <cstddef>

namespace inspan::api {

// The header has one sentence, or several with the separator between them.
inline constexpr const char* kNoticeHeader = "inspan-notice";
inline constexpr const char* kNoticeSeparator = "|";
inline constexpr std::size_t kMaxNotices = 10;

}  // namespace inspan::api
