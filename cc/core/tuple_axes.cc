#include "cc/core/tuple_axes.h"

#include <limits>

namespace segops {

TupleAxes RowMajorAxes(Shape shape) {
  TupleAxes axes(shape.size());
  uint64_t stride = 1;  // Wraps only past an axis of size 0, where no tuple is inside.
  for (int64_t axis = shape.size() - 1; axis >= 0; --axis) {
    axes[axis] = {static_cast<uint64_t>(shape[axis]), static_cast<int64_t>(stride)};
    stride *= shape[axis];
  }
  return axes;
}

TupleAxes BagAxes(const Bags& bags) {
  TupleAxes axes = RowMajorAxes(bags.shape);
  axes.resize(bags.dense_shape.size(), {std::numeric_limits<int64_t>::max(), 0});
  return axes;
}

TupleAxes CoordinateAxes(Shape dense_shape, int64_t axis) {
  TupleAxes axes;
  for (int64_t a = 0; a < dense_shape.size(); ++a) {
    axes.push_back({static_cast<uint64_t>(dense_shape[a]), a == axis});
  }
  return axes;
}

Status CellAxes(Shape dense_shape, const std::vector<bool>& reduced, TupleAxes* axes,
                int64_t* num_cells) {
  std::vector<int64_t> kept_shape(dense_shape.begin(), dense_shape.end());
  for (int64_t axis = 0; axis < dense_shape.size(); ++axis) {
    if (reduced[axis]) kept_shape[axis] = 1;
  }
  SEGOPS_TRY(CountElements("the output shape", kept_shape, num_cells));
  *axes = RowMajorAxes(kept_shape);
  for (int64_t axis = 0; axis < dense_shape.size(); ++axis) {
    if (reduced[axis]) (*axes)[axis] = {static_cast<uint64_t>(dense_shape[axis]), 0};
  }
  return {};
}

std::vector<int64_t> SourceAxes(const AxisReduction& reduction) {
  std::vector<int64_t> sources;
  for (size_t axis = 0; axis < reduction.reduced.size(); ++axis) {
    if (!reduction.reduced[axis]) {
      sources.push_back(axis);
    } else if (reduction.keepdims) {
      sources.push_back(-1);
    }
  }
  return sources;
}

Shape IndexedShape(const GatherSpec& spec) {
  return spec.params_shape.from(spec.batch_dims).first(spec.indices.shape.back());
}

Status CountGather(const GatherSpec& spec, GatherCounts* counts) {
  const Shape tuples = spec.indices.shape.first(spec.indices.shape.size() - 1);
  SEGOPS_TRY(CountElements("indices shape", tuples, &counts->tuples));
  if (counts->tuples == 0) return {};
  SEGOPS_TRY(CountElements("indices shape", tuples.from(spec.batch_dims), &counts->batch_tuples));
  return CountElements("params shape", IndexedShape(spec), &counts->batch_slices);
}

}  // namespace segops
