#include "cc/cpu/runtime/ranges.h"

#include <cmath>

namespace segops {
namespace {

constexpr int64_t kTaskCost = 256 << 10;
// Waking a thread takes about as long as this many tasks.
constexpr int64_t kMinTasks = 3;
constexpr int64_t kMaxTasks = 256;

}  // namespace

int64_t TaskCount(int64_t num_items, int64_t item_cost) {
  const double tasks = static_cast<double>(num_items) * item_cost / kTaskCost;
  if (tasks < kMinTasks) return 1;
  // Tasks grow with the job: starting one costs, and so does waiting for the last.
  return std::min<int64_t>(num_items, std::min<double>({tasks, 3 * std::sqrt(tasks), kMaxTasks}));
}

bool IsWorthThreads(int64_t cost) { return cost >= kMinTasks * kTaskCost; }

Status ForEachRange(CpuContext& context, int64_t num_items, int64_t item_cost, RangeTask task) {
  if (num_items == 0) return {};
  const int64_t parts = TaskCount(num_items, item_cost);
  return context.ParallelFor(parts, [&](int64_t part) {
    return task(PartBegin(num_items, parts, part), PartBegin(num_items, parts, part + 1));
  });
}

int64_t SegmentAtWork(Span<const int64_t> offsets, int64_t work) {
  const int64_t* after =
      std::partition_point(offsets.begin(), offsets.end(), [&](const int64_t& offset) {
        return offset + kSegmentWork * (&offset - offsets.data()) <= work;
      });
  return after - offsets.data() - 1;
}

Status ForEachSegmentRange(CpuContext& context, Span<const int64_t> offsets, int64_t entry_cost,
                           RangeTask task) {
  return ForEachRange(context, TotalWork(offsets), entry_cost, [&](int64_t begin, int64_t end) {
    return task(SegmentAtWork(offsets, begin), SegmentAtWork(offsets, end));
  });
}

}  // namespace segops
