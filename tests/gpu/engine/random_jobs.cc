// The jobs on segments, indices and sparse tensors, on random input, good and bad, against the CPU.
#include "tests/gpu/engine/inputs.h"

namespace segops::testing {
namespace {

DType TypeOf(const IndexArray& rows) {
  return rows.element_size == 4 ? DType::kInt32 : DType::kInt64;
}

std::optional<int64_t> MaybeRows(Inputs& in) {
  return in.OneIn(2) ? std::optional(in.Size()) : std::nullopt;
}

SEGOPS_TEST(SegmentReduce, 4 * kSeeds) {
  const DType dtype = in.Number();
  const int64_t count = in.Count(), segments = in.Size(), cols = in.Width();
  const std::optional<int64_t> rows = MaybeRows(in);
  const Reduction reduction = in.ReductionFor(dtype);
  const bool product = reduction.combiner == Combiner::kProd;
  const ConstMatrix values = in.Values(dtype, rows.value_or(count), cols, product);
  const Table table = rows ? in.TableOf(values) : Table{values};
  SegmentEntries entries = in.Entries(count, segments, rows);
  entries.weights = in.MaybeWeights(dtype, count, in.HeadsOf(cols), product);
  entries.sorted = in.OneIn(2);
  if (entries.sorted) {
    List ids = in.Sorted(in.Ids(count, segments));
    if (count > 0 && in.OneIn(8)) ids[in.Below(count)] = in.Below(segments + 2) - 1;
    entries.segment_ids = in.Array("segment_ids", ids);
  }
  const bool gives_floats = IsInteger(dtype) && reduction.combiner == Combiner::kMean &&
                            reduction.empty_value.is_zero() && in.OneIn(2);
  const bool counted = entries.sorted && cols > 0 && in.OneIn(2);
  CompareWithOneWait(in, [&](Engine& engine, Outputs& out) {
    int64_t size = segments;
    if (counted) SEGOPS_TRY(engine.CountSortedSegments(entries, table.rows, &size));
    return engine.SegmentReduce(entries, reduction, table,
                                out.Get(0, gives_floats ? QuotientType(dtype) : dtype, size, cols));
  });
}

SEGOPS_TEST(PreparedPlans, kSeeds) {
  const DType dtype = in.Number();
  const int64_t count = in.Count(), segments = in.Size(), cols = in.Width();
  const Table table{in.Values(dtype, in.Size(), cols, true)};
  SegmentEntries entries = in.Entries(count, segments, table.rows);
  entries.weights =
      in.MaybeWeights(dtype, count, in.OneIn(3) ? std::max<int64_t>(cols, 1) : 1, true);
  const Outcome made = Compare([&](Engine& engine, Outputs& out) {
    return engine.MakePlan(entries.segment_ids, segments, out.Integers(0, segments + 1),
                           out.Integers(1, count));
  });
  if (!made.status.ok()) return;
  int64_t* offsets = made.outputs.all().at(0).row_as<int64_t>(0);
  int64_t* order = made.outputs.all().at(1).row_as<int64_t>(0);
  List rows(count, -1);
  for (int64_t i = 0; i < offsets[segments]; ++i) rows[i] = entries.rows[order[i]];
  if (cols > 0 && count > 0 && offsets[segments] > 0 && in.OneIn(8)) {
    (entries.weights.present() && in.OneIn(2) ? order[0] : offsets[in.Below(segments + 1)]) =
        count + 1;
  }
  const PreparedPlan prepared{offsets, order, in.blocks().Copy(rows), nullptr};
  entries.prepared = &prepared;
  const Reduction reduction = in.ReductionFor(dtype);
  CompareWithOneWait(in, [&](Engine& engine, Outputs& out) {
    return engine.SegmentReduce(entries, reduction, table, out.Get(0, dtype, segments, cols));
  });
}

SEGOPS_TEST(CheckEqual, kSeeds) {
  const List values = in.Ids(in.Count(), 100);
  const IndexArray left = in.Array("left", values);
  const IndexArray right = in.Array("right", in.Spoiled(values, 100));
  CompareWithOneWait(in, [&](Engine& engine, Outputs&) { return engine.CheckEqual(left, right); });
}

SEGOPS_TEST(Transposes, kSeeds) {
  const DType dtype = in.Float();
  const int64_t count = in.Count(), segments = in.Size(), cols = in.Width();
  const int64_t rows =
      in.OneIn(4) ? in.Pick<int64_t>({INT32_MAX, 1LL << 31, INT64_MAX}) : in.Size();
  const int64_t heads = in.HeadsOf(cols);
  SegmentEntries entries = in.Entries(count, segments, rows);
  const ConstMatrix grad = in.Values(dtype, segments, cols);
  CompareWithOneWait(in, [&](Engine& engine, Outputs& out) {
    const auto allocate = [&](int64_t size, void** distinct, Matrix*) {
      *distinct = out.Get(0, TypeOf(entries.rows), size).data;
      return Status();
    };
    return engine.UniqueRows(entries, rows, allocate, out.Integers(1, count));
  });
  if (rows < INT32_MAX) {
    const Table data = in.TableOf(in.Values(dtype, rows, cols));
    CompareWithOneWait(in, [&](Engine& engine, Outputs& out) {
      return engine.EntryDots(entries, heads, data, grad,
                              out.Get(0, ComputeType(dtype), count, heads).data);
    });
  }
  entries.weights = in.MaybeWeights(dtype, count, heads);
  CompareWithOneWait(in, [&](Engine& engine, Outputs& out) {
    const auto allocate = [&](int64_t size, void** distinct, Matrix* values) {
      *distinct = out.Get(0, TypeOf(entries.rows), size).data;
      *values = out.Get(1, dtype, size, cols);
      return Status();
    };
    return engine.SparseTransposedSum(entries, grad, rows, allocate);
  });
  if (rows >= INT32_MAX) return;
  CompareWithOneWait(in, [&](Engine& engine, Outputs& out) {
    return engine.TransposedSum(entries, grad, out.Get(0, dtype, rows, cols));
  });
}

SEGOPS_TEST(DivideByCounts, kSeeds) {
  const ConstMatrix rows = in.Values(in.Native(), in.Size(), in.Width());
  const IndexArray ids = in.Entries(in.Count(), rows.rows, {}).segment_ids;
  const Combiner combiner = in.Pick({Combiner::kMean, Combiner::kSqrtN});
  CompareWithOneWait(in, [&](Engine& engine, Outputs& out) {
    return engine.DivideByCounts(ids, combiner, rows, out.Get(0, rows.dtype, rows.rows, rows.cols));
  });
}

SEGOPS_TEST(Convert, kSeeds) {
  DType from = in.Pick({DType::kFloat16, DType::kBFloat16}), to = DType::kFloat32;
  if (in.OneIn(2)) std::swap(from, to);
  const ConstMatrix values = in.Values(from, in.Count(), 1);
  CompareWithOneWait(in, [&](Engine& engine, Outputs& out) {
    return engine.Convert(values, out.Get(0, to, values.rows));
  });
}

SEGOPS_TEST(SoftmaxGradient, kSeeds) {
  const int64_t segments = in.OneIn(5) ? 1LL << 40 : in.Size();
  const ConstMatrix grad = in.Values(in.Native(), in.Count(), in.Width());
  const ConstMatrix probabilities = in.Values(grad.dtype, grad.rows, grad.cols);
  const IndexArray ids = in.Entries(grad.rows, segments, {}).segment_ids;
  CompareWithOneWait(in, [&](Engine& engine, Outputs& out) {
    return engine.SoftmaxGradient(ids, segments, probabilities, grad,
                                  out.Get(0, grad.dtype, grad.rows, grad.cols));
  });
}

SEGOPS_TEST(SegmentSoftmax, kSeeds) {
  const int64_t segments = in.OneIn(5) ? 1LL << 40 : in.Size();
  const ConstMatrix logits = in.Values(in.Native(), in.Count(), in.Width());
  const IndexArray ids = in.Entries(logits.rows, segments, {}).segment_ids;
  CompareWithOneWait(in, [&](Engine& engine, Outputs& out) {
    return engine.SegmentSoftmax(ids, segments, logits,
                                 out.Get(0, logits.dtype, logits.rows, logits.cols));
  });
}

SEGOPS_TEST(ExtremaGradient, kSeeds) {
  const DType dtype = in.Native();
  const int64_t count = in.Count(), segments = in.Size(), cols = in.Width();
  const std::optional<int64_t> rows = MaybeRows(in);
  const SegmentEntries entries = in.Entries(count, segments, rows);
  const ConstMatrix data = in.Values(dtype, rows.value_or(count), cols);
  const ConstMatrix extrema = in.Values(dtype, segments, cols);
  const ConstMatrix grad = in.Values(dtype, segments, cols);
  CompareWithOneWait(in, [&](Engine& engine, Outputs& out) {
    return engine.ExtremaGradient(entries, data, extrema, grad, out.Get(0, dtype, data.rows, cols));
  });
}

SEGOPS_TEST(ExclusiveProduct, kSeeds) {
  const DType dtype = in.Native();
  const int64_t count = std::min<int64_t>(in.Count(), 1500), segments = in.Size();
  const int64_t cols = in.Below(4);
  const IndexArray ids = in.Entries(count, segments, {}).segment_ids;
  // Whether an infinity spoils a derivative depends on the order of the factors.
  const auto finite = [&](bool for_products) {
    for (;;) {
      const ConstMatrix values = in.Values(dtype, count, cols, for_products);
      double sum = 0;
      for (int64_t i = 0; i < count * cols; ++i) sum += Read(dtype, values.data, i);
      if (std::isfinite(sum)) return values;
    }
  };
  const ConstMatrix data = finite(count > 20);
  std::vector<ConstMatrix> directions(in.Below(kMaxDirections + 2));
  for (ConstMatrix& direction : directions) direction = finite(false);
  CompareWithOneWait(in, [&](Engine& engine, Outputs& out) {
    return engine.ExclusiveProduct(ids, segments, data, directions, out.Get(0, dtype, count, cols));
  });
}

SEGOPS_TEST(Gather, 2 * kSeeds) {
  const int64_t batches = in.Pick({1, 3}), per_batch = in.Count() / 4, slice_bytes = 2 * in.Width();
  List indexed(in.Pick({0, 1, 2, 3, 12}));
  int64_t slices = batches;
  for (int64_t& size : indexed) slices *= size = indexed.size() > 3 ? 1 + in.Below(2) : in.Below(9);
  List shape = {batches};
  shape.insert(shape.end(), indexed.begin(), indexed.end());
  const int64_t tuples = batches * per_batch, depth = indexed.size();
  const int64_t bytes = in.OneIn(4) ? in.Pick({1, 3, 528}) : slice_bytes;
  const GatherSpec spec{
      shape, in.Array("indices", in.Tuples(tuples, indexed), {batches, per_batch, depth}), 1,
      in.OneIn(2)};
  const char* params = in.Values(DType::kInt8, slices, bytes).data;
  CompareWithOneWait(in, [&](Engine& engine, Outputs& out) {
    return engine.GatherSlices(spec, params, bytes, out.Get(0, DType::kInt8, tuples, bytes).data);
  });
  CompareWithOneWait(in, [&](Engine& engine, Outputs& out) {
    return engine.SliceNumbers(spec, out.Integers(0, tuples));
  });
}

List SparseShape(Inputs& in, bool huge) {
  List shape(in.OneIn(20) ? 12 : in.Below(4));
  for (int64_t& size : shape) {
    size = shape.size() > 3 ? 2 : huge && !in.OneIn(3) ? INT64_MAX : in.Pick({1, 2, 7, 30});
  }
  if (!shape.empty() && in.OneIn(25)) shape[0] = 0;
  return shape;
}

SparseIndices Sparse(Inputs& in, const List& shape) {
  const int64_t count = in.Count(), rank = shape.size();
  return {in.Array("indices", in.Tuples(count, shape), {count, rank}, 8), shape};
}

SEGOPS_TEST(SparseReduce, 2 * kSeeds) {
  const bool huge = in.OneIn(3);
  const List shape = SparseShape(in, huge);
  const SparseIndices input = Sparse(in, shape);
  AxisReduction axes{{}, in.OneIn(2)};
  for (size_t axis = 0; axis < shape.size(); ++axis) axes.reduced.push_back(in.OneIn(3));
  const Combiner combiner = in.Pick({Combiner::kSum, Combiner::kMax, Combiner::kMin});
  const ConstMatrix values = in.Values(in.Number(), input.size(), 1);
  const List out_shape = axes.OutputShape(shape).dims;
  CompareWithOneWait(in, [&](Engine& engine, Outputs& out) {
    const auto allocate = [&](int64_t count, int64_t** indices, Matrix* results) {
      *indices = out.Integers(0, count * out_shape.size());
      *results = out.Get(1, values.dtype, count);
      return Status();
    };
    return engine.SparseReduceToSparse(input, axes, combiner, values, allocate);
  });
  for (const bool sparse_output : {false, true}) {
    CompareWithOneWait(in, [&](Engine& engine, Outputs& out) {
      return engine.SparseReduceTargets(input, axes, sparse_output, out.Integers(0, input.size()));
    });
  }
  CompareWithOneWait(in, [&](Engine& engine, Outputs& out) {
    return engine.SparseOrder(input, out.Integers(0, input.size()));
  });
  if (huge) return;
  CompareWithOneWait(in, [&](Engine& engine, Outputs& out) {
    int64_t cells;
    SEGOPS_TRY(CountElements("", out_shape, &cells));
    return engine.SparseReduceToDense(input, axes, combiner, values,
                                      out.Get(0, values.dtype, cells));
  });
}

SEGOPS_TEST(SparseSplit, kSeeds) {
  List shape = SparseShape(in, in.OneIn(4));
  shape.push_back(in.Size());
  const SparseIndices input = Sparse(in, shape);
  const int64_t axis = in.Below(input.rank()), element_size = 1 << in.Below(5);
  List bounds = in.Sorted(in.Ids(in.Pick({2, 3, 9, 300}), shape[axis]));
  bounds[0] = 0;
  bounds.back() = shape[axis];
  const SplitValues values{in.Values(DType::kInt8, input.size(), element_size).data, element_size};
  CompareWithOneWait(in, [&](Engine& engine, Outputs& out) {
    const auto allocate = [&](int64_t part, int64_t count, int64_t** indices, char** moved) {
      *indices = out.Integers(2 * part, count * input.rank());
      *moved = out.Get(2 * part + 1, DType::kInt8, count, element_size).data;
      return Status();
    };
    return engine.SplitEntries(input, axis, bounds, values, allocate);
  });
}

}  // namespace
}  // namespace segops::testing
