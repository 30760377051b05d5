// Graphs from C++, and the planning of their memory. tests/python has the cases for each op.
#include <map>
#include <random>

#include "opforge/graph/arena.h"
#include "support.h"

namespace opforge {
namespace {

using testing::HasSubstr;

ON_EACH_DEVICE(Graphs);

TEST_P(Graphs, TraceOnceForEachShapeAndConstant) {
  int traces = 0;
  const auto padded = graph([&](const std::vector<Tensor>& xs, int width) {
    ++traces;
    return std::map<std::string, Tensor>{{"y", pad(add(xs[0], xs[1]), {{width, 0}})}};
  });
  for (const double first : {1, 2, 3}) {
    expect_tensor(padded(std::vector{row({first}), row({10})}, 1).at("y"), float32, {2},
                  {0, first + 10});
  }
  EXPECT_EQ(traces, 1);
  EXPECT_EQ(padded(std::vector{row({1}), row({1})}, 2).at("y").size(), 3);
  EXPECT_EQ(padded(std::vector{row({1, 2}), row({1})}, 2).at("y").size(), 4);
  EXPECT_EQ(traces, 3);
}

TEST_P(Graphs, ServeEveryShapeThatFitsTheirSpecs) {
  int traces = 0;
  const auto loss = [&](const Tensor& x) {
    ++traces;
    EXPECT_EQ(x.shape(), Shape({kUnknown, 2}));
    return sum(square(x));
  };
  const auto gradient = graph(grad(loss), spec({kUnknown, 2}, float32));
  expect_tensor(gradient(counting({1, 2})), float32, {1, 2}, {0, 2});
  expect_tensor(gradient(counting({2, 2})), float32, {2, 2}, {0, 2, 4, 6});
  EXPECT_EQ(traces, 1);
  EXPECT_THAT(message_of<ValueError>([&] {
                gradient(counting({2, 3}));
              }),
              HasSubstr("argument 0 does not have the size 2 on axis 1"));
}

TEST_P(Graphs, KeepUpdatesAndSeeWhatTheyCloseOver) {
  const Tensor total = row({0});
  const auto step = graph([&](const Tensor& x) {
    Tensor local = from_values<float>({1}, {1}, float32, device());
    assign(total, add(total, assign(local, add(local, x))));
    return local;
  });
  for (int call = 0; call < 3; ++call) expect_tensor(step(row({1})), float32, {1}, {2});
  expect_tensor(total, float32, {1}, {6});
}

TEST_P(Graphs, CannotReadValuesWhileTraced) {
  const auto branching =
      graph([](const Tensor& x) { return values_of(x)[0] > 0 ? x : negative(x); });
  EXPECT_THAT(message_of<ValueError>([&] { branching(row({1})); }),
              HasSubstr("cannot branch on a traced value"));
}

TEST(Infer, RunsAWholeFunction) {
  const auto function = [](const Tensor& x) { return std::pair(isnan(sum(x, 0)), nonzero(x)); };
  const auto [flags, indices] = infer(function, spec({3, kUnknown, 2}, float16));
  EXPECT_EQ(to_string(flags), "bool(None, 2)");
  EXPECT_EQ(comma_separated(indices), "int64(None,), int64(None,), int64(None,)");
}

TEST(Arena, NeverSharesMemoryBetweenBuffersThatLiveTogether) {
  struct Buffer {
    int64_t begin;
    int64_t end;
    size_t last_step;
  };
  std::mt19937 random(1);
  graphs::Arena arena;
  std::vector<Buffer> living;
  int64_t peak = 0;
  for (size_t step = 0; step < 3000; ++step) {
    std::erase_if(living, [&](const Buffer& buffer) { return buffer.last_step < step; });
    const auto bytes = static_cast<int64_t>(random() % 5000);
    const size_t last_step = step + random() % 20;
    const int64_t begin = arena.place(bytes, step, last_step);
    ASSERT_LE(begin + bytes, arena.bytes());
    int64_t in_use = bytes;
    for (const Buffer& other : living) {
      ASSERT_LE(std::min(other.end, begin + bytes), std::max(other.begin, begin));
      in_use += other.end - other.begin;
    }
    living.push_back({begin, begin + bytes, last_step});
    peak = std::max(peak, in_use);
  }
  EXPECT_LT(arena.bytes(), 2 * peak);
}

// As in Python: tests/python/test_graphs.py has the same test.
TEST(TraceCache, ATraceThatIsInConstantUseIsKept) {
  std::vector<int64_t> traced;
  const auto negated = graph([&](const Tensor& x) {
    traced.push_back(x.size());
    return negative(x);
  });
  const auto run = [&](int64_t size) { negated(from_values(std::vector<float>(size), {size})); };
  for (int64_t size = 2; size < 600; ++size) {
    run(1);
    run(size);
  }
  run(2);
  EXPECT_EQ(std::count(traced.begin(), traced.end(), 1), 1);
  EXPECT_EQ(std::count(traced.begin(), traced.end(), 2), 2);
}

}  // namespace
}  // namespace opforge
