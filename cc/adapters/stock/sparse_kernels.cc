#include "cc/adapters/stock/sparse_kernels.h"

#include <cstring>
#include <numeric>

#include "cc/adapters/stock/deferred.h"
#include "cc/core/checks.h"
#include "cc/cpu/grouping/grouping.h"
#include "cc/cpu/jobs/gather_nd.h"
#include "cc/cpu/jobs/segment_reduce.h"
#include "cc/ops/catalog.h"
#include "cc/ops/sparse_input.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace segops {
namespace {

TupleKeys Coordinates(Call& call, const SparseIndices& input, int64_t axis) {
  return {call.cpu()->isa(), input.indices, input.size(), CoordinateAxes(input.dense_shape, axis),
          input.dense_shape[axis]};
}

Status WithBadIndexNamed(Status status, const SparseIndices& input) {
  return Explain(std::move(status),
                 [&] { return CheckCoordinates(input.indices, input.dense_shape); });
}

// out[i] = rows[order[i]].
Status TakeRows(Call& call, const tf::Tensor& rows, Span<const int64_t> order, void* out) {
  if (rows.NumElements() == 0 || order.empty()) return {};
  const int64_t count = rows.dim_size(0), row_bytes = rows.TotalBytes() / count;
  return GatherAlongAxis(*call.cpu(), {IndexArray::Of(order), 1, 1, count, row_bytes},
                         static_cast<const char*>(rows.data()), static_cast<char*>(out));
}

// Stock orders indices beyond the dense shape too.
Status FindOrder(Call& call, const SparseIndices& input, Buffer<int64_t>* order) {
  SEGOPS_TRY(order->Allocate(*call.cpu(), input.size()));
  if (call.engine().SparseOrder(input, order->data()).ok()) return {};
  const std::vector<int64_t> any(input.rank(), std::numeric_limits<int64_t>::max());
  return call.engine().SparseOrder({input.indices, any}, order->data());
}

class MatMulKernel : public SparseKernel {
 public:
  using SparseKernel::SparseKernel;

 private:
  Status Run(Call& call) const override {
    PartialShape shape;
    SparseIndices a;
    SEGOPS_TRY(ReadSparse(call, &shape, &a));
    SEGOPS_TRY(RequireRank("a", shape, 2));
    SEGOPS_TRY(RequireRank("b", call.Dims(b_), 2));
    tf::Tensor b = call.Input(b_);
    if (adjoint_b_) SEGOPS_TRY(Transpose(call, call.Input(b_), &b));
    if (shape.dim(!adjoint_a_) != b.dim_size(0)) {
      return InvalidArgument("cannot multiply a of shape ", shape.ToString(), " by b of shape ",
                             call.Dims(b_).ToString(), ": the inner sizes differ");
    }
    Matrix out;
    SEGOPS_TRY(call.AllocateRows(0, {{shape.dim(adjoint_a_)}}, {{b.dim_size(1)}}, &out));
    if (out.empty()) return {};
    Buffer<int64_t> inner;
    SEGOPS_TRY(inner.Allocate(*call.cpu(), a.size()));
    SEGOPS_TRY(WithBadIndexNamed(
        WriteKeys(*call.cpu(), Coordinates(call, a, !adjoint_a_), inner.data()), a));
    const Weights values{call.Input(values_).data(), tf::DataTypeSize(b.dtype())};
    return ReduceByKey(*call.cpu(), Coordinates(call, a, adjoint_a_), IndexArray::Of(inner), values,
                       {}, {MatrixOf(b, b.dim_size(0), out.cols)}, out);
  }

  static Status Transpose(Call& call, const tf::Tensor& in, tf::Tensor* out) {
    SEGOPS_TRY(NewTensor(call, in.dtype(), {in.dim_size(1), in.dim_size(0)}, out));
    const Eigen::array<int, 2> swapped = {1, 0};
    if (in.dtype() == tf::DT_FLOAT) out->matrix<float>() = in.matrix<float>().shuffle(swapped);
    if (in.dtype() == tf::DT_DOUBLE) out->matrix<double>() = in.matrix<double>().shuffle(swapped);
    return {};
  }

  const Argument b_ = Find("b");
  const bool adjoint_a_ = Attr<bool>("adjoint_a"), adjoint_b_ = Attr<bool>("adjoint_b");
};

class OrderingKernel : public Kernel {
 public:
  using Kernel::Kernel;

