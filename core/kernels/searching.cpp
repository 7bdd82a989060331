// Binary search within sorted rows, for eight queries at a time and with no branch on a value.
// Each step waits for memory, so the processor overlaps those of the eight.
#include <array>
#include <functional>

#include "kernels/kernels.hpp"
#include "support/lanes.hpp"
#include "support/processor.hpp"

namespace daskops::kernels {
namespace {

// Calls `answer(key, place, query)` with the first key that is not before the query, or else with
// the row's last. An empty row answers 0.
template <class Word, class Result, class IsBefore, class Answer>
void search_rows(In<Word> keys, Lengths lengths, In<Word> queries, Lengths counts, Out<Result> out,
                 IsBefore is_before, Answer answer) {
  require(counts.size() == lengths.size() && out.size() == queries.size());
  size_t first = 0;
  for_each_row(lengths, keys.size(), [&](size_t row, size_t start, size_t length) {
    const size_t stop =
        first + part_of(queries, first, as_size(counts[row]), lengths_differ).size();
    for (size_t at = first; at < stop; at += lane_count) {
      const Lanes<Word> wanted = load_lanes(queries, at);
      std::array<size_t, lane_count> places{};
      for (size_t left = length; left > 1; left -= left / 2) {
        for (size_t i = 0; i < lane_count; ++i) {
          const Word key = keys[start + places[i] + left / 2 - 1];
          places[i] += (left / 2) * static_cast<size_t>(is_before(key, Word(wanted[i])));
        }
      }
      // Answers past the row's end are written over by later rows.
      for (size_t i = 0; i < std::min(lane_count, out.size() - at); ++i) {
        out[at + i] = length == 0 ? 0 : answer(keys[start + places[i]], places[i], wanted[i]);
      }
    }
    first = stop;
  });
  require(first == queries.size(), lengths_differ);
}

template <class Word, class IsBefore>
void place_loop(In<Word> keys, Lengths lengths, In<Word> queries, Lengths counts,
                Out<int64_t> out) {
  search_rows(keys, lengths, queries, counts, out, IsBefore{}, [](Word key, size_t at, Word query) {
    return static_cast<int64_t>(at) + static_cast<int64_t>(IsBefore{}(key, query));
  });
}

template <class Word>
void contain_loop(In<Word> keys, Lengths lengths, In<Word> queries, Lengths counts,
                  Out<uint8_t> out) {
  search_rows(keys, lengths, queries, counts, out, std::less{},
              [](Word key, size_t, Word query) { return static_cast<uint8_t>(key == query); });
}

}  // namespace

void sorted_places(Words<In> keys, Lengths lengths, Words<In> queries, Lengths counts,
                   bool is_right, Out<int64_t> out) {
  std::visit(
      [&]<class Word>(In<Word> words) {
        const auto wanted = same_as<In<Word>>(queries);
        if (is_right) {
          run_fastest<place_loop<Word, std::less_equal<>>>(words, lengths, wanted, counts, out);
        } else {
          run_fastest<place_loop<Word, std::less<>>>(words, lengths, wanted, counts, out);
        }
      },
      keys);
}

void sorted_contain(Words<In> keys, Lengths lengths, Words<In> queries, Lengths counts,
                    Out<uint8_t> out) {
  std::visit(
      [&]<class Word>(In<Word> words) {
        run_fastest<contain_loop<Word>>(words, lengths, same_as<In<Word>>(queries), counts, out);
      },
      keys);
}

}  // namespace daskops::kernels
