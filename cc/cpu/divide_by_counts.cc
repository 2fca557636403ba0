#include "cc/core/checks.h"
#include "cc/cpu/engine.h"
#include "cc/cpu/grouping.h"

namespace segops {
namespace {

Status Count(CpuContext& context, const Keys& keys, Buffer<int64_t>* counts) {
  OwnedPlan plan;
  bool sorted = false;
  if (LooksSorted(keys)) SEGOPS_TRY(SplitSorted(context, keys, &plan, &sorted));
  SEGOPS_TRY(counts->Allocate(context, keys.limit()));
  int64_t* own = counts->data();
  for (int64_t s = 0; s < keys.limit(); ++s)
    own[s] = sorted ? plan.offsets[s + 1] - plan.offsets[s] : 0;
  const auto count_block = [own, limit = keys.limit()](int64_t, const int64_t* block,
                                                       int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      if (block[i] >= limit) return false;
      if (block[i] >= 0) ++own[block[i]];
    }
    return true;
  };
  return sorted || keys.ForEachBlock(0, keys.size(), count_block) ? Status() : BadValue();
}

}  // namespace

Status CpuEngine::DivideByCounts(const IndexArray& segment_ids, Combiner combiner,
                                 const ConstMatrix& in, Matrix out) {
  const auto check = [&] { return CheckEntries({segment_ids}, in.rows, 0); };
  if (out.empty()) return check();
  Buffer<int64_t> counts;
  SEGOPS_TRY(
      Explain(Count(context_, ArrayKeys(context_.isa(), segment_ids, in.rows), &counts), check));

  const ScatterKernels kernels =
      FloatScatterKernels(context_.isa(), {in.dtype, Fold::kAdd, false, in.cols});
  const auto divide = [&](auto type, int64_t begin, int64_t end) {
    decltype(type) divisors[kBatchEntries];
    for (; begin < end; begin += kBatchEntries) {
      const int64_t count = std::min(kBatchEntries, end - begin);
      for (int64_t i = 0; i < count; ++i) {
        divisors[i] = Divisor(combiner, std::max<int64_t>(counts[begin + i], 1));
      }
      kernels.finish(in.row(begin), divisors, count, in.cols, out.row(begin));
    }
    return Status();
  };
  return ForEachRange(
      context_, in.rows, 2 * in.row_bytes() + kEntryOverhead, [&](int64_t begin, int64_t end) {
        return in.dtype == DType::kFloat64 ? divide(0.0, begin, end) : divide(0.0f, begin, end);
      });
}

}  // namespace segops
