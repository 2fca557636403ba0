#include "cuda/float_rows.h"
#include "cuda/reduce.h"

namespace segops::gpu {

Status CheckGpuReduction(const Reduction& reduction, DType dtype, int weight_size) {
  if (IsComplex(dtype)) return InvalidArgument("complex data cannot be reduced on a GPU");
  return CheckReduction(reduction, dtype, weight_size);
}

void ReduceRuns(Execution& execution, const SortedEntries& entries, const Reduction& reduction,
                const Table& table, Matrix out) {
  const Combiner combiner = reduction.combiner;
  if (IsInteger(table.dtype)) return ReduceIntegerRuns(execution, entries, combiner, table, out);

  const bool weighted = entries.weights.present();
  Weighing weighing{weighted ? combiner : Combiner::kSum};
  if (reduction.max_norm) {
    weighing.factors = ClippedWeights(execution, entries, table, *reduction.max_norm);
  }
  const TableRows rows(execution, table);
  const int alignment =
      CommonAlignment(rows.alignment(), out.data, out.row_bytes() / entries.weights.heads);
  VisitVector(table.dtype, alignment, [&](auto format, auto width) {
    using Format = decltype(format);
    VisitFold(FoldOf(combiner), [&](auto fold) {
      constexpr Fold kFold = decltype(fold)::value;
      // Products are too rare to repay the compile time of vectors and deep unrolling.
      using Terms = std::conditional_t<kFold == Fold::kMultiply, FloatRows<Format, 1, 2>,
                                       FloatRows<Format, decltype(width)::value>>;
      FoldRuns<kFold>(execution, entries, out.cols, Terms{rows},
                      StoreFloats<Format, kFold>{out.data, out.row_bytes(), combiner, weighted},
                      weighing);
    });
  });
}

void Reduce(Execution& execution, const SortedEntries& entries, const Reduction& reduction,
            const Table& table, Matrix out) {
  // Filling first is cheaper than finding the gaps, and leaves nothing unwritten after bad input.
  FillValue(execution, reduction.empty_value, out);
  ReduceRuns(execution, entries, reduction, table, out);
}

}  // namespace segops::gpu
