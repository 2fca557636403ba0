#include "cc/core/checks.h"
#include "cc/cpu/engine.h"
#include "cc/cpu/grouping/grouping.h"
#include "cc/cpu/jobs/segment_reduce.h"
#include "cc/cpu/reduce/reduce.h"
#include "cc/cpu/runtime/ranges.h"

namespace segops {
namespace {

Status CellKeys(Isa isa, const SparseIndices& input, const std::vector<bool>& reduced,
                std::optional<TupleKeys>* keys) {
  TupleAxes axes;
  int64_t cells;
  SEGOPS_TRY(CellAxes(input.dense_shape, reduced, &axes, &cells));
  keys->emplace(isa, input.indices, input.size(), std::move(axes), cells);
  return {};
}

// For shapes with too many cells to number, such as [4, 2^63 - 1]: ranks the entries' cells an axis
// at a time, so that no key exceeds the square of the number of entries.
Status RankCells(CpuContext& context, const SparseIndices& input, const AxisReduction& axes,
                 int64_t* ranks) {
  const int64_t size = input.size();
  Buffer<int64_t> combined, distinct;
  SEGOPS_TRY(combined.Allocate(context, size));
  std::fill_n(ranks, size, 0);
  int64_t num_ranks = 1;
  for (int64_t axis = 0; axis < input.rank(); ++axis) {
    if (axes.reduced[axis]) continue;
    std::vector<bool> others(input.rank(), true);
    others[axis] = false;
    std::optional<TupleKeys> coordinates;
    SEGOPS_TRY(CellKeys(context.isa(), input, others, &coordinates));
    SEGOPS_TRY(RankKeys(context, *coordinates, combined.data(), &distinct));
    int64_t limit;
    const int64_t counts[] = {num_ranks, distinct.size()};
    SEGOPS_TRY(CountElements("the distinct coordinates", {counts, 2}, &limit));
    for (int64_t i = 0; i < size; ++i) combined[i] += ranks[i] * distinct.size();
    SEGOPS_TRY(RankKeys(context, ArrayKeys(context.isa(), IndexArray::Of(combined), limit), ranks,
                        &distinct));
    num_ranks = distinct.size();
  }
  return {};
}

// Calls `use` with keys that rise with the entries' output cells.
Status WithOrderedKeys(CpuContext& context, const SparseIndices& input, const AxisReduction& axes,
                       FunctionRef<Status(const Keys&)> use) {
  std::optional<TupleKeys> cells;
  if (CellKeys(context.isa(), input, axes.reduced, &cells).ok()) return use(*cells);
  Buffer<int64_t> ranks;
  SEGOPS_TRY(ranks.Allocate(context, input.size()));
  SEGOPS_TRY(RankCells(context, input, axes, ranks.data()));
  return use(ArrayKeys(context.isa(), IndexArray::Of(ranks), input.size()));
}

// Takes each output entry's coordinates from the first input entry that falls in it.
Status WriteCoordinates(CpuContext& context, const SparseIndices& input, const AxisReduction& axes,
                        const SegmentPlan& plan, int64_t* out) {
  const std::vector<int64_t> sources = SourceAxes(axes);
  const auto* indices = static_cast<const int64_t*>(input.indices.data);
  return ForEachRange(
      context, plan.num_segments(), 2 * kEntryOverhead, [&](int64_t begin, int64_t end) {
        int64_t* next = out + begin * sources.size();
        for (int64_t segment = begin; segment < end; ++segment) {
          const int64_t* tuple = indices + plan.row(plan.offsets[segment]) * input.rank();
          for (int64_t source : sources) *next++ = source < 0 ? 0 : tuple[source];
        }
        return Status();
      });
}

Status Explained(Status status, const SparseIndices& input) {
  return Explain(std::move(status),
                 [&] { return CheckCoordinates(input.indices, input.dense_shape); });
}

}  // namespace

Status CpuEngine::SparseReduceToDense(const SparseIndices& input, const AxisReduction& axes,
                                      Combiner combiner, const ConstMatrix& values, Matrix out) {
  SEGOPS_TRY(CheckReduction({combiner}, values.dtype, 0));
  if (out.empty()) return CheckCoordinates(input.indices, input.dense_shape);
  std::optional<TupleKeys> cells;
  SEGOPS_TRY(CellKeys(context_.isa(), input, axes.reduced, &cells));
  return Explained(ReduceByKey(context_, *cells, {}, {}, {combiner}, {values}, out), input);
}

Status CpuEngine::SparseReduceToSparse(const SparseIndices& input, const AxisReduction& axes,
                                       Combiner combiner, const ConstMatrix& values,
                                       SparseAllocator allocate) {
  SEGOPS_TRY(CheckReduction({combiner}, values.dtype, 0));
  OwnedPlan plan;
  Buffer<int64_t> distinct;
  const auto group = [&](const Keys& keys) {
    return GroupDistinct(context_, keys, &plan, &distinct);
  };
  SEGOPS_TRY(Explained(WithOrderedKeys(context_, input, axes, group), input));
  int64_t* indices;
  Matrix out;
  SEGOPS_TRY(allocate(plan.num_segments(), &indices, &out));
  if (out.empty()) return {};
  SEGOPS_TRY(WriteCoordinates(context_, input, axes, plan, indices));
  return ReduceSegments(context_, plan, {combiner}, {values}, out);
}

Status CpuEngine::SparseOrder(const SparseIndices& input, int64_t* order) {
  OwnedPlan plan;
  Buffer<int64_t> distinct;
  const auto group = [&](const Keys& keys) {
    return GroupDistinct(context_, keys, &plan, &distinct);
  };
  const AxisReduction none{std::vector<bool>(input.rank()), false};
  SEGOPS_TRY(Explained(WithOrderedKeys(context_, input, none, group), input));
  WritePositions(context_, plan, order);
  return {};
}

Status CpuEngine::SparseReduceTargets(const SparseIndices& input, const AxisReduction& axes,
                                      bool sparse_output, int64_t* targets) {
  if (sparse_output) {
    Buffer<int64_t> distinct;
    const auto rank = [&](const Keys& keys) {
      return RankKeys(context_, keys, targets, &distinct);
    };
    return Explained(WithOrderedKeys(context_, input, axes, rank), input);
  }
  std::optional<TupleKeys> cells;
  SEGOPS_TRY(CellKeys(context_.isa(), input, axes.reduced, &cells));
  return Explained(WriteKeys(context_, *cells, targets), input);
}

}  // namespace segops
