#include <limits>

#include "cc/core/checks.h"
#include "cc/cpu/engine.h"
#include "cc/cpu/grouping.h"
#include "cc/cpu/map_entries.h"
#include "cc/cpu/segment_reduce.h"

namespace segops {
namespace {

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
  return MapEntries(context, keys, powers.row_as<T>(0), totals.data(), out,
                    [](T power, T sum) { return power / SoftmaxDivisor(sum); });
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
