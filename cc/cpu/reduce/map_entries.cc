#include "cc/cpu/reduce/map_entries.h"

#include <cstring>

#include "cc/core/checks.h"
#include "cc/cpu/jobs/copy_slices.h"
#include "cc/cpu/runtime/ranges.h"

namespace segops {

Status SpreadOverEntries(CpuContext& context, const Keys& keys, const char* per_segment, Matrix out,
                         FunctionRef<void(int64_t, int64_t, const char*)> write) {
  // Short rows are gathered into one run, since a loop for each would mostly be starting up.
  constexpr int64_t kRunBytes = 8 << 10, kLongestGathered = 1 << 10;
  const int64_t row_bytes = out.row_bytes();
  const bool gathers = row_bytes <= kLongestGathered;
  const SliceCopier copy = SliceCopierFor(row_bytes, keys.limit());
  const auto map_block = [&](int64_t first, const int64_t* segments, int64_t count) {
    const bool all_kept = IndexKernelsFor(context.isa()).all_below(segments, count, keys.limit());
    if (!all_kept && *std::max_element(segments, segments + count) >= keys.limit()) return false;
    if (gathers) {
      alignas(64) char spread[kRunBytes];
      copy(per_segment, segments, count, row_bytes, spread, row_bytes);
      write(first * out.cols, count * out.cols, spread);
    }
    for (int64_t i = 0; !gathers && i < count; ++i) {
      if (segments[i] < 0) continue;
      write((first + i) * out.cols, out.cols, per_segment + segments[i] * row_bytes);
    }
    for (int64_t i = 0; !all_kept && i < count; ++i) {
      if (segments[i] < 0) std::memset(out.row(first + i), 0, row_bytes);
    }
    return true;
  };
  const int64_t block = gathers ? std::min(kBatchEntries, kRunBytes / row_bytes) : kBatchEntries;
  return ForEachRange(
      context, keys.size(), 3 * row_bytes + kEntryOverhead, [&](int64_t begin, int64_t end) {
        return keys.ForEachBlock(begin, end, map_block, block) ? Status() : BadValue();
      });
}

}  // namespace segops
