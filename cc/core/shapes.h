// Shape rules. They take partly known shapes, so graph construction and kernels share them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cc/core/plan.h"
#include "cc/core/status.h"

namespace segops {

constexpr int64_t kUnknown = -1;

struct PartialShape {
  std::vector<int64_t> dims = {};
  bool ranked = true;

  static PartialShape Unranked() { return {{}, false}; }
  static PartialShape OfRank(int64_t rank) {
    return rank == kUnknown ? Unranked() : PartialShape{std::vector<int64_t>(rank, kUnknown)};
  }

  int64_t rank() const { return ranked ? static_cast<int64_t>(dims.size()) : kUnknown; }
  int64_t dim(int64_t axis) const { return ranked ? dims[axis] : kUnknown; }
  PartialShape First(int64_t count) const;
  PartialShape From(int64_t axis) const;
  PartialShape Then(const PartialShape& rest) const;
  std::string ToString() const;
};

using OptionalShape = std::optional<PartialShape>;

// The number of elements, refusing overflow.
Status CountElements(const char* name, Shape shape, int64_t* count);

Status RequireRank(const char* name, const PartialShape& shape, int64_t rank);
Status RequireRankAtLeast(const char* name, const PartialShape& shape, int64_t rank);

// Requires equal shapes, and gives `shape` what `other` knows.
Status MergeShape(const char* name, PartialShape* shape, const char* other_name,
                  const PartialShape& other);

// The shape of one row of a table made of `shards`.
Status RowShape(const char* name, const std::vector<PartialShape>& shards, PartialShape* row);

Status RequireNotNegative(const char* name, int64_t size);
Status RequireNotNegative(const char* name, Shape sizes);

struct SegmentShapes {
  std::vector<PartialShape> data;  // One per shard.
  PartialShape segment_ids;
  OptionalShape indices = {};
  OptionalShape weights = {};  // One per entry, or per entry and head: a row's first axis.
  bool sorted = false;
  const char* data_name = "data";
};

// The shape of one row of a segment reduction's output.
Status SegmentRowShape(const SegmentShapes& shapes, PartialShape* row);

struct BagShapes {
  Bags::Layout layout;
  // A bag is not a last axis: of sparse ids it is a slice along the first, and of padded ids, one
  // id.
  bool not_last_axis;
  PartialShape ids;
  OptionalShape partition;
  OptionalShape dense_shape;  // The value of that argument, as far as it is known.
  OptionalShape weights;
  OptionalShape weight_partition;
};

// The shape of the array of bags.
Status BagArrayShape(const BagShapes& shapes, PartialShape* bags);

// Requires a matrix of indices with a row per value and a column per axis. Refines `dense_shape`.
Status CheckSparseShapes(const PartialShape& indices, const PartialShape& values,
                         PartialShape* dense_shape);

Status GatherNdShape(const PartialShape& params, const PartialShape& indices, int64_t batch_dims,
                     PartialShape* output);

}  // namespace segops
