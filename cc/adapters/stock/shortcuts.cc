#include "cc/adapters/stock/shortcuts.h"

#include <map>

#include "cc/adapters/stock/ragged_to_dense.h"
#include "cc/adapters/stock/segment_kernels.h"
#include "cc/cpu/grouping/keys.h"
#include "cc/cpu/runtime/buffer.h"
#include "tensorflow/core/framework/tensor.pb.h"
#include "tensorflow/core/framework/tensor_util.h"

namespace segops {
namespace {

using Result = std::optional<Deferred>;
using Inputs = std::vector<Deferred>;
using Terms = Deferred::Terms;

#define SEGOPS_DECLINE_UNLESS(...) \
  if (!(__VA_ARGS__)) return std::nullopt

std::optional<tf::Tensor> Built(Call& call, const Deferred& value) {
  tf::Tensor tensor;
  SEGOPS_DECLINE_UNLESS(value.Build(call, &tensor).ok());
  return tensor;
}

std::optional<std::vector<int64_t>> SmallIntegers(Call& call, const Deferred& value) {
  const auto tensor = Built(call, value);
  SEGOPS_DECLINE_UNLESS(tensor && tensor->dims() <= 1 && tensor->NumElements() <= 32);
  SEGOPS_DECLINE_UNLESS(value.dtype() == tf::DT_INT32 || value.dtype() == tf::DT_INT64);
  std::vector<int64_t> values(tensor->NumElements());
  for (size_t i = 0; i < values.size(); ++i) values[i] = FlatIndices(*tensor)[i];
  return values;
}

// A shape with elements. With `elements`, one size may be -1.
std::optional<tf::TensorShape> AsShape(Call& call, const Deferred& value, int64_t elements = 0) {
  auto sizes = SmallIntegers(call, value);
  SEGOPS_DECLINE_UNLESS(sizes && value.shape().dims() == 1);
  int64_t known;
  if (const auto open = std::find(sizes->begin(), sizes->end(), -1); open != sizes->end()) {
    *open = 1;
    SEGOPS_DECLINE_UNLESS(CountElements("", *sizes, &known).ok() && known > 0);
    *open = elements / known;
  }
  tf::TensorShape shape;
  SEGOPS_DECLINE_UNLESS(tf::TensorShape::BuildTensorShape(*sizes, &shape).ok());
  SEGOPS_DECLINE_UNLESS(shape.num_elements() > 0);
  return shape;
}

// Whether `part` is `whole` with ones in place of its axes from some point on, after the first.
bool HasLeadingAxesOf(const tf::TensorShape& part, const tf::TensorShape& whole) {
  if (part.dims() != whole.dims() || part.dims() == 0) return false;
  int axis = 0;
  while (axis < part.dims() && part.dim_size(axis) == whole.dim_size(axis)) ++axis;
  if (axis == 0) return false;
  while (axis < part.dims() && part.dim_size(axis) == 1) ++axis;
  return axis == part.dims();
}

bool BroadcastsByEntry(const tf::TensorShape& part, const tf::TensorShape& whole) {
  if (part.num_elements() == 1) return part.dims() <= whole.dims();
  return HasLeadingAxesOf(part, whole) && part.num_elements() == whole.dim_size(0);
}

bool AllTrue(const tf::Tensor& bools) {
  return std::memchr(bools.data(), 0, bools.NumElements()) == nullptr;
}

// The values that a tensor is made of, without repeating them.
std::optional<tf::Tensor> Compact(Call& call, const Deferred& value) {
  return value.repeated() ? *value.repeated() : Built(call, value);
}

// Leaving out an entry is the same as multiplying its zeros, but only by what is finite.
bool IsFiniteWhereMasked(const std::optional<tf::Tensor>& mask, const ConstMatrix& factors,
                         const IndexArray& rows = {}) {
  for (int64_t i = 0; mask && i < mask->NumElements(); ++i) {
    if (static_cast<const bool*>(mask->data())[i]) continue;
    const Weights row{factors.row(rows.present() ? rows[i] : i),
                      static_cast<int>(SizeOf(factors.dtype))};
    const auto all_finite = [&](auto* values) {
      return std::all_of(values, values + factors.cols, [](auto x) { return std::isfinite(x); });
    };
    if (!row.Visit(all_finite)) return false;
  }
  return true;
}

Result Gather(Call& call, const tf::NodeDef& node, const Inputs& inputs) {
  const auto table = Built(call, inputs[0]), rows = Built(call, inputs[1]);
  const auto axis = SmallIntegers(call, inputs[2]);
  const auto batch_dims = node.attr().find("batch_dims");
  SEGOPS_DECLINE_UNLESS(table && rows && axis && inputs[2].shape().dims() == 0);
  SEGOPS_DECLINE_UNLESS(batch_dims == node.attr().end() || batch_dims->second.i() == 0);
  SEGOPS_DECLINE_UNLESS(table->dims() > 0 && ((*axis)[0] == 0 || (*axis)[0] == -table->dims()));
  SEGOPS_DECLINE_UNLESS(rows->dims() == 1 && rows->NumElements() > 0 && table->NumElements() > 0);
  const ArrayKeys keys(call.cpu()->isa(), FlatIndices(*rows), table->dim_size(0));
  const auto all_below = [&, &kernels = IndexKernelsFor(call.cpu()->isa())](
                             int64_t, const int64_t* block, int64_t count) {
    return kernels.all_below(block, count, keys.limit());
  };
  tf::TensorShape shape = table->shape();
  SEGOPS_DECLINE_UNLESS(keys.ForEachBlock(0, keys.size(), all_below));
  SEGOPS_DECLINE_UNLESS(shape.SetDimWithStatus(0, keys.size()).ok());
  return Deferred({{*table, *rows}}, shape);
}

Result Identity(Call&, const tf::NodeDef&, const Inputs& inputs) { return inputs[0]; }

template <bool kIsSize>
Result ShapeOrSize(Call&, const tf::NodeDef& node, const Inputs& inputs) {
  const tf::TensorShape& shape = inputs[0].shape();
  const auto type = node.attr().find("out_type");
  const bool is_wide = type != node.attr().end() && type->second.type() == tf::DT_INT64;
  tf::Tensor sizes(is_wide ? tf::DT_INT64 : tf::DT_INT32,
                   kIsSize ? tf::TensorShape() : tf::TensorShape({shape.dims()}));
  for (int i = 0; i < sizes.NumElements(); ++i) {
    const int64_t size = kIsSize ? shape.num_elements() : shape.dim_size(i);
    SEGOPS_DECLINE_UNLESS(is_wide || size < std::numeric_limits<int32_t>::max());
    if (is_wide) sizes.flat<int64_t>()(i) = size;
    if (!is_wide) sizes.flat<int32_t>()(i) = size;
  }
  return Deferred(sizes);
}

Result ZerosLike(Call&, const tf::NodeDef&, const Inputs& inputs) {
  SEGOPS_DECLINE_UNLESS(inputs[0].shape().num_elements() > 0);
  tf::Tensor zero(inputs[0].dtype(), {});
  std::memset(zero.data(), 0, zero.TotalBytes());
  return Deferred::Repeating(zero, inputs[0].shape());
}

// For one whose elements are all the same.
Result Const(Call&, const tf::NodeDef& node, const Inputs&) {
  tf::TensorProto proto = node.attr().at("value").tensor();
  const tf::TensorShape shape(proto.tensor_shape());
  proto.clear_tensor_shape();
  tf::Tensor value;
  SEGOPS_DECLINE_UNLESS(shape.num_elements() > 0 && value.FromProto(proto));
  return Deferred::Repeating(value, shape);
}

Result Fill(Call& call, const tf::NodeDef&, const Inputs& inputs) {
  const auto shape = AsShape(call, inputs[0]);
  const auto value = Built(call, inputs[1]);
  SEGOPS_DECLINE_UNLESS(shape && value && value->dims() == 0);
  return Deferred::Repeating(*value, *shape);
}

Result BroadcastTo(Call& call, const tf::NodeDef&, const Inputs& inputs) {
  const auto values = Built(call, inputs[0]);
  const auto shape = AsShape(call, inputs[1]);
  SEGOPS_DECLINE_UNLESS(values && shape && BroadcastsByEntry(values->shape(), *shape));
  return Deferred::Repeating(*values, *shape);
}

// Stock's gradients broadcast a mask by joining it with a tensor of trues.
Result LogicalAnd(Call& call, const tf::NodeDef&, const Inputs& inputs) {
  for (int side : {0, 1}) {
    const Deferred &trues = inputs[side], &mask = inputs[1 - side];
    if (!trues.repeated() || !AllTrue(*trues.repeated())) continue;
    if (!BroadcastsByEntry(mask.shape(), trues.shape())) continue;
    if (const auto values = Built(call, mask)) return Deferred::Repeating(*values, trues.shape());
  }
  return std::nullopt;
}

Result Select(Call& call, const tf::NodeDef&, const Inputs& inputs) {
  const auto& [condition, chosen, other] = std::tie(inputs[0], inputs[1], inputs[2]);
  const auto fits = [&shape = chosen.shape()](const Deferred& value) {
    return value.shape() == shape || BroadcastsByEntry(value.shape(), shape);
  };
  SEGOPS_DECLINE_UNLESS(chosen.terms() && fits(condition) && fits(other));
  const auto mask = Compact(call, condition);
  SEGOPS_DECLINE_UNLESS(mask);
  if (AllTrue(*mask)) return chosen;
  SEGOPS_DECLINE_UNLESS(!chosen.terms()->mask && mask->NumElements() == chosen.shape().dim_size(0));
  const auto rest = Compact(call, other);
  SEGOPS_DECLINE_UNLESS(rest && rest->tensor_data().find_first_not_of('\0') == std::string::npos);
  Terms terms = *chosen.terms();
  terms.mask = mask;
  return Deferred(terms, chosen.shape());
}

Result Multiply(Call& call, const tf::NodeDef&, const Inputs& inputs) {
  const auto is_bare = [](const Deferred& value) {
    return value.terms() && !value.terms()->second && !value.terms()->weights;
  };
  for (int side : {0, 1}) {
    const Deferred &rows = inputs[side], &factors = inputs[1 - side];
    if (!is_bare(rows) || !HasLeadingAxesOf(factors.shape(), rows.shape())) continue;
    Terms terms = *rows.terms();
    const int64_t count = rows.shape().dim_size(0);
    if (is_bare(factors) && factors.shape() == rows.shape() &&
        !(terms.mask && factors.terms()->mask)) {
      terms.second = factors.terms()->first;
      const Deferred::Gathered& unmasked = terms.mask ? *terms.second : terms.first;
      if (!terms.mask) terms.mask = factors.terms()->mask;
      SEGOPS_DECLINE_UNLESS(
          IsFiniteWhereMasked(terms.mask, unmasked.matrix(), FlatIndices(unmasked.rows)));
    } else {
      SEGOPS_DECLINE_UNLESS(terms.weights = Built(call, factors));
      SEGOPS_DECLINE_UNLESS(IsFiniteWhereMasked(
          terms.mask, MatrixOf(*terms.weights, count, terms.weights->NumElements() / count)));
    }
    return Deferred(terms, rows.shape());
  }
  return std::nullopt;
}

// Terms see a row as a flat list, so any shape with as many rows will do.
Result Reshaped(const Deferred& value, const tf::TensorShape& shape) {
  SEGOPS_DECLINE_UNLESS(value.terms() && shape.num_elements() == value.shape().num_elements());
  SEGOPS_DECLINE_UNLESS(shape.dims() > 0 && shape.dim_size(0) == value.shape().dim_size(0));
  return shape == value.shape() ? value : Deferred(*value.terms(), shape);
}

Result Reshape(Call& call, const tf::NodeDef&, const Inputs& inputs) {
  const auto shape = AsShape(call, inputs[1], inputs[0].shape().num_elements());
  return shape ? Reshaped(inputs[0], *shape) : std::nullopt;
}

// Gives `ids` with -1 for each masked entry, unless its id is a bad one, which must be reported.
std::optional<IndexArray> Unmasked(Call& call, const IndexArray& ids, int64_t limit,
                                   const std::optional<tf::Tensor>& mask, Buffer<int64_t>* room) {
  if (!mask) return ids;
  SEGOPS_DECLINE_UNLESS(room->Allocate(*call.cpu(), ids.size).ok());
  ids.Visit([&, kept = static_cast<const bool*>(mask->data())](auto* values) {
    for (int64_t i = 0; i < ids.size; ++i)
      (*room)[i] = kept[i] || values[i] >= limit ? values[i] : -1;
  });
  return IndexArray::Of(*room);
}

// Over axes of size 1, as in the gradient of a product, or over the last axes of one.
Result Sum(Call& call, const tf::NodeDef& node, const Inputs& inputs) {
  const Terms* terms = inputs[0].terms();
  const tf::TensorShape& shape = inputs[0].shape();
  auto axes = SmallIntegers(call, inputs[1]);
  SEGOPS_DECLINE_UNLESS(terms && axes);
  std::vector<bool> reduced(shape.dims());
  for (int64_t axis : *axes) {
    SEGOPS_DECLINE_UNLESS(NormalizeAxis(shape.dims(), &axis).ok() && !reduced[axis]);
    reduced[axis] = true;
  }
  const auto keep_dims = node.attr().find("keep_dims");
  tf::TensorShape out_shape;
  int64_t summed = 1;
  for (int axis = 0; axis < shape.dims(); ++axis) {
    const int64_t size = shape.dim_size(axis);
    SEGOPS_DECLINE_UNLESS(size == 1 || (reduced[axis] ? axis > 0 : summed == 1));
    if (reduced[axis]) summed *= size;
    if (reduced[axis] && !(keep_dims != node.attr().end() && keep_dims->second.b())) continue;
    out_shape.AddDim(reduced[axis] ? 1 : size);
  }
  if (summed == 1) return Reshaped(inputs[0], out_shape);

  SEGOPS_DECLINE_UNLESS(terms->second);
  const ConstMatrix left = terms->first.matrix(), right = terms->second->matrix();
  Buffer<int64_t> room;
  tf::Tensor dots;
  const auto ids = Unmasked(call, FlatIndices(terms->second->rows), right.rows, terms->mask, &room);
  SEGOPS_DECLINE_UNLESS(ids && NewTensor(call, inputs[0].dtype(), out_shape, &dots).ok());
  SEGOPS_DECLINE_UNLESS(call.engine()
                            .EntryDots({*ids, FlatIndices(terms->first.rows)}, left.cols / summed,
                                       {left}, right, dots.data())
                            .ok());
  return Deferred(dots);
}

// The op is sorted unless it has a third input.
template <Combiner kCombiner>
Result ReduceSegments(Call& call, const tf::NodeDef&, const Inputs& inputs) {
  const Terms* terms = inputs[0].terms();
  const auto ids = Built(call, inputs[1]);
  const bool sorted = inputs.size() == 2;
  tf::TensorShape shape = inputs[0].shape();
  SEGOPS_DECLINE_UNLESS(terms && !terms->second && ids && ids->dims() == 1);
  SEGOPS_DECLINE_UNLESS(ids->NumElements() == shape.dim_size(0));
  SEGOPS_DECLINE_UNLESS(!terms->mask || (kCombiner == Combiner::kSum && !sorted));
  SEGOPS_DECLINE_UNLESS(!terms->weights || kCombiner != Combiner::kMean);

  const Table table{terms->first.matrix()};
  SegmentEntries entries{FlatIndices(*ids), FlatIndices(terms->first.rows), {}, sorted};
  if (terms->weights) {
    entries.weights = {terms->weights->data(), tf::DataTypeSize(inputs[0].dtype()),
                       terms->weights->NumElements() / ids->NumElements()};
  }
  int64_t count;
  if (sorted) {
    SEGOPS_DECLINE_UNLESS(call.engine().CountSortedSegments(entries, table.rows, &count).ok());
  } else {
    const auto given = SmallIntegers(call, inputs[2]);
    SEGOPS_DECLINE_UNLESS(given && inputs[2].shape().dims() == 0 && (count = (*given)[0]) > 0);
  }
  Buffer<int64_t> room;
  tf::Tensor out;
  const auto kept = Unmasked(call, entries.segment_ids, count, terms->mask, &room);
  // Stock's own path refuses an impossible output more gracefully.
  SEGOPS_DECLINE_UNLESS(kept && count < int64_t{1} << 31 && shape.SetDimWithStatus(0, count).ok());
  SEGOPS_DECLINE_UNLESS(NewTensor(call, inputs[0].dtype(), shape, &out).ok());
  entries.segment_ids = *kept;
  const Reduction reduction{kCombiner,
                            sorted ? EmptyValue() : EmptyValue::Neutral(kCombiner, table.dtype)};
  SEGOPS_DECLINE_UNLESS(
      call.engine()
          .SegmentReduce(entries, reduction, table, MatrixOf(&out, count, table.cols))
          .ok());
  SEGOPS_DECLINE_UNLESS(sorted || FoldOf(kCombiner) == Fold::kAdd ||
                        ClampToFinite(*call.cpu(), kCombiner, out).ok());
  return Deferred(out);
}

Result RaggedTensorToTensor(Call& call, const tf::NodeDef& node, const Inputs& inputs) {
  const auto& kinds = node.attr().at("row_partition_types").list();
  SEGOPS_DECLINE_UNLESS(inputs.size() == 4 && kinds.s_size() == 1 && kinds.s(0) == "ROW_SPLITS");
  const auto sizes = SmallIntegers(call, inputs[0]);
  const auto values = Built(call, inputs[1]), filler = Built(call, inputs[2]),
             splits = Built(call, inputs[3]);
  SEGOPS_DECLINE_UNLESS(sizes && values && filler && splits);
  const bool is_open = inputs[0].shape().dims() == 0;  // A shape of unknown rank is the scalar -1.
  SEGOPS_DECLINE_UNLESS(!is_open || (*sizes)[0] == -1);
  const auto dense = PadRows(call, is_open ? std::vector<int64_t>(values->dims() + 1, -1) : *sizes,
                             *values, *filler, *splits);
  return dense ? Result(Deferred(*dense)) : std::nullopt;
}

}  // namespace

Shortcut FindShortcut(const std::string& op) {
  static const auto* shortcuts = new std::map<std::string, Shortcut>{
      {"GatherV2", &Gather},
      {"Identity", &Identity},
      {"Shape", &ShapeOrSize<false>},
      {"Size", &ShapeOrSize<true>},
      {"ZerosLike", &ZerosLike},
      {"Const", &Const},
      {"Fill", &Fill},
      {"BroadcastTo", &BroadcastTo},
      {"LogicalAnd", &LogicalAnd},
      {"SelectV2", &Select},
      {"Mul", &Multiply},
      {"Reshape", &Reshape},
      {"Sum", &Sum},
      {"SegmentSum", &ReduceSegments<Combiner::kSum>},
      {"SegmentMean", &ReduceSegments<Combiner::kMean>},
      {"SegmentMax", &ReduceSegments<Combiner::kMax>},
      {"SegmentMin", &ReduceSegments<Combiner::kMin>},
      {"UnsortedSegmentSum", &ReduceSegments<Combiner::kSum>},
      {"UnsortedSegmentMax", &ReduceSegments<Combiner::kMax>},
      {"UnsortedSegmentMin", &ReduceSegments<Combiner::kMin>},
      {"RaggedTensorToTensor", &RaggedTensorToTensor},
  };
  const auto found = shortcuts->find(op);
  return found == shortcuts->end() ? nullptr : found->second;
}

}  // namespace segops
