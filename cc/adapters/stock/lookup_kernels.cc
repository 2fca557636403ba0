#include "cc/adapters/stock/lookup_kernels.h"

#include "cc/core/checks.h"
#include "cc/cpu/grouping/unique.h"
#include "cc/cpu/jobs/gather_nd.h"
#include "cc/cpu/runtime/buffer.h"
#include "cc/ops/catalog.h"
#include "cc/ops/table_input.h"

namespace segops {
namespace {

class UniqueKernel : public Kernel {
 public:
  using Kernel::Kernel;

 private:
  Status Run(Call& call) const override {
    SEGOPS_TRY(RequireRank("x", call.Dims(x_), 1));
    const IndexArray values = call.Indices(x_);
    const int position_size = tf::DataTypeSize(output_type(1));
    if (position_size == 4 && values.size > std::numeric_limits<int32_t>::max()) {
      return InvalidArgument("x has ", values.size, " elements, which needs an out_idx of int64");
    }
    void* positions;
    SEGOPS_TRY(call.AllocateVector(1, values.size, &positions));
    return ListInOrderOfAppearance(
        *call.cpu(), values, positions, position_size,
        [&](int64_t count, void** distinct) { return call.AllocateVector(0, count, distinct); });
  }

  const Argument x_ = Find("x");
};

class GatherKernel : public Kernel {
 public:
  using Kernel::Kernel;

 private:
  Status Run(Call& call) const override {
    TableInput input;
    SEGOPS_TRY(input.Open(call, params_, output_type(0)));
    const PartialShape params = DimsOf(input.tensor()), indices = call.Dims(indices_);
    int64_t batch_dims = batch_dims_ < 0 ? batch_dims_ + indices.rank() : batch_dims_;
    int64_t axis = batch_dims;
    if (axis_.count > 0) {
      SEGOPS_TRY(RequireRank("axis", call.Dims(axis_), 0));
      axis = call.Indices(axis_)[0];
    }
    SEGOPS_TRY(NormalizeAxis(params.rank(), &axis));
    if (batch_dims < 0 || batch_dims > std::min(axis, indices.rank())) {
      return InvalidArgument("batch_dims = ", batch_dims_, " must be at most axis = ", axis,
                             " and the rank of indices, ", indices.rank());
    }
    PartialShape batch = params.First(batch_dims);
    SEGOPS_TRY(MergeShape("the batch of params", &batch, "the batch of indices",
                          indices.First(batch_dims)));

    tf::Tensor* output;
    const PartialShape slice = params.From(axis + 1);
    SEGOPS_TRY(call.AllocateOutput(0, params.First(axis).Then(indices.From(batch_dims)).Then(slice),
                                   &output));
    if (output->NumElements() == 0) return {};  // Stock checks no index then.
    AxisGather gather{call.Indices(indices_), 0, 0, params.dim(axis), 0};
    SEGOPS_TRY(CountElements("params", batch.dims, &gather.batches));
    SEGOPS_TRY(CountElements("params", params.First(axis).From(batch_dims).dims, &gather.outer));
    SEGOPS_TRY(CountElements("params", slice.dims, &gather.slice_bytes));
    gather.slice_bytes *= tf::DataTypeSize(output_type(0));
    return GatherAlongAxis(*call.cpu(), gather, static_cast<const char*>(input.tensor().data()),
                           static_cast<char*>(output->data()));
  }

  const int64_t batch_dims_ = Attr<int64_t>("batch_dims");
  const Argument params_ = Find("params");
  const Argument indices_ = Find("indices");
  const Argument axis_ = Find("axis");
};

// A step of gradient descent, of size 1 or -1.
class ScatterKernel : public Kernel {
 public:
  using Kernel::Kernel;

 private:
  Status Run(Call& call) const override {
    return input_type(updates_.first) == tf::DT_DOUBLE ? Scatter<double>(call)
                                                       : Scatter<float>(call);
  }

  template <class T>
  Status Scatter(Call& call) const {
    const tf::Tensor& updates = call.Input(updates_);
    const IndexArray rows = call.Indices(indices_);
    TableInput variable;
    PartialShape row;
    int64_t cols;
    SEGOPS_TRY(variable.OpenForUpdate(call, variable_, 1, updates.dtype(), updates.dtype()));
    SEGOPS_TRY(RowShape("the variable", variable.Dims(), &row));
    SEGOPS_TRY(CountElements("the row shape", row.dims, &cols));

    const T step_size = node().def.op() == "ResourceScatterSub" ? 1 : -1;
    UpdateRule sgd;
    SEGOPS_TRY(UpdateRules::Find(Sgd::kName, &sgd));
    RowUpdate update{{sgd, &step_size, {}, variable.Writable(0, cols), {}},
                     rows,
                     MatrixOf(updates, rows.size, cols)};
    Buffer<T> filled;
    Buffer<int64_t> zeros;
    if (updates.dims() > 0) {
      PartialShape expected = call.Dims(indices_).Then(row);
      SEGOPS_TRY(MergeShape("a row for each index", &expected, "updates", DimsOf(updates)));
    } else {  // Every index reads one row of that scalar.
      SEGOPS_TRY(filled.Allocate(*call.cpu(), cols));
      SEGOPS_TRY(zeros.Allocate(*call.cpu(), rows.size));
      std::fill_n(filled.data(), cols, *static_cast<const T*>(updates.data()));
      std::fill_n(zeros.data(), rows.size, 0);
      update.grads = {update.grads.dtype, reinterpret_cast<const char*>(filled.data()), 1, cols};
      update.segment_ids = IndexArray::Of(zeros);
    }
    return call.engine().UpdateRows(update);
  }

  const Argument variable_ = Find("variable");
  const Argument indices_ = Find("indices");
  const Argument updates_ = Find("updates");
};

}  // namespace

std::unique_ptr<Kernel> MakeUniqueKernel(const Node& node) {
  return MakeKernel<UniqueKernel>(node);
}
std::unique_ptr<Kernel> MakeGatherKernel(const Node& node) {
  return MakeKernel<GatherKernel>(node);
}
std::unique_ptr<Kernel> MakeScatterKernel(const Node& node) {
  return MakeKernel<ScatterKernel>(node);
}

}  // namespace segops
