// Look words up in a hash table, and count them in an array.
#include "kernels/kernels.hpp"

namespace daskops::kernels {
namespace {

// Each slot is a word, and then its position plus one. That is 0 in a free slot.
class Slots {
 public:
  explicit Slots(In<uint64_t> table)
      : table_(table), count_(entries_in(table.size(), 2)), shift_(64 - std::countr_zero(count_)) {
    require(count_ > 1 && std::has_single_bit(count_));
  }

  [[nodiscard]] size_t first_for(uint64_t word) const {
    return (word ^ word >> 32) * 0x9E3779B97F4A7C15 >> shift_;
  }

  // Where the word is, or would go.
  [[nodiscard]] size_t find(uint64_t word) const {
    size_t slot = first_for(word);
    for (size_t tried = 1; table_[2 * slot] != word && table_[2 * slot + 1] != 0; ++tried) {
      require(tried < count_, "a hash table is full");
      slot = (slot + 1) & (count_ - 1);
    }
    return slot;
  }

 private:
  In<uint64_t> table_;
  size_t count_;
  int shift_;
};

}  // namespace

void fill_table(In<uint64_t> words, Out<uint64_t> table) {
  const Slots slots(table);
  for (size_t position = 0; position < words.size(); ++position) {
    if (const size_t slot = slots.find(words[position]); table[2 * slot + 1] == 0) {
      table[2 * slot] = words[position];
      table[2 * slot + 1] = position + 1;
    }
  }
}

void look_up(In<uint64_t> table, In<uint64_t> words, Out<int64_t> out) {
  constexpr size_t ahead = 16;
  require(out.size() == words.size());
  const Slots slots(table);
  for (size_t i = 0; i < words.size(); ++i) {
    if (i + ahead < words.size()) {
      __builtin_prefetch(&table[2 * slots.first_for(words[i + ahead])]);
    }
    out[i] = static_cast<int64_t>(table[2 * slots.find(words[i]) + 1] - 1);
  }
}

void tally(Words<In> values, int64_t least, Out<int64_t> counts) {
  std::visit(
      [counts, least]<class Word>(In<Word> words) {
        using Unsigned = std::make_unsigned_t<Word>;
        for (const Word word : words) {
          const auto distance = Unsigned(Unsigned(word) - Unsigned(least));
          require(distance < counts.size(), "a value is outside the range that was given");
          ++counts[distance];
        }
      },
      values);
}

}  // namespace daskops::kernels
