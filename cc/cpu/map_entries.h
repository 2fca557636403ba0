#pragma once

#include "cc/core/checks.h"
#include "cc/cpu/context.h"
#include "cc/cpu/keys.h"

namespace segops {

// Writes out[i] = combine(in[i], its segment's row of `per_segment`), or `dropped`, and then calls
// finish(values, count) on each block written. `in` may be `out`. Returns BadValue() for a key out
// of range.
template <class T, class Combine, class Finish>
Status MapEntries(CpuContext& context, const Keys& keys, const T* in, const T* per_segment,
                  T dropped, Matrix out, const Combine& combine, const Finish& finish) {
  const auto map_rows = [&](int64_t first, const int64_t* segments, int64_t count, auto cols) {
    const T* source = in + first * cols;
    T* target = out.row_as<T>(first);
    const uint64_t limit = keys.limit();
    for (int64_t i = 0; i < count; ++i, source += cols, target += cols) {
      __builtin_prefetch(per_segment +
                         std::min<uint64_t>(segments[std::min(i + 16, count - 1)], limit) * cols);
      if (static_cast<uint64_t>(segments[i]) >= limit) {
        if (segments[i] >= 0) return false;
        std::fill_n(target, +cols, dropped);
        continue;
      }
      const T* own = per_segment + segments[i] * cols;
      const int64_t width = cols;
#pragma GCC ivdep
      for (int64_t col = 0; col < width; ++col) target[col] = combine(source[col], own[col]);
    }
    finish(out.row_as<T>(first), count * cols);
    return true;
  };
  const auto map_block = [&](int64_t first, const int64_t* segments, int64_t count) {
    return out.cols == 1 ? map_rows(first, segments, count, std::integral_constant<int64_t, 1>())
                         : map_rows(first, segments, count, out.cols);
  };
  return ForEachRange(context, keys.size(), 3 * out.row_bytes() + kEntryOverhead,
                      [&](int64_t begin, int64_t end) {
                        return keys.ForEachBlock(begin, end, map_block) ? Status() : BadValue();
                      });
}

template <class T, class Combine>
Status MapEntries(CpuContext& context, const Keys& keys, const T* in, const T* per_segment,
                  Matrix out, const Combine& combine) {
  return MapEntries(context, keys, in, per_segment, T(0), out, combine, [](T*, int64_t) {});
}

}  // namespace segops
