// Elementwise work on entries that also reads a row for each entry's segment.
#pragma once

#include "cc/cpu/grouping/keys.h"
#include "cc/cpu/runtime/context.h"

namespace segops {

// Passes `write` runs of the elements of `out`, and for each element the one in the same column of
// its segment's row of `per_segment`. Then zeros the rows of dropped entries. Returns BadValue()
// for a key out of range.
Status SpreadOverEntries(CpuContext& context, const Keys& keys, const char* per_segment, Matrix out,
                         FunctionRef<void(int64_t first, int64_t count, const char* spread)> write);

// Writes out[i] = combine(i, its segment's element), and then calls finish(values, count) on each
// run. Elements are numbered through all of `out`.
template <class T, class Combine, class Finish = void (*)(T*, int64_t)>
Status MapEntries(
    CpuContext& context, const Keys& keys, const T* per_segment, Matrix out, const Combine& combine,
    Finish finish = [](T*, int64_t) {}) {
  const auto write = [&](int64_t first, int64_t count, const char* spread) {
    const Combine own = combine;  // A copy that stores cannot alias.
    T* target = out.row_as<T>(0) + first;
#pragma GCC ivdep
    for (int64_t i = 0; i < count; ++i) {
      target[i] = own(first + i, reinterpret_cast<const T*>(spread)[i]);
    }
    finish(target, count);
  };
  return SpreadOverEntries(context, keys, reinterpret_cast<const char*>(per_segment), out, write);
}

}  // namespace segops
