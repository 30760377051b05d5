// A stable radix sort, from the most significant digit down. Each level spreads its digit over the
// range that its keys really span, so wide keys need no more levels than narrow ones.
#pragma once

#include <algorithm>
#include <bit>
#include <span>
#include <utility>

#include "opforge/device/threads.h"

namespace opforge::native {

template <class Word>
class RadixSort {
 public:
  struct Item {
    Word key;
    Word index;
  };

  // `spare` has room for as many items, whose count fits a Word.
  static void sort(std::span<Item> items, Item* spare, bool threaded) {
    const auto [low, high] = key_range(items);
    if (low == high) return;
    const int digit_bits = std::min<int>(kMostDigitBits, std::bit_width(items.size()));
    const int shift = std::max<int>(static_cast<int>(std::bit_width(high - low)) - digit_bits, 0);
    Word storage[1 << kMostDigitBits];
    const std::span<Word> ends(storage, ((high - low) >> shift) + 1);
    distribute(items, spare, ends, low, shift);
    if (shift == 0) return;
    if (!threaded) return sort_buckets(items.data(), spare, 0, ends);
    // A thread takes the buckets that end within its share of the items.
    parallel_for(std::ssize(items), kItemsPerThread, [&](int64_t begin, int64_t end) {
      const auto first = std::upper_bound(ends.begin(), ends.end(), static_cast<Word>(begin));
      const auto last = std::upper_bound(first, ends.end(), static_cast<Word>(end));
      sort_buckets(items.data(), spare, first == ends.begin() ? 0 : first[-1], {first, last});
    });
  }

  static std::pair<Word, Word> key_range(std::span<const Item> items) {
    Word low = items[0].key;
    Word high = low;
    for (const Item& item : items) {
      low = std::min(low, item.key);
      high = std::max(high, item.key);
    }
    return {low, high};
  }

 private:
  static constexpr int kMostDigitBits = 11;
  static constexpr Word kLongestInsertion = 24;
  static constexpr int64_t kItemsPerThread = 8192;

  // Groups the items by digit, and notes where each group ends.
  static void distribute(std::span<Item> items, Item* spare, std::span<Word> ends, Word low,
                         int shift) {
    std::fill(ends.begin(), ends.end(), 0);
    for (const Item& item : items) ++ends[(item.key - low) >> shift];
    Word start = 0;
    for (Word& count : ends) start += std::exchange(count, start);
    for (const Item item : items) spare[ends[(item.key - low) >> shift]++] = item;
    std::copy_n(spare, items.size(), items.begin());
  }

  // Neighbouring short buckets are finished in one sweep, in which no item leaves its bucket.
  static void sort_buckets(Item* items, Item* spare, Word begin, std::span<const Word> ends) {
    Word finished = begin;
    for (const Word end : ends) {
      if (end - begin > kLongestInsertion) {
        insertion_sort({items + finished, items + begin});
        sort({items + begin, items + end}, spare + begin, /*threaded=*/false);
        finished = end;
      }
      begin = end;
    }
    insertion_sort({items + finished, items + begin});
  }

  static void insertion_sort(std::span<Item> items) {
    for (size_t i = 1; i < items.size(); ++i) {
      const Item item = items[i];
      size_t place = i;
      for (; place > 0 && item.key < items[place - 1].key; --place) items[place] = items[place - 1];
      items[place] = item;
    }
  }
};

}  // namespace opforge::native
