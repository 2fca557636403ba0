// How a tuple of coordinates becomes one key: the sum of coordinate * stride.
#pragma once

#include <cstdint>
#include <vector>

#include "cc/core/engine.h"

namespace segops {

// A tuple is inside if each coordinate is below its axis's size.
struct TupleAxis {
  uint64_t size;
  int64_t stride;
};

using TupleAxes = std::vector<TupleAxis>;

// Numbers the cells of a row-major array.
TupleAxes RowMajorAxes(Shape shape);

// Gives the bag of a sparse id. As in stock, a position within a bag need not fit the dense shape.
TupleAxes BagAxes(const Bags& bags);

// Gives the coordinate along `axis`, and checks every axis.
TupleAxes CoordinateAxes(Shape dense_shape, int64_t axis);

// Numbers the cells of the axes not `reduced` in row-major order, and checks every axis. Fails if
// there are 2^63 cells or more.
Status CellAxes(Shape dense_shape, const std::vector<bool>& reduced, TupleAxes* axes,
                int64_t* num_cells);

// The input axis of each output axis of a sparse reduction, or -1 for one kept at size 1.
std::vector<int64_t> SourceAxes(const AxisReduction& reduction);

// The sizes of the axes that a gather's tuples index.
Shape IndexedShape(const GatherSpec& spec);

struct GatherCounts {
  int64_t tuples = 0;
  int64_t batch_tuples = 0;  // In each batch.
  int64_t batch_slices = 0;
};

// Leaves all three at 0 if there are no tuples.
Status CountGather(const GatherSpec& spec, GatherCounts* counts);

}  // namespace segops
