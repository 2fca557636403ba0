#include "cc/adapters/stock/lookup_kernels.h"

#include "cc/core/checks.h"
#include "cc/cpu/grouping/unique.h"
#include "cc/cpu/jobs/gather_nd.h"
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

}  // namespace

std::unique_ptr<Kernel> MakeUniqueKernel(const Node& node) {
  return MakeKernel<UniqueKernel>(node);
}
std::unique_ptr<Kernel> MakeGatherKernel(const Node& node) {
  return MakeKernel<GatherKernel>(node);
}

}  // namespace segops
