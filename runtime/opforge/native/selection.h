// The first k items of a stable sort, found without sorting the rest.
#pragma once

#include "opforge/native/radix_sort.h"

namespace opforge::native {

// Items come in the order of their indices. Most fail to get below the bar, and cost nothing more.
template <class Word>
class Selection {
 public:
  using Item = typename RadixSort<Word>::Item;

  // Up to this many are kept in order all along. More are gathered, and thinned out now and then.
  static constexpr int64_t kMostInserted = 16;

  // How many items of memory it needs.
  static int64_t room_for(int64_t k) { return k <= kMostInserted ? k : 2 * capacity_for(k); }

  Selection() = default;
  Selection(Item* memory, int64_t k) : items_(memory), k_(k) {}

  // Takes the first k items.
  template <class KeyAt>
  void start(KeyAt key_at) {
    count_ = k_;
    for (int64_t i = 0; i < k_; ++i) {
      const Item item = {key_at(i), static_cast<Word>(i)};
      k_ <= kMostInserted ? insert(item, i) : void(items_[i] = item);
    }
    bar_ = k_ <= kMostInserted ? items_[k_ - 1].key : RadixSort<Word>::key_range(kept()).second;
  }

  // At least k earlier items have no greater key.
  Word bar() const { return bar_; }

  void offer(Item item) {
    if (k_ > kMostInserted) {
      items_[count_++] = item;
      if (count_ == capacity_for(k_)) thin_out();
    } else if (item.key < bar_) {
      insert(item, k_ - 1);
      bar_ = items_[k_ - 1].key;
    }
  }

  std::span<const Item> finish() {
    if (k_ > kMostInserted) {
      thin_out();
      sort_and_cut();
    }
    return kept();
  }

 private:
  static constexpr int kDigitBits = 8;

  static int64_t capacity_for(int64_t k) { return 2 * k + 64; }
  std::span<Item> kept() const { return {items_, items_ + count_}; }

  void insert(Item item, int64_t place) {
    Item* const items = items_;
    for (; place > 0 && item.key < items[place - 1].key; --place) items[place] = items[place - 1];
    items[place] = item;
  }

  void sort_and_cut() {
    RadixSort<Word>::sort(kept(), items_ + capacity_for(k_), /*threaded=*/false);
    count_ = k_;
    bar_ = items_[k_ - 1].key;
  }

  // Each round narrows the range in which the k-th key lies, by a histogram of that range.
  void thin_out() {
    auto [low, high] = RadixSort<Word>::key_range(kept());
    int64_t below = 0;  // How many keys are less than `low`.
    while (low < high && count_ > k_ + k_ / 8) {
      const int shift = std::max(static_cast<int>(std::bit_width(high - low)) - kDigitBits, 0);
      Word counts[1 << kDigitBits] = {};
      for (const Item& item : kept()) {
        if (item.key >= low) ++counts[(item.key - low) >> shift];
      }
      Word digit = 0;
      while (below + static_cast<int64_t>(counts[digit]) < k_) below += counts[digit++];
      low += digit << shift;
      high = low + std::min<Word>(high - low, (Word{1} << shift) - 1);
      keep_if([last = high](Word key) { return key <= last; });
    }
    bar_ = high;
    if (low < high) return;
    // What is left to drop ties with the k-th key, and comes later.
    keep_if(
        [last = high, ties = k_ - below](Word key) mutable { return key < last || ties-- > 0; });
  }

  template <class Test>
  void keep_if(Test test) {
    Item* next = items_;
    for (const Item item : kept()) {
      *next = item;
      next += test(item.key) ? 1 : 0;
    }
    count_ = next - items_;
  }

  Item* items_ = nullptr;
  int64_t k_ = 0;
  int64_t count_ = 0;
  Word bar_ = 0;
};

}  // namespace opforge::native
