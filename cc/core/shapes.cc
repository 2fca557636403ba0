#include "cc/core/shapes.h"

#include <algorithm>

#include "cc/core/checks.h"

namespace segops {
namespace {

bool Merge(PartialShape* shape, const PartialShape& other) {
  if (!shape->ranked) *shape = other;
  if (!other.ranked) return true;
  const auto compatible = [](int64_t a, int64_t b) {
    return a == b || a == kUnknown || b == kUnknown;
  };
  std::vector<int64_t>& dims = shape->dims;
  if (!std::equal(dims.begin(), dims.end(), other.dims.begin(), other.dims.end(), compatible)) {
    return false;
  }
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    dims[axis] = std::max(dims[axis], other.dims[axis]);
  }
  return true;
}

}  // namespace

PartialShape PartialShape::First(int64_t count) const {
  return ranked ? PartialShape{{dims.begin(), dims.begin() + count}} : OfRank(count);
}

PartialShape PartialShape::From(int64_t axis) const {
  return ranked ? PartialShape{{dims.begin() + axis, dims.end()}} : Unranked();
}

PartialShape PartialShape::Then(const PartialShape& rest) const {
  if (!ranked || !rest.ranked) return Unranked();
  PartialShape both = *this;
  both.dims.insert(both.dims.end(), rest.dims.begin(), rest.dims.end());
  return both;
}

std::string PartialShape::ToString() const {
  if (!ranked) return "<unknown>";
  std::string text = "[";
  for (int64_t size : dims) {
    text += Concat(text.size() > 1 ? "," : "", size == kUnknown ? "?" : std::to_string(size));
  }
  return text + "]";
}

Status CountElements(const char* name, Shape shape, int64_t* count) {
  *count = 1;
  for (int64_t size : shape) {
    if (__builtin_mul_overflow(*count, size, count)) {
      return InvalidArgument(name, " ", FormatList(shape), " has more than 2^63 - 1 elements");
    }
  }
  return {};
}

Status RequireRank(const char* name, const PartialShape& shape, int64_t rank) {
  if (!shape.ranked || shape.rank() == rank) return {};
  return InvalidArgument(name, " must have rank ", rank, ", got shape ", shape.ToString());
}

Status RequireRankAtLeast(const char* name, const PartialShape& shape, int64_t rank) {
  if (!shape.ranked || shape.rank() >= rank) return {};
  return InvalidArgument(name, " must have rank at least ", rank, ", got shape ", shape.ToString());
}

Status MergeShape(const char* name, PartialShape* shape, const char* other_name,
                  const PartialShape& other) {
  if (Merge(shape, other)) return {};
  return InvalidArgument(other_name, " has shape ", other.ToString(), ", which must match ", name,
                         ", of shape ", shape->ToString());
}

Status RowShape(const char* name, const std::vector<PartialShape>& shards, PartialShape* row) {
  *row = PartialShape::Unranked();
  for (size_t shard = 0; shard < shards.size(); ++shard) {
    SEGOPS_TRY(RequireRankAtLeast(name, shards[shard], 1));
    if (!Merge(row, shards[shard].From(1))) {
      return InvalidArgument(name, "[", shard, "] has shape ", shards[shard].ToString(),
                             ", but earlier shards have rows of shape ", row->ToString());
    }
  }
  return {};
}

Status RequireNotNegative(const char* name, int64_t size) {
  return size >= 0 ? Status() : InvalidArgument(name, " = ", size, " is negative");
}

Status RequireNotNegative(const char* name, Shape sizes) {
  for (int64_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i] < 0) return InvalidArgument(name, "[", i, "] = ", sizes[i], " is negative");
  }
  return {};
}

namespace {

Status UnweightedRowShape(const SegmentShapes& shapes, PartialShape& ids, PartialShape* row) {
  if (shapes.sorted) {
    SEGOPS_TRY(RequireRank("segment_ids", ids, 1));
    if (!ids.ranked) ids = PartialShape::OfRank(1);
  }

  if (shapes.indices) {
    SEGOPS_TRY(MergeShape("segment_ids", &ids, "indices", *shapes.indices));
    return RowShape(shapes.data_name, shapes.data, row);
  }
  if (shapes.data.size() != 1) return InvalidArgument("data in shards needs indices");
  const PartialShape& data = shapes.data[0];
  *row = PartialShape::Unranked();
  if (!ids.ranked || !data.ranked) return {};
  if (ids.rank() > data.rank() || !Merge(&ids, data.First(ids.rank()))) {
    return InvalidArgument("segment_ids has shape ", ids.ToString(), ", which must be a prefix of ",
                           "the shape of ", shapes.data_name, ", ", data.ToString());
  }
  *row = data.From(ids.rank());
  return {};
}

}  // namespace

