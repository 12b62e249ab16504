#include "config/catalog/layouts.h"

#include "base/text/text.h"

namespace inspan::catalog {

Result<Catalog> read_catalog(std::string_view bytes, const std::string& name) {
  if (bytes.starts_with("\x1f\x8b"))
    return fail(ErrorKind::invalid, "{}:1: it is compressed; unpack it with gunzip", printable(name));
  INSPAN_TRY(reader, csv::Reader::from_bytes(bytes, name, {"instance_name", "instancetype"}));
  Builder builder;
  INSPAN_CHECK(reader.column({"instance_name"}) ? read_gpuhunt(reader, builder) : read_skypilot(reader, builder));
  Catalog catalog = builder.finish();
  if (catalog.listings.empty())
    return fail(ErrorKind::invalid, "{}:1: it has no offers{}{}", printable(name), catalog.notes.empty() ? "" : "; ",
                joined(catalog.notes, "; "));
  catalog.source = name;
  return catalog;
}

}  // namespace inspan::catalog
