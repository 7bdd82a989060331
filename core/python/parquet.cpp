// Gives the Parquet code Python's files and codecs, and takes its records by their fields' names.
#include <nanobind/stl/array.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <deque>

#include "parquet/codecs.hpp"
#include "parquet/decoder.hpp"
#include "parquet/encoder.hpp"
#include "parquet/page_index.hpp"
#include "parquet/thrift.hpp"
#include "python/casters.hpp"

namespace daskops::python {
namespace {

using namespace parquet;

template <class T>
T field(nb::handle record, const char* name) {
  return nb::cast<T>(record.attr(name));
}

// Values of any width are written to it.
Out<uint8_t> aligned(Out<uint8_t> bytes) {
  require(bytes.empty() || std::bit_cast<uintptr_t>(bytes.data()) % alignof(uint64_t) == 0);
  return bytes;
}

Leaf leaf_of(nb::handle leaf) {
  return {field<std::vector<size_t>>(leaf, "list_levels"), field<size_t>(leaf, "value_level"),
          field<size_t>(leaf, "holder_level"), field<bool>(leaf, "compresses_all")};
}

Span span_of(nb::handle span) {
  const auto size = [&](const char* name) { return as_size(field<int64_t>(span, name)); };
  return {size("start"),
          size("stop"),
          static_cast<Codec>(field<int64_t>(span, "codec")),
          size("entries"),
          field<int64_t>(span, "skip"),
          size("dictionary_start"),
          size("dictionary_stop")};
}

// A `daskops.formats.parquet.pages.PageFile`. It is made and destroyed with the GIL held.
// NOLINTNEXTLINE(cppcoreguidelines-special-member-functions)
class PythonFile final : public File {
 public:
  explicit PythonFile(nb::handle file)
      : file_(nb::borrow(file)),
        page_limit_(field<size_t>(file, "page_limit")),
        least_read_(field<size_t>(file, "least_read")) {}
  PythonFile(const PythonFile&) = delete;

  ~PythonFile() override {
    drop(read_);
    drop(plain_);
    for (auto& [holder, bytes] : workspaces_) {
      drop(holder);
    }
  }

  Bytes read(size_t offset, size_t size) override {
    return of_size(size, bytes_from(read_, "read", offset, size));
  }

  Bytes decompress(Codec codec, Extent packed, size_t full_size) override {
    return of_size(full_size, bytes_from(plain_, "decompress", static_cast<int64_t>(codec),
                                         packed.start, packed.size, full_size));
  }

  Bytes decompress_start(Codec codec, Extent packed, size_t wanted) override {
    return bytes_from(plain_, "decompress_start", static_cast<int64_t>(codec), packed.start,
                      packed.size, wanted);
  }

  void verify(Extent body, uint32_t checksum) override {
    const WithGil gil;
    call_method(file_, "verify", body.start, body.size, checksum);
  }

  Out<uint8_t> workspace(Use use, size_t size) override {
    auto& [holder, bytes] = workspaces_.at(static_cast<size_t>(use));
    if (size > bytes.size()) {
      const WithGil gil;
      drop(holder);
      holder = call_method(file_, "allocate", size + size / 8);
      bytes = aligned(nb::cast<Out<uint8_t>>(holder));
    }
    return part_of(bytes, 0, size, arrays_differ);
  }

  void check_claim(size_t size) override {
    if (size > page_limit_) {
      const WithGil gil;
      call_method(file_, "check_claim", size);
    }
  }

  [[nodiscard]] size_t least_read() const override { return least_read_; }

 private:
  template <class... Arguments>
  Bytes bytes_from(nb::object& holder, const char* method, Arguments... arguments) {
    const WithGil gil;
    drop(holder);  // so that its memory can serve again
    holder = call_method(file_, method, arguments...);
    return nb::cast<Bytes>(holder);
  }

  static Bytes of_size(size_t size, Bytes bytes) {
    require(bytes.size() == size);
    return bytes;
  }

  nb::object file_;
  nb::object read_;
  nb::object plain_;
  std::array<std::pair<nb::object, Out<uint8_t>>, 2> workspaces_;
  size_t page_limit_;
  size_t least_read_;
};

// A `daskops.formats.parquet.encoder._ChunkWriter`.
class PythonSink final : public PageSink {
 public:
  explicit PythonSink(nb::handle writer) : writer_(writer) {}

  void write_dictionary(Bytes entries) override {
    const WithGil gil;
    call_method(writer_, "write_dictionary", copy_of(entries));
  }

  void write_data(const DataPage& page) override {
    const WithGil gil;
    call_method(writer_, "write_data", page.rows, page.entries, page.first_value, page.value_count,
                copy_of(page.repetition), copy_of(page.definition), copy_of(page.runs), page.width);
  }

