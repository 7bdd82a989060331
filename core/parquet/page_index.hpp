// Finds which rows a column chunk's pages hold, so that some of them can be read alone.
#pragma once

#include <array>

#include "parquet/pages.hpp"

namespace daskops::parquet {

// A page, in the order of the fields of `daskops.formats.parquet.pages.PAGE`.
using PageLine = std::array<int64_t, 10>;

// The span's pages, from their headers alone. None is said to have any rows before it.
std::vector<PageLine> list_pages(File& file, const Leaf& leaf, const Span& span);

// Its pages, and running totals of rows and then of each level's items. There is a line of those at
// each page's first row, at the `wanted` rows, about every `stride` entries, and after the last.
std::pair<std::vector<PageLine>, std::vector<size_t>> index_rows(File& file, const Leaf& leaf,
                                                                 const Span& span, Lengths wanted,
                                                                 size_t stride);

}  // namespace daskops::parquet