 private:
  Status Run(Call& call) const override {
    tf::Tensor indices = call.Input(Part(0, 0)), values = call.Input(Part(1, 0));
    PartialShape shape;
    SEGOPS_TRY(ReadShape(call, 0, &shape));
    if (node().output_types.size() == 3) {
      SEGOPS_TRY(Concatenate(call, &shape, &indices, &values));
      SEGOPS_TRY(call.OutputSizes(2, shape.dims));
    }
    const PartialShape dims = DimsOf(indices);
    Buffer<int64_t> order;
    SEGOPS_TRY(FindOrder(
        call, {{indices.data(), indices.NumElements(), 8, "indices", dims.dims}, shape.dims},
        &order));
    const bool in_order = std::is_sorted(order.data(), order.data() + order.size());
    for (int i : {0, 1}) {
      const tf::Tensor& given = i == 0 ? indices : values;
      tf::Tensor* out;
      if (in_order) call.context()->set_output(i, given);
      if (in_order) continue;
      SEGOPS_TRY(call.AllocateOutput(i, DimsOf(given), &out));
      SEGOPS_TRY(TakeRows(call, given, order, out->data()));
    }
    return {};
  }

  // The op takes all the indices, then the values, then the shapes.
  Argument Part(int kind, int item) const {
    constexpr const char* kNames[] = {"indices", "values", "dense_shape"};
    return {kNames[kind], kind * count_ + item, 1};
  }

  Status ReadShape(Call& call, int item, PartialShape* shape) const {
    SEGOPS_TRY(call.Sizes(Part(2, item), shape));
    return CheckSparseShapes(call.Dims(Part(0, item)), call.Dims(Part(1, item)), shape);
  }

  Status Concatenate(Call& call, PartialShape* shape, tf::Tensor* indices,
                     tf::Tensor* values) const {
    int64_t axis = node().def.attr().at("concat_dim").i(), size = 0;
    const int64_t rank = shape->rank();
    SEGOPS_TRY(NormalizeAxis(rank, &axis));
    std::vector<int64_t> starts = {0};
    for (int item = 0; item < count_; ++item) {
      PartialShape own;
      SEGOPS_TRY(ReadShape(call, item, &own));
      SEGOPS_TRY(RequireRank("the dense shape of each input", own, rank));
      starts.emplace_back();
      if (__builtin_add_overflow(starts[item], own.dim(axis), &starts.back())) {
        return InvalidArgument("the inputs are too long to concatenate");
      }
      own.dims[axis] = shape->dims[axis] = kUnknown;
      SEGOPS_TRY(MergeShape("the first input", shape, "another", own));
      size += call.Input(Part(1, item)).NumElements();
    }
    shape->dims[axis] = starts.back();
    SEGOPS_TRY(NewTensor(call, tf::DT_INT64, {size, rank}, indices));
    SEGOPS_TRY(NewTensor(call, input_type(count_), {size}, values));
    auto* next_index = static_cast<uint64_t*>(indices->data());
    auto* next_value = static_cast<char*>(values->data());
    for (int item = 0; item < count_; ++item) {
      const tf::Tensor &own = call.Input(Part(0, item)), &own_values = call.Input(Part(1, item));
      std::copy_n(static_cast<const uint64_t*>(own.data()), own.NumElements(), next_index);
      for (int64_t i = axis; i < own.NumElements(); i += rank) next_index[i] += starts[item];
      next_index += own.NumElements();
      next_value =
          std::copy_n(own_values.tensor_data().data(), own_values.TotalBytes(), next_value);
    }
    return {};
  }

  const int count_ = node().input_types.size() / 3;
};

// Stock gives the results in row-major order, whatever the order of the indices.
class SparseSoftmaxKernel : public SparseKernel {
 public:
  using SparseKernel::SparseKernel;

 private:
  Status Run(Call& call) const override {
    PartialShape shape;
    SparseIndices input;
    SEGOPS_TRY(ReadSparse(call, &shape, &input));
    SEGOPS_TRY(RequireRankAtLeast("the sparse tensor", shape, 2));
    AxisReduction last{std::vector<bool>(shape.rank()), false};
    last.reduced.back() = true;
    const bool by_rank = shape.rank() > 2;
    Buffer<int64_t> rows, order;
    Matrix out;
    tf::Tensor results;
    SEGOPS_TRY(rows.Allocate(*call.cpu(), input.size()));
    SEGOPS_TRY(call.engine().SparseReduceTargets(input, last, by_rank, rows.data()));
    SEGOPS_TRY(NewTensor(call, output_type(0), {input.size()}, &results));
    SEGOPS_TRY(call.engine().SegmentSoftmax(
        IndexArray::Of(rows), by_rank ? input.size() : shape.dim(0),
        MatrixOf(call.Input(values_), input.size(), 1), MatrixOf(&results, input.size(), 1)));
    SEGOPS_TRY(FindOrder(call, input, &order));
    SEGOPS_TRY(call.AllocateRows(0, {{input.size()}}, {}, &out));
    return TakeRows(call, results, order, out.data);
  }
};

class FillEmptyRowsKernel : public SparseKernel {
 public:
  using SparseKernel::SparseKernel;