 private:
  static nb::bytes copy_of(Bytes bytes) { return nb::bytes(bytes.data(), bytes.size()); }

  nb::handle writer_;
};

// For one leaf: each level's count of lists and whether one is null, and the same of its values.
using Filled = std::vector<std::pair<size_t, bool>>;

// Each of `requests` is a `daskops.formats.parquet.decoder._LeafRequest`.
std::vector<Filled> decode_leaves(const nb::list& requests, std::optional<size_t> stored_width,
                                  size_t width, Out<uint8_t> out) {
  std::deque<PythonFile> files;
  std::deque<Leaf> leaves;
  std::vector<LeafDecoder> decoders;
  for (const nb::handle request : requests) {
    std::vector<RowsInSpan> runs;
    for (const nb::handle run : request.attr("runs")) {
      runs.emplace_back(nb::cast<size_t>(run[0]), span_of(run[1]));
    }
    std::vector<Lists> lists;
    for (const nb::handle level : request.attr("levels")) {
      lists.push_back({nb::cast<Out<int64_t>>(level[0]), {nb::cast<Out<uint8_t>>(level[1])}});
    }
    decoders.emplace_back(
        files.emplace_back(request.attr("file")),
        leaves.emplace_back(leaf_of(request.attr("leaf"))), std::move(runs), std::move(lists),
        Flags{field<Out<uint8_t>>(request, "is_missing")},
        stored_width ? std::optional<Widths>({*stored_width, width}) : std::nullopt);
  }
  const WithoutGil others_run;
  decode(decoders, aligned(out));
  std::vector<Filled> found;
  for (const LeafDecoder& decoder : decoders) {
    Filled& filled = found.emplace_back();
    for (const Lists& lists : decoder.lists()) {
      filled.emplace_back(lists.count, lists.is_null.has_any);
    }
    filled.emplace_back(decoder.value_count(), decoder.has_missing());
  }
  return found;
}

// Calls `function(file, leaf, span, more...)` without the GIL.
template <auto Function, class... More>
auto on_span(nb::handle given_file, nb::handle given_leaf, nb::handle given_span, More... more) {
  PythonFile file(given_file);
  const Leaf leaf = leaf_of(given_leaf);
  const Span span = span_of(given_span);
  const WithoutGil others_run;
  return Function(file, leaf, span, more...);
}

Histograms encode_leaf(nb::handle given_leaf, const nb::list& levels, Words<In> values,
                       nb::handle given_plan, size_t entries_a_page, nb::handle writer) {
  const Leaf leaf = leaf_of(given_leaf);
  std::vector<ListLevel> lists;
  for (const nb::handle level : levels) {
    lists.push_back({nb::cast<Lengths>(level[0]), nb::cast<Bytes>(level[1])});
  }
  const ValuePlan plan{field<size_t>(given_plan, "stored_width"),
                       field<decltype(ValuePlan::range)>(given_plan, "range"),
                       field<size_t>(given_plan, "most_hashed")};
  PythonSink sink(writer);
  const WithoutGil others_run;
  return encode(leaf, lists, values, plan, entries_a_page, sink);
}

}  // namespace

void bind_parquet(nb::module_& module) {
  const nb::exception<Unsupported> unsupported(module, "Unsupported");
  module.attr("HOLDER_IS_MISSING") = holder_is_missing;
  module.attr("HIGHEST_LEVEL") = highest_level;
  module.def("decode", decode_leaves, "requests"_a, "stored_width"_a.none(), "width"_a, "out"_a);
  module.def("list_pages", on_span<list_pages>, "file"_a, "leaf"_a, "span"_a);
  module.def("index_rows", on_span<index_rows, Lengths, size_t>, "file"_a, "leaf"_a, "span"_a,
             "wanted"_a, "stride"_a);
  module.def("encode", encode_leaf, "leaf"_a, "levels"_a, "values"_a, "plan"_a, "entries_a_page"_a,
             "writer"_a);
  bind_loop(module, "snappy_prefix", snappy_prefix, "data"_a, "out"_a);
  bind_loop(module, "lz4_size", lz4_size, "data"_a);
  // These are over sooner than another thread would give the GIL back.
  module.def("read_records", thrift::read_records, "data"_a, "at"_a, "kind"_a, "record"_a,
             "paths"_a, "table"_a);
  module.def("read_int_lists", thrift::read_int_lists, "data"_a, "positions"_a, "out"_a, "sizes"_a);
  module.def("end_of_field", thrift::end_of_field, "data"_a, "at"_a, "kind"_a);
}

}  // namespace daskops::python
