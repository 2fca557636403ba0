#include <map>

#include "cuda/float_rows.h"
#include "cuda/reduce.h"

namespace segops::gpu {
namespace {

struct Prepared {
  FoldInput input;
  OutputRows out;
};

template <Fold kFold, class Format, int kWidth>
void FoldAndStore(Execution& execution, const std::vector<Prepared>& prepared) {
  // Products are too rare to repay the compile time of vectors.
  using Terms = FloatRows<Format, kFold == Fold::kMultiply ? 1 : kWidth>;
  std::vector<SinkJob<Terms, StoreFloats<Format, kFold>>> jobs;
  for (const auto& [input, out] : prepared) jobs.push_back({{input, {}}, {out}});
  if (jobs[0].entries.is_keyed()) return FoldRuns<kFold, ByKeys>(execution, jobs);
  FoldRuns<kFold, ByBounds>(execution, jobs);
}

}  // namespace

Status CheckGpuReduction(const Reduction& reduction, DType dtype, int weight_size) {
  if (IsComplex(dtype)) return InvalidArgument("complex data cannot be reduced on a GPU");
  return CheckReduction(reduction, dtype, weight_size);
}

void ReduceRuns(Execution& execution, Span<const ReduceJob> jobs) {
  std::map<std::tuple<DType, Fold, bool>, std::vector<Prepared>> by_kernel;
  for (const ReduceJob& job : jobs) {
    const auto& [entries, reduction, table, out, skips_empty] = job;
    if (out.empty()) continue;
    if (IsInteger(table.dtype)) {
      ReduceIntegerRuns(execution, job);
      continue;
    }
    FoldInput input{entries, {execution, table}, out.cols, reduction.combiner};
    if (reduction.max_norm) {
      input.factors = ClippedWeights(execution, entries, table, *reduction.max_norm);
    }
    const int alignment = CommonAlignment(input.table.alignment(), out.data, out.gap,
                                          out.row_bytes() / entries.weights.heads);
    by_kernel[{table.dtype, FoldOf(reduction.combiner), alignment == kVectorBytes}].push_back(
        {input, OutputRows::Of(out, skips_empty)});
  }
  for (const auto& group : by_kernel) {
    const auto [dtype, own_fold, is_aligned] = group.first;
    VisitFold(own_fold, [&, dtype = dtype, is_aligned = is_aligned](auto fold) {
      VisitVector(dtype, is_aligned ? kVectorBytes : 1, [&](auto format, auto width) {
        FoldAndStore<decltype(fold)::value, decltype(format), decltype(width)::value>(execution,
                                                                                      group.second);
      });
    });
  }
}

void Reduce(Execution& execution, const SortedEntries& entries, const Reduction& reduction,
            const Table& table, Matrix out) {
  // Filling first is cheaper than finding the gaps, and leaves nothing unwritten after bad input.
  FillValue(execution, reduction.empty_value, out);
  ReduceRuns(execution, entries, reduction, table, out);
}

}  // namespace segops::gpu
