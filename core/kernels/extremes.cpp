// The largest or smallest value of each row, and its position.
#include <limits>

#include "kernels/kernels.hpp"
#include "kernels/row_reductions.hpp"
#include "support/lanes.hpp"
#include "support/processor.hpp"

namespace daskops::kernels {
namespace {

// Turns a value's bits into a signed integer that is largest for the winner, and back.
template <class Word>
struct Ordering {
  using Unsigned = std::make_unsigned_t<Word>;
  static constexpr Word lowest = std::numeric_limits<Word>::min();
  static constexpr int sign = std::numeric_limits<Word>::digits;

  Word flip;
  Word fold;
  Unsigned shift;

  template <class Bits>
  [[nodiscard]] Bits folded(const Bits& bits) const {
    return Bits(bits ^ (fold & (bits >> sign)));
  }
  [[nodiscard]] Word key(Word bits) const {
    return Word(Unsigned(folded<Word>(bits ^ flip)) - shift);
  }
  [[nodiscard]] Word bits(Word key) const { return folded(Word(Unsigned(key) + shift)) ^ flip; }

  [[nodiscard]] Lanes<Word> keys(const Lanes<Word>& bits) const {
    return Lanes<Word>(Lanes<Unsigned>(folded(bits ^ flip)) - shift);
  }
  [[nodiscard]] Lanes<Word> bits(const Lanes<Word>& keys) const {
    return folded(Lanes<Word>(Lanes<Unsigned>(keys) + shift)) ^ flip;
  }
};

// Lane i is the largest lane of vector i.
template <class Vector>
Vector largest_of_each(const std::array<Vector, lane_count>& v) {
  const auto larger = [](const Vector& a, const Vector& b) { return a > b ? a : b; };
  const auto pairs = [&](const Vector& a, const Vector& b) {
    return larger(__builtin_shufflevector(a, b, 0, 8, 1, 9, 4, 12, 5, 13),
                  __builtin_shufflevector(a, b, 2, 10, 3, 11, 6, 14, 7, 15));
  };
  const auto fours = [&](const Vector& a, const Vector& b) {
    return larger(__builtin_shufflevector(a, b, 0, 1, 8, 9, 4, 5, 12, 13),
                  __builtin_shufflevector(a, b, 2, 3, 10, 11, 6, 7, 14, 15));
  };
  const Vector low = fours(pairs(v[0], v[1]), pairs(v[2], v[3]));
  const Vector high = fours(pairs(v[4], v[5]), pairs(v[6], v[7]));
  return larger(__builtin_shufflevector(low, high, 0, 1, 2, 3, 8, 9, 10, 11),
                __builtin_shufflevector(low, high, 4, 5, 6, 7, 12, 13, 14, 15));
}

// Of a row that fills the lanes. Its last values may come twice.
template <class Word>
Lanes<Word> largest_keys_in(In<Word> row, Ordering<Word> ordering) {
  using Vector = Lanes<Word>;
  constexpr size_t count = lane_count;
  Vector best = ordering.keys(load<Vector>(row, row.size() - count));
  for (size_t i = 0; i + count < row.size(); i += count) {
    prefetch_after(row, i);
    const Vector keys = ordering.keys(load<Vector>(row, i));
    best = keys > best ? keys : best;
  }
  return best;
}

template <class Word>
void largest_loop(In<Word> bits, Lengths lengths, Ordering<Word> ordering, Word empty,
                  Out<Word> out) {
  const auto partial = [&](size_t start, size_t length) {
    if (length - 1 < lane_count) [[likely]] {
      const auto used = first_lanes<Word>(length);
      return (ordering.keys(load_lanes(bits, start)) & used) | (ordering.lowest & ~used);
    }
    const In<Word> row = bits.subspan(start, length);
    if (length > 0 && (sizeof(Word) >= 4 || length < 64)) {
      return largest_keys_in(row, ordering);
    }
    Word best = length > 0 ? ordering.lowest : ordering.key(empty);
    for (const Word value : row) {  // the compiler fits more than eight of these in a vector
      best = std::max(best, ordering.key(value));
    }
    return Lanes<Word>{} + best;
  };
  reduce_in_batches<lane_count>(bits, lengths, out, partial, [&](const auto& keys, Lengths) {
    return ordering.bits(largest_of_each(keys));
  });
}

// That of the first NaN, or else of the first value that no later one beats.
template <class T>
size_t position_in(Strided<T> row, bool largest) {
  size_t position = 0;
  T best = row.length > 0 ? row[0] : 0;
  for (size_t i = 0; i < row.length; ++i) {
    const T value = row[i];
    if (value != value) {
      return i;
    }
    const bool wins = largest ? value > best : value < best;
    position = wins ? i : position;
    best = wins ? value : best;
  }
  return position;
}

}  // namespace

void largest_keys(Words<In> bits, size_t width, Lengths lengths, int64_t flip, int64_t fold,
                  int64_t shift, int64_t empty, Words<Out> out) {
  std::visit(
      [&]<class Word>(In<Word> words) {
        const Ordering<Word> ordering{Word(flip), Word(fold), std::make_unsigned_t<Word>(shift)};
        const auto results = same_as<Out<Word>>(out);
        if (width == 1) {
          run_fastest<largest_loop<Word>>(words, lengths, ordering, Word(empty), results);
          return;
        }
        reduce_rows(words, width, lengths, results, [&](Strided<Word> row, size_t) {
          Word best = ordering.lowest;
          for (size_t i = 0; i < row.length; ++i) {
            best = std::max(best, ordering.key(row[i]));
          }
          return row.length > 0 ? ordering.bits(best) : Word(empty);
        });
      },
      bits);
}

void extreme_positions(Reals<In> values, size_t width, Lengths lengths, bool largest,
                       Out<int64_t> out) {
  std::visit(
      [&]<class T>(In<T> numbers) {
        reduce_rows(numbers, width, lengths, out,
                    [largest](Strided<T> row, size_t) { return position_in(row, largest); });
      },
      values);
}

}  // namespace daskops::kernels
