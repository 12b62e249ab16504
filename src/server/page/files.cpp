#include "server/page/files.h"

// Embeds a file in the program. The files are text, so a NUL can mark the end of each.
#define INSPAN_EMBED(symbol, name)                                                                             \
  asm(".pushsection .rodata\n" #symbol ": .incbin \"" INSPAN_PAGE_FOLDER "/" name "\"\n.byte 0\n.popsection"); \
  extern "C" __attribute__((visibility("hidden"))) const char symbol[]

INSPAN_EMBED(inspan_page_html, "index.html");
INSPAN_EMBED(inspan_page_script, "app.js");
INSPAN_EMBED(inspan_page_terminal, "terminal.js");
INSPAN_EMBED(inspan_page_styles, "app.css");
INSPAN_EMBED(inspan_page_icon, "icon.svg");

namespace inspan::page {

std::optional<File> file_named(std::string_view name) {
  if (name == "index.html") return File{"text/html; charset=utf-8", inspan_page_html};
  if (name == "app.js") return File{"text/javascript; charset=utf-8", inspan_page_script};
  if (name == "terminal.js") return File{"text/javascript; charset=utf-8", inspan_page_terminal};
  if (name == "app.css") return File{"text/css; charset=utf-8", inspan_page_styles};
  if (name == "icon.svg") return File{"image/svg+xml", inspan_page_icon};
  return std::nullopt;
}

}  // namespace inspan::page