 private:
  Status Run(Call& call) const override {
    PartialShape shape;
    SparseIndices input;
    SEGOPS_TRY(ReadSparse(call, &shape, &input));
    SEGOPS_TRY(RequireRankAtLeast("the sparse tensor", shape, 1));
    SEGOPS_TRY(RequireRank("default_value", call.Dims(default_value_), 0));
    // Stock looks at the first coordinate alone.
    TupleAxes axes(shape.rank(), {std::numeric_limits<uint64_t>::max(), 0});
    axes[0] = {static_cast<uint64_t>(shape.dim(0)), 1};
    void *is_empty, *places;
    SEGOPS_TRY(call.AllocateVector(2, shape.dim(0), &is_empty));
    SEGOPS_TRY(call.AllocateVector(3, input.size(), &places));
    OwnedPlan plan;
    const TupleKeys rows(call.cpu()->isa(), input.indices, input.size(), axes, shape.dim(0));
    SEGOPS_TRY(WithBadIndexNamed(Group(*call.cpu(), rows, &plan), input));
    int64_t gaps = 0;
    for (int64_t row = 0; row < shape.dim(0); ++row) {
      gaps += static_cast<bool*>(is_empty)[row] = plan.offsets[row] == plan.offsets[row + 1];
    }
    if (gaps > 0 || plan.rows.present())
      return Fill(call, input, plan, gaps, static_cast<int64_t*>(places));
    std::iota(static_cast<int64_t*>(places), static_cast<int64_t*>(places) + input.size(), 0);
    for (int i : {0, 1}) call.context()->set_output(i, call.context()->input(i));
    return {};
  }

  Status Fill(Call& call, const SparseIndices& input, const SegmentPlan& plan, int64_t gaps,
              int64_t* places) const {
    Buffer<int64_t> sources;
    tf::Tensor *indices, *values;
    SEGOPS_TRY(sources.Allocate(*call.cpu(), input.size() + gaps));
    SEGOPS_TRY(call.AllocateOutput(0, {{sources.size(), input.rank()}}, &indices));
    SEGOPS_TRY(call.AllocateOutput(1, {{sources.size()}}, &values));
    std::vector<std::pair<int64_t, int64_t>> fills;  // Each one's place and row.
    for (int64_t row = 0, next = 0; row < plan.num_segments(); ++row) {
      if (plan.offsets[row] == plan.offsets[row + 1])
        fills.emplace_back(next, row), sources[next++] = 0;
      for (int64_t i = plan.offsets[row]; i < plan.offsets[row + 1]; ++i, ++next) {
        places[sources[next] = plan.row(i)] = next;
      }
    }
    SEGOPS_TRY(TakeRows(call, call.context()->input(0), sources, indices->data()));
    SEGOPS_TRY(TakeRows(call, call.Input(values_), sources, values->data()));
    const std::string_view filler = call.Input(default_value_).tensor_data();
    for (const auto& [place, row] : fills) {
      int64_t* index = static_cast<int64_t*>(indices->data()) + place * input.rank();
      std::fill_n(index, input.rank(), 0);
      index[0] = row;
      std::memcpy(static_cast<char*>(values->data()) + place * filler.size(), filler.data(),
                  filler.size());
    }
    return {};
  }

  const Argument default_value_ = Find("default_value");
};

}  // namespace

std::unique_ptr<Kernel> MakeMatMulKernel(const Node& node) {
  return MakeKernel<MatMulKernel>(node);
}
std::unique_ptr<Kernel> MakeOrderingKernel(const Node& node) {
  return MakeKernel<OrderingKernel>(node);
}
std::unique_ptr<Kernel> MakeSparseSoftmaxKernel(const Node& node) {
  return MakeKernel<SparseSoftmaxKernel>(node);
}
std::unique_ptr<Kernel> MakeFillEmptyRowsKernel(const Node& node) {
  return MakeKernel<FillEmptyRowsKernel>(node);
}

}  // namespace segops
