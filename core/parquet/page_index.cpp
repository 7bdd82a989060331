#include "parquet/page_index.hpp"

#include "parquet/levels.hpp"

namespace daskops::parquet {
namespace {

PageLine line_of(const Page& page, size_t rows_before = 0, bool begins_inside_row = false) {
  const auto number = [](auto field) { return static_cast<int64_t>(field); };
  return {number(page.kind),    number(page.encoding),
          number(page.header),  number(page.body),
          number(page.stop),    number(page.full_size),
          number(page.entries), number(page.repetition_size + page.definition_size),
          number(rows_before),  number(begins_inside_row)};
}

class RunningTotals {
 public:
  RunningTotals(size_t depth, Lengths wanted, size_t stride)
      : totals_(depth + 1), wanted_(wanted), stride_(std::max<size_t>(stride, 1)) {}

  [[nodiscard]] size_t rows() const { return totals_[0]; }

  void add_page(const PageLevels& levels) {
    const Bitmap& starts = levels.starts(0);
    const size_t rows_after = rows() + starts.count();
    size_t counted = 0;
    size_t entry = starts.find(0);
    while (true) {
      for (size_t level = 0; level < totals_.size(); ++level) {
        totals_[level] += levels.starts(level).count({counted, entry});
      }
      if (entry == starts.size()) {
        return;
      }
      note();
      counted = entry;
      entry = starts.find(0, counted + std::min(stride_, starts.size()));
      while (!wanted_.empty() && as_size(wanted_[0]) <= rows()) {
        wanted_ = wanted_.subspan(1);
      }
      if (!wanted_.empty() && as_size(wanted_[0]) < rows_after) {
        entry = std::min(entry, starts.find(as_size(wanted_[0]) - rows(), counted));
      }
    }
  }

  std::vector<size_t> finish() {
    note();
    return std::move(lines_);
  }

 private:
  void note() { lines_.insert(lines_.end(), totals_.begin(), totals_.end()); }

  std::vector<size_t> totals_;
  std::vector<size_t> lines_;
  Lengths wanted_;
  size_t stride_;
};

}  // namespace

std::vector<PageLine> list_pages(File& file, const Leaf& leaf, const Span& span) {
  std::vector<PageLine> lines;
  PageReader pages(file, leaf, span, Wanted::headers);
  while (const auto page = pages.next()) {
    lines.push_back(line_of(*page));
  }
  return lines;
}

std::pair<std::vector<PageLine>, std::vector<size_t>> index_rows(File& file, const Leaf& leaf,
                                                                 const Span& span, Lengths wanted,
                                                                 size_t stride) {
  std::vector<PageLine> lines;
  PageReader pages(file, leaf, span, Wanted::levels);
  PageLevels levels(leaf, leaf.depth());
  RunningTotals totals(leaf.depth(), wanted, stride);
  while (const auto page = pages.next()) {
    if (!page->has_levels()) {
      lines.push_back(line_of(*page));
      continue;
    }
    levels.read(pages.contents(*page), page->entries);
    lines.push_back(line_of(*page, totals.rows(), !levels.starts(0).is_set(0)));
    totals.add_page(levels);
  }
  return {std::move(lines), totals.finish()};
}

}  // namespace daskops::parquet
