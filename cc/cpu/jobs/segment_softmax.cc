#include "cc/core/checks.h"
#include "cc/cpu/engine.h"
#include "cc/cpu/grouping/grouping.h"
#include "cc/cpu/jobs/segment_reduce.h"
#include "cc/cpu/reduce/map_entries.h"
#include "cc/cpu/runtime/ranges.h"

namespace segops {
namespace {

// Calls job(keys, totals), where `totals` is scratch memory with a row for each key.
Status WithTotals(CpuContext& context, const IndexArray& segment_ids, int64_t num_segments,
                  const Matrix& out, FunctionRef<Status(const Keys&, Matrix)> job) {
  const auto check = [&] { return CheckEntries({segment_ids}, num_segments, 0); };
  if (out.empty()) return check();
  const auto run = [&](const Keys& keys) {
    Buffer<char> totals;
    SEGOPS_TRY(totals.Allocate(context, keys.limit(), out.row_bytes()));
    return job(keys, {out.dtype, totals.data(), keys.limit(), out.cols});
  };
  const ArrayKeys keys(context.isa(), segment_ids, num_segments);
  if (num_segments > 0 && num_segments <= keys.size()) return Explain(run(keys), check);

  // Renumbering keeps scratch memory in step with the entries.
  Buffer<int64_t> ranks, distinct;
  SEGOPS_TRY(ranks.Allocate(context, keys.size()));
  SEGOPS_TRY(Explain(RankKeys(context, keys, ranks.data(), &distinct), check));
  return run(ArrayKeys(context.isa(), IndexArray::Of(ranks), distinct.size() + 1));
}

template <class T>
Status Softmax(CpuContext& context, const Keys& keys, const ConstMatrix& logits, Matrix totals,
               Matrix out) {
  SEGOPS_TRY(ReduceByKey(context, keys, {}, {}, {Combiner::kMax}, {logits}, totals));
  SEGOPS_TRY(MapEntries(
      context, keys, totals.row_as<T>(0), out,
      [x = logits.row_as<T>(0)](int64_t i, T largest) { return x[i] - SoftmaxShift(largest); },
      ExpKernelFor(context.isa(), out.dtype)));
  SEGOPS_TRY(ReduceByKey(context, keys, {}, {}, {}, {out.view()}, totals));
  return MapEntries(
      context, keys, totals.row_as<T>(0), out,
      [powers = out.row_as<T>(0)](int64_t i, T sum) { return powers[i] / SoftmaxDivisor(sum); });
}

template <class T>
Status Gradient(CpuContext& context, const Keys& keys, const ConstMatrix& probabilities,
                const ConstMatrix& grad, Matrix totals, Matrix out) {
  const T *p = probabilities.row_as<T>(0), *g = grad.row_as<T>(0);
  T* terms = out.row_as<T>(0);
  SEGOPS_TRY(
      ForEachRange(context, out.rows * out.cols, 3 * sizeof(T), [=](int64_t begin, int64_t end) {
        std::transform(p + begin, p + end, g + begin, terms + begin,
                       [](T a, T b) { return ByProbability(a, b); });
        return Status();
      }));
  SEGOPS_TRY(ReduceByKey(context, keys, {}, {}, {}, {out.view()}, totals));
  return MapEntries(context, keys, totals.row_as<T>(0), out,
                    [=](int64_t i, T expected) { return ByProbability(p[i], g[i] - expected); });
}

}  // namespace

Status CpuEngine::SegmentSoftmax(const IndexArray& segment_ids, int64_t num_segments,
                                 const ConstMatrix& logits, Matrix out) {
  const auto softmax = out.dtype == DType::kFloat64 ? &Softmax<double> : &Softmax<float>;
  return WithTotals(context_, segment_ids, num_segments, out, [&](const Keys& keys, Matrix totals) {
    return softmax(context_, keys, logits, totals, out);
  });
}

Status CpuEngine::SoftmaxGradient(const IndexArray& segment_ids, int64_t num_segments,
                                  const ConstMatrix& probabilities, const ConstMatrix& grad,
                                  Matrix out) {
  const auto gradient = out.dtype == DType::kFloat64 ? &Gradient<double> : &Gradient<float>;
  return WithTotals(context_, segment_ids, num_segments, out, [&](const Keys& keys, Matrix totals) {
    return gradient(context_, keys, probabilities, grad, totals, out);
  });
}

}  // namespace segops
