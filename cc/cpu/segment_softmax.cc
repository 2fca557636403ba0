#include <limits>

#include "cc/core/checks.h"
#include "cc/cpu/engine.h"
#include "cc/cpu/grouping.h"
#include "cc/cpu/segment_reduce.h"

namespace segops {
namespace {

// Writes out[i] = combine(in[i], its segment's row of `per_segment`), or `dropped`, and then calls
// finish(values, count) on each block written. `in` may be `out`.
template <class T, class Combine, class Finish>
Status MapEntries(CpuContext& context, const Keys& keys, const T* in, const T* per_segment,
                  T dropped, Matrix out, const Combine& combine, const Finish& finish) {
  const int64_t cols = out.cols;
  const auto map_block = [&](int64_t first, const int64_t* segments, int64_t count) {
    const T* source = in + first * cols;
    T* target = out.row_as<T>(first);
    for (int64_t i = 0; i < count; ++i, source += cols, target += cols) {
      __builtin_prefetch(per_segment + segments[std::min(i + 16, count - 1)] * cols);
      if (segments[i] < 0) {
        std::fill_n(target, cols, dropped);
        continue;
      }
      const T* own = per_segment + segments[i] * cols;
#pragma GCC ivdep
      for (int64_t col = 0; col < cols; ++col) target[col] = combine(source[col], own[col]);
    }
    finish(out.row_as<T>(first), count * cols);
    return true;
  };
  return ForEachRange(context, keys.size(), 3 * out.row_bytes() + kEntryOverhead,
                      [&](int64_t begin, int64_t end) {
                        keys.ForEachBlock(begin, end, map_block);
                        return Status();
                      });
}

template <class T>
Status Softmax(CpuContext& context, const Keys& keys, const ConstMatrix& logits, Matrix out) {
  Buffer<T> totals;
  SEGOPS_TRY(totals.Allocate(context, keys.limit(), out.cols));
  const Matrix reduced{out.dtype, reinterpret_cast<char*>(totals.data()), keys.limit(), out.cols};

  SEGOPS_TRY(ReduceByKey(context, keys, {}, {}, {Combiner::kMax}, {logits}, reduced));
  SEGOPS_TRY(MapEntries(
      context, keys, logits.row_as<T>(0), totals.data(), -std::numeric_limits<T>::infinity(), out,
      [](T logit, T largest) { return logit - SoftmaxShift(largest); },
      ExpKernelFor(context.isa(), out.dtype)));

  const ConstMatrix powers{out.dtype, out.data, out.rows, out.cols};
  SEGOPS_TRY(ReduceByKey(context, keys, {}, {}, {}, {powers}, reduced));
  return MapEntries(
      context, keys, powers.row_as<T>(0), totals.data(), T(0), out,
      [](T power, T sum) { return power / SoftmaxDivisor(sum); }, [](T*, int64_t) {});
}

}  // namespace

Status CpuEngine::SegmentSoftmax(const IndexArray& segment_ids, int64_t num_segments,
                                 const ConstMatrix& logits, Matrix out) {
  const auto check = [&] { return CheckEntries({segment_ids}, num_segments, 0); };
  if (out.empty()) return check();
  const auto softmax = out.dtype == DType::kFloat64 ? &Softmax<double> : &Softmax<float>;
  const ArrayKeys keys(context_.isa(), segment_ids, num_segments);
  if (num_segments > 0 && num_segments <= keys.size()) {
    return Explain(softmax(context_, keys, logits, out), check);
  }
  // Renumbering keeps scratch memory in step with the entries.
  Buffer<int64_t> ranks, distinct;
  SEGOPS_TRY(ranks.Allocate(context_, keys.size()));
  SEGOPS_TRY(Explain(RankKeys(context_, keys, ranks.data(), &distinct), check));
  return softmax(context_, ArrayKeys(context_.isa(), IndexArray::Of(ranks), distinct.size() + 1),
                 logits, out);
}

}  // namespace segops
