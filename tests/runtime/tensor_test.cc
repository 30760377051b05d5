#include "support.h"

namespace opforge {
namespace {

ON_EACH_DEVICE(Views);

TEST_P(Views, SliceMeansWhatItDoesInPython) {
  const Tensor x = counting({5});
  EXPECT_EQ(values_of(views::slice(x, 0, 1, -1)), (Values{1, 2, 3}));
  EXPECT_EQ(values_of(views::slice(x, 0, std::nullopt, std::nullopt, -2)), (Values{4, 2, 0}));
  EXPECT_EQ(values_of(views::slice(x, -1, -100, 100, 3)), (Values{0, 3}));
  EXPECT_EQ(values_of(views::slice(x, 0, 3, 1)), Values{});
  EXPECT_THROW(views::slice(x, 0, 0, 5, 0), ValueError);
}

TEST_P(Views, ReshapeIsAViewOnlyWhereTheStridesAllow) {
  const Tensor stepped = views::slice(counting({2, 3, 4}), 2, 0, 4, 2);
  expect_tensor(views::reshape(stepped, {3, -1}).value_or(Tensor()), float32, {3, 4},
                {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22});
  const Tensor transposed = views::permute(counting({2, 4}), {1, 0});
  expect_tensor(views::reshape(transposed, {2, 2, 1, 2}).value_or(Tensor()), float32, {2, 2, 1, 2},
                {0, 4, 1, 5, 2, 6, 3, 7});
  EXPECT_FALSE(views::reshape(transposed, {8}).has_value());
  EXPECT_THROW(views::reshape(transposed, {7}), ValueError);
  EXPECT_THROW(views::permute(transposed, {0, 0}), ValueError);
}

TEST_P(Views, CopyIntoTakesAnyLayoutDTypeAndDevice) {
  const Tensor target = views::permute(counting({3, 2}, int16), {1, 0});
  copy_into(target, from_values<float>({7, 8, 9}, {3}));
  EXPECT_EQ(values_of(to_device(target, Device::cpu())), (Values{7, 8, 9, 7, 8, 9}));
  const Tensor x = counting({4});
  copy_into(x, views::slice(x, 0, std::nullopt, std::nullopt, -1));
  EXPECT_EQ(values_of(x), (Values{3, 2, 1, 0}));
  EXPECT_THROW(copy_into(x, counting({3})), ValueError);
}

TEST(Borrowing, OpsReadAndWriteTheLendersMemory) {
  float memory[] = {1, 2, 3, 4, 5, 6};
  const Tensor even = Tensor::borrow(memory, float32, {3}, {2});
  const Tensor odd_reversed = Tensor::borrow(memory + 5, float32, {3}, {-2});
  add_into(even, even, odd_reversed);
  EXPECT_THAT(memory, testing::ElementsAre(7, 2, 7, 4, 7, 6));
}

TEST(Borrowing, AViewKeepsTheOwnerAlive) {
  auto owner = std::make_shared<std::vector<float>>(4);
  const std::weak_ptr<void> watch = owner;
  Tensor view =
      views::slice(Tensor::borrow(owner->data(), float32, {4}, {1}, {.owner = owner}), 0, 1, 2);
  owner.reset();
  EXPECT_FALSE(watch.expired());
  view = {};
  EXPECT_TRUE(watch.expired());
}

TEST(Borrowing, RefusesWhatNoKernelCouldRead) {
  float memory[2] = {};
  EXPECT_THROW(Tensor::borrow(reinterpret_cast<char*>(memory) + 1, float32, {1}), ValueError);
  EXPECT_THROW(Tensor::borrow(nullptr, float32, {1}), ValueError);
  EXPECT_THROW(Tensor::borrow(memory, float32, {-1}), ValueError);
  EXPECT_THROW(Tensor::borrow(memory, float32, {1, 2}, {1}), ValueError);
  EXPECT_THROW(from_values<float>({1, 2}, {3}), ValueError);
}

}  // namespace
}  // namespace opforge
