// Folds each run of entries into a row: the two kernels under every reduction and update.
//
// A group of lanes takes a run.
// No group gets much more work than another. The entries are cut into windows of 128, those into
// windows of 32 windows, and so on. The first kernel folds each window that lies within one run.
// The second folds a run's remaining entries, and then the largest windows that cover the rest:
//
//   windows of 4    [a a a b] [b b b b] [b b b b] [b c c c]
//   run b           entries 3 and 12, then the second and the third window
//
// So the order of operations depends on the input alone, and no float is added atomically.
//
// A `Sink` is called by whole warps: sink(job, run, slice), and calls FoldRun.
#pragma once

#include "cuda/folder.h"

namespace segops::gpu {

// The group that finishes the last part of a larger window goes on to fold that one.
template <Fold kFold, class Terms>
struct FoldWindows {
  using Job = FoldJob<Terms>;
  static constexpr int kRegisters = Terms::kRegisters;

  static int64_t Warps(const Job& job) {
    return CeilDiv(job.windows.count * job.slices, job.sharing.group.per_warp());
  }

  static SEGOPS_DEVICE void Run(const Job& job, int64_t thread) {
    const Windows& windows = job.windows;
    const LaneGroup group = job.sharing.group;
    int64_t window = thread >> group.log_size, slice = 0, level = 0, in_level = windows.count;
    if (job.slices > 1) window = Divide(window, job.slices, &slice);
    int log_size = windows.log_size;
    const int64_t key = job.entries.KeyAt(window < in_level ? window << log_size : 0, group);
    const auto is_within_run = [&] {
      return window < in_level &&
             job.entries.Covers(key, window << log_size, ((window + 1) << log_size) - 1);
    };
    bool busy = is_within_run();
    if (!AnyLane(busy)) return;
    Folder<kFold, Terms> folder(job, key, job.template SliceAt<Terms::kWidth>(slice));
    folder.AddEntries(window << log_size, busy ? 1 << log_size : 0);
    do {
      if (job.tallies) folder.ShareTally();
      if (busy) folder.StoreAsWindow(level + window);
      __threadfence();  // The result must be visible before it is counted.
      __syncwarp();
      const int64_t first_part = level + (window & -Windows::kFanIn);
      level += in_level, in_level /= Windows::kFanIn;
      window /= Windows::kFanIn, log_size += Windows::kLogFanIn;
      const int64_t counter = (level - windows.count + window) * job.slices + slice;
      busy = group.Count(busy && group.lane() == 0 && is_within_run() &&
                         atomicAdd(&windows.parts_done[counter], 1) == Windows::kFanIn - 1);
      __syncwarp();
      __threadfence();
      folder.Reset();
      if (busy) folder.AddWindows(first_part, first_part + Windows::kFanIn);
    } while (AnyLane(busy));
  }
};

template <class Terms, class Sink>
struct SinkJob : FoldJob<Terms> {
  Sink sink;
};

template <class Walk, class Terms, class Sink>
struct FinishRuns {
  using Job = SinkJob<Terms, Sink>;
  static constexpr int kRegisters =
      std::max({Terms::kRegisters, Sink::kRegisters, Walk::kRegisters});

  static int64_t Warps(const Job& job) { return Walk::Warps(job.entries, job.sharing); }

  static SEGOPS_DEVICE void Run(const Job& job, int64_t thread) {
    Walk::ForEach(job.entries, job.sharing, thread,
                  [&](const gpu::Run& run, int64_t slice) { job.sink(job, run, slice); });
  }
};

// Cuts the work from its sizes alone, so that every card gives the same bits. `width` must divide
// the columns of a head.
void PlanFold(Execution& execution, int width, int value_bytes, int64_t entries_in_launch,
              FoldInput* job);

// At most two launches, for any number of jobs.
template <Fold kFold, class Walk, class Terms, class Sink>
void FoldRuns(Execution& execution, std::vector<SinkJob<Terms, Sink>> jobs) {
  int64_t entries = 0;
  for (const FoldInput& job : jobs) entries += job.entries.count;
  for (FoldInput& job : jobs) {
    PlanFold(execution, Terms::kWidth, sizeof(typename Terms::Value), entries, &job);
  }
  using First = FoldWindows<kFold, Terms>;
  using Second = FinishRuns<Walk, Terms, Sink>;
  const JobList<SinkJob<Terms, Sink>> list(execution, jobs);
  const JobGrid first = list.template GridFor<First>(), second = list.template GridFor<Second>();
  list.template Launch<First>(first);
  list.template Launch<Second>(second);
}

}  // namespace segops::gpu
