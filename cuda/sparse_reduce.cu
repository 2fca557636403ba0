#include <utility>

#include "cuda/engine.h"
#include "cuda/grouping.h"
#include "cuda/reduce.h"

namespace segops::gpu {
namespace {

// Sorting this many pairs should take about as long as a round trip to the host.
constexpr int64_t kEntriesWorthAWait = 1 << 20;

// Orders entries by `major`, then by `minor`, both below `limit`. Either is -1 for a bad entry.
struct PairedKeys {
  const int64_t *major, *minor;
  int64_t limit;

  SEGOPS_DEVICE int64_t operator()(int64_t i) const {
    return (major[i] | minor[i]) < 0 ? -1 : major[i] * limit + minor[i];
  }
};

// Takes each output entry's coordinates from the first input entry that falls in it.
struct WriteCoordinates {
  SortedEntries ranked;
  const int64_t* indices;
  int64_t rank;
  Span<const int64_t> sources;
  int64_t* out;

  SEGOPS_DEVICE void operator()(int64_t i) const {
    const int64_t entry = ranked.rows[i];
    if (entry < 0 || !StartsRun(ranked.keys, i)) return;
    int64_t* target = out + ranked.keys[i] * sources.size();
    for (int64_t a = 0; a < sources.size(); ++a) {
      target[a] = sources[a] < 0 ? 0 : indices[entry * rank + sources[a]];
    }
  }
};

KeyedEntries KeyTuples(Execution& execution, const SparseIndices& input, const TupleAxes& axes,
                       int64_t num_keys) {
  const auto keys = TupleKeys::Of(execution, input.indices, axes, execution.Flag());
  return KeyEntries(execution, keys, Grouping::KeepingAll(input.size(), num_keys));
}

void WriteRanks(Execution& execution, const SortedEntries& sorted, int64_t* ranks) {
  ScatterKeys(execution, Rank(execution, sorted), ranks);
}

// For shapes with too many cells to number, such as [4, 2^63 - 1]: ranks the entries' cells an axis
// at a time, so that no key exceeds the square of the number of entries.
Status SortAxisByAxis(Execution& execution, const SparseIndices& input, const AxisReduction& axes,
                      SortedEntries* sorted) {
  const int64_t count = input.size(), square[] = {count, count};
  int64_t num_pairs;
  SEGOPS_TRY(CountElements("the distinct coordinates", {square, 2}, &num_pairs));
  int64_t* so_far = execution.Scratch<int64_t>(count);
  int64_t* along_axis = execution.Scratch<int64_t>(count);
  bool first = true;
  for (int64_t axis = 0; axis < input.rank(); ++axis) {
    if (axes.reduced[axis]) continue;
    if (!first) WriteRanks(execution, *sorted, so_far);
    *sorted = Sort(execution, KeyTuples(execution, input, CoordinateAxes(input.dense_shape, axis),
                                        input.dense_shape[axis]));
    if (std::exchange(first, false)) continue;
    WriteRanks(execution, *sorted, along_axis);
    *sorted = Sort(execution, KeyEntries(execution, PairedKeys{so_far, along_axis, count},
                                         Grouping::KeepingAll(count, num_pairs)));
  }
  return {};
}

// The keys rise with the entries' cells, and are their numbers if the output can be dense.
Status GroupByCell(Execution& execution, const SparseIndices& input, const AxisReduction& axes,
                   SortedEntries* sorted) {
  TupleAxes cell_axes;
  int64_t num_cells;
  if (!CellAxes(input.dense_shape, axes.reduced, &cell_axes, &num_cells).ok()) {
    return SortAxisByAxis(execution, input, axes, sorted);
  }
  const KeyedEntries keyed = KeyTuples(execution, input, cell_axes, num_cells);
  // Ordered entries have ordered cells if only trailing axes are reduced.
  if (input.size() >= kEntriesWorthAWait &&
      std::is_sorted(axes.reduced.begin(), axes.reduced.end())) {
    return SortUnlessInOrder(execution, keyed, sorted);
  }
  *sorted = Sort(execution, keyed);
  return {};
}

Status CheckIndicesIfNeeded(Execution& execution, bool has_kernels, const SparseIndices& input) {
  return CheckTuplesIfNeeded(execution, has_kernels, input.indices, input.dense_shape);
}

}  // namespace

Status GpuEngine::SparseReduceToDense(const SparseIndices& input, const AxisReduction& axes,
                                      Combiner combiner, const ConstMatrix& values, Matrix out) {
  SEGOPS_TRY(CheckGpuReduction({combiner}, values.dtype, 0));
  SEGOPS_TRY(CheckIndicesIfNeeded(execution_, !out.empty(), input));
  if (out.empty()) return {};
  SortedEntries sorted;
  SEGOPS_TRY(GroupByCell(execution_, input, axes, &sorted));
  Reduce(execution_, sorted, {combiner}, {values}, out);
  return {};
}

Status GpuEngine::SparseReduceToSparse(const SparseIndices& input, const AxisReduction& axes,
                                       Combiner combiner, const ConstMatrix& values,
                                       SparseAllocator allocate) {
  SEGOPS_TRY(CheckGpuReduction({combiner}, values.dtype, 0));
  SEGOPS_TRY(CheckIndicesIfNeeded(execution_, true, input));
  SortedEntries sorted;
  SEGOPS_TRY(GroupByCell(execution_, input, axes, &sorted));
  SortedEntries ranked = Rank(execution_, sorted);
  SEGOPS_TRY(CountRanks(execution_, sorted, &ranked));

  int64_t* indices;
  Matrix out;
  SEGOPS_TRY(allocate(ranked.num_keys, &indices, &out));
  if (out.empty()) return {};
  const std::vector<int64_t> sources = SourceAxes(axes);
  LaunchThreads(
      execution_, ranked.count,
      WriteCoordinates{ranked,
                       static_cast<const int64_t*>(input.indices.data),
                       input.rank(),
                       {execution_.Upload<int64_t>(sources), static_cast<int64_t>(sources.size())},
                       indices});
  ReduceRuns(execution_, ranked, {combiner}, {values}, out);
  return {};
}

Status GpuEngine::SparseOrder(const SparseIndices& input, int64_t* order) {
  SEGOPS_TRY(CheckIndicesIfNeeded(execution_, true, input));
  SortedEntries sorted;
  SEGOPS_TRY(GroupByCell(execution_, input, {std::vector<bool>(input.rank()), false}, &sorted));
  WriteRows(execution_, sorted, order);
  return {};
}

Status GpuEngine::SparseReduceTargets(const SparseIndices& input, const AxisReduction& axes,
                                      bool sparse_output, int64_t* targets) {
  SEGOPS_TRY(CheckIndicesIfNeeded(execution_, true, input));
  if (sparse_output) {
    SortedEntries sorted;
    SEGOPS_TRY(GroupByCell(execution_, input, axes, &sorted));
    WriteRanks(execution_, sorted, targets);
    return {};
  }
  TupleAxes cell_axes;
  int64_t num_cells;
  SEGOPS_TRY(CellAxes(input.dense_shape, axes.reduced, &cell_axes, &num_cells));
  const auto cells = TupleKeys::Of(execution_, input.indices, cell_axes, execution_.Flag());
  LaunchThreads(execution_, input.size(), WriteKeys<TupleKeys>{cells, targets});
  return {};
}

}  // namespace segops::gpu
