// Chooses the grid for a window or a join, and hands it to `launch`.
#pragma once

#include "opforge/kernels/cuda/move_threads.h"

namespace opforge::cuda {

inline constexpr int kNearRank = 6;

// The same window in elements as wide as alignment allows, up to 16 bytes.
WindowJob widened(WindowJob job);

// Whether a NearWindow can serve.
bool is_near(const WindowJob& job);

// The widest word, up to 16 bytes, into which all runs and addresses divide.
int64_t join_word_bytes(const JoinJob& job);

// Whether every run is one word below 16 bytes, with all addresses aligned to 16.
bool interleaves(const JoinJob& job);

template <class Visit>
void visit_word(int64_t bytes, Visit visit) {
  if (bytes == 1) return visit(Word<1>{});
  if (bytes == 2) return visit(Word<2>{});
  if (bytes == 4) return visit(Word<4>{});
  if (bytes == 8) return visit(Word<8>{});
  visit(Word<16>{});
}

template <class Source, class Launch>
void gather(void* data, int64_t count, int64_t shortest_run, const Source& source, Launch launch) {
  using W = typename Source::Element;
  W* out = static_cast<W*>(data);
  if constexpr (sizeof(W) < 4) {
    if (shortest_run >= GatherPacks<Source>::kLanes) {
      return launch(GatherPacks<Source>{out, static_cast<int32_t>(count), source});
    }
  }
  launch(GatherElements<Source>{out, static_cast<int32_t>(count), source});
}

template <class W, int Rank, class Launch>
void near_window(const WindowJob& job, Launch launch) {
  if (job.edge == Edge::kConstant) {
    gather(job.out, job.count, job.axes[0].size, NearWindow<W, true, Rank>(job), launch);
  } else {
    gather(job.out, job.count, job.axes[0].size, NearWindow<W, false, Rank>(job), launch);
  }
}

template <class Launch>
void plan_window(const WindowJob& narrow_job, Launch launch) {
  const WindowJob job = widened(narrow_job);
  visit_word(job.element_bytes, [&](auto word) {
    using W = decltype(word);
    if (!is_near(job)) return launch(FarWindow<W>(job));
    if (job.axes.size() <= 3) return near_window<W, 3>(job, launch);
    near_window<W, kNearRank>(job, launch);
  });
}

// The output holds at most kMostJoinedElements words.
template <class Launch>
void plan_join(const JoinJob& job, Launch launch) {
  const int64_t bytes = join_word_bytes(job);
  int64_t shortest = job.row_bytes;
  for (const JoinJob::Input& input : job.inputs) shortest = least(shortest, input.run_bytes);
  visit_word(bytes, [&](auto word) {
    gather(job.out, job.rows * job.row_bytes / bytes, shortest / bytes, Joined<decltype(word)>(job),
           launch);
  });
}

}  // namespace opforge::cuda