Status SegmentRowShape(const SegmentShapes& shapes, PartialShape* row) {
  PartialShape ids = shapes.segment_ids;
  SEGOPS_TRY(UnweightedRowShape(shapes, ids, row));
  if (!shapes.weights || !ids.ranked) return {};
  if (shapes.weights->rank() != ids.rank() + 1 || row->rank() == 0) {
    return MergeShape("segment_ids", &ids, "weights", *shapes.weights);
  }
  PartialShape per_head = ids.Then({{row->dim(0)}});
  return MergeShape("segment_ids and a row's first axis", &per_head, "weights", *shapes.weights);
}

Status CheckSparseShapes(const PartialShape& indices, const PartialShape& values,
                         PartialShape* dense_shape) {
  SEGOPS_TRY(RequireRank("indices", indices, 2));
  SEGOPS_TRY(RequireRank("values", values, 1));
  PartialShape expected{{values.dim(0), dense_shape->rank()}};
  SEGOPS_TRY(MergeShape("[number of values, rank]", &expected, "indices", indices));
  if (!dense_shape->ranked) *dense_shape = PartialShape::OfRank(expected.dim(1));
  return {};
}

Status BagArrayShape(const BagShapes& shapes, PartialShape* bags) {
  PartialShape ids = shapes.ids;
  if (shapes.weights) SEGOPS_TRY(MergeShape("ids", &ids, "weights", *shapes.weights));
  const bool padded = shapes.layout == Bags::Layout::kPadded;
  const bool sparse = shapes.layout == Bags::Layout::kSparse;
  if (shapes.partition.has_value() == padded || shapes.dense_shape.has_value() != sparse ||
      (padded && shapes.weight_partition)) {
    return InvalidArgument("ragged ids need a partition, sparse ids a dense shape too, ",
                           "and padded ids neither");
  }
  if (padded) {
    *bags = ids;
    if (shapes.not_last_axis) return {};
    SEGOPS_TRY(RequireRankAtLeast("ids", ids, 1));
    *bags = ids.ranked ? ids.First(ids.rank() - 1) : ids;
    return {};
  }
  PartialShape partition = *shapes.partition;
  if (shapes.weight_partition) {
    SEGOPS_TRY(MergeShape(sparse ? "ids.indices" : "ids.row_splits", &partition,
                          sparse ? "weights.indices" : "weights.row_splits",
                          *shapes.weight_partition));
  }
  if (sparse) {
    PartialShape dense = *shapes.dense_shape;
    SEGOPS_TRY(CheckSparseShapes(partition, ids, &dense));
    SEGOPS_TRY(RequireRankAtLeast("ids", dense, 1));
    *bags = shapes.not_last_axis ? dense.First(1)
            : dense.ranked       ? dense.First(dense.rank() - 1)
                                 : dense;
    return {};
  }
  SEGOPS_TRY(RequireRank("ids.values", ids, 1));
  SEGOPS_TRY(RequireRank("ids.row_splits", partition, 1));
  if (partition.dim(0) == 0) return InvalidArgument("ids.row_splits must not be empty");
  *bags = {{partition.dim(0) == kUnknown ? kUnknown : partition.dim(0) - 1}};
  return {};
}

Status GatherNdShape(const PartialShape& params, const PartialShape& indices, int64_t batch_dims,
                     PartialShape* output) {
  SEGOPS_TRY(RequireNotNegative("batch_dims", batch_dims));
  SEGOPS_TRY(RequireRankAtLeast("params", params, batch_dims));
  SEGOPS_TRY(RequireRankAtLeast("indices", indices, batch_dims + 1));
  *output = PartialShape::Unranked();
  if (!indices.ranked || !params.ranked) return {};
  PartialShape batch = params.First(batch_dims);
  SEGOPS_TRY(
      MergeShape("the batch of params", &batch, "the batch of indices", indices.First(batch_dims)));
  const int64_t depth = indices.dims.back();
  if (depth == kUnknown) return {};
  if (depth > params.rank() - batch_dims) {
    return InvalidArgument("indices has shape ", indices.ToString(), ", so it indexes ", depth,
                           " axes after ", batch_dims, " batch axes, but params has shape ",
                           params.ToString());
  }
  *output = batch.Then(indices.First(indices.rank() - 1).From(batch_dims))
                .Then(params.From(batch_dims + depth));
  return {};
}

}  // namespace segops
