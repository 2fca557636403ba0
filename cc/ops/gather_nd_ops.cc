// gather_nd, and the op from which its gradient learns the slices picked.
#include "cc/cpu/jobs/gather_nd.h"
#include "cc/ops/object_types.h"
#include "cc/ops/registration.h"
#include "cc/ops/table_input.h"

namespace segops {
namespace {

Status InferGatherNd(const Inference& op) {
  PartialShape output;
  SEGOPS_TRY(GatherNdShape(op.TableDims("params")[0], op.Dims("indices"),
                           op.Attr<int64_t>("batch_dims"), &output));
  return op.SetOutput(0, output);
}

Status InferSliceNumbers(const Inference& op) {
  const PartialShape indices = op.Dims("indices");
  SEGOPS_TRY(RequireRankAtLeast("indices", indices, 1));
  return op.SetOutput(0, indices.ranked ? indices.First(indices.rank() - 1) : indices);
}

class IndexingKernel : public Kernel {
 public:
  explicit IndexingKernel(const Node& node)
      : Kernel(node),
        batch_dims_(Attr<int64_t>("batch_dims")),
        ignore_bad_indices_(IgnoresBadIndices()) {}

 protected:
  Status ReadSpec(Call& call, const PartialShape& params, GatherSpec* spec,
                  PartialShape* output) const {
    *spec = {params.dims, call.Indices(indices_), batch_dims_, ignore_bad_indices_};
    return GatherNdShape(params, call.Dims(indices_), batch_dims_, output);
  }

 private:
  const int64_t batch_dims_;
  const bool ignore_bad_indices_;
  const Argument indices_ = Find("indices");
};

// For elements that own memory. An ignored slice keeps its default-constructed elements.
template <class T>
Status GatherObjects(Call& call, const GatherSpec& spec, const void* params, int64_t slice_size,
                     void* out) {
  const auto copy = [&](int64_t first, const int64_t* slices, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      if (slices[i] < 0) continue;
      std::copy_n(static_cast<const T*>(params) + slices[i] * slice_size, slice_size,
                  static_cast<T*>(out) + (first + i) * slice_size);
    }
  };
  return ForEachSlice(*call.cpu(), spec, slice_size * 4 * sizeof(T), copy);
}

class GatherNdKernel : public IndexingKernel {
 public:
  using IndexingKernel::IndexingKernel;

 private:
  Status Run(Call& call) const override {
    const tf::DataType dtype = output_type(0);
    TableInput input;
    SEGOPS_TRY(input.Open(call, params_, dtype));
    const PartialShape params_shape = DimsOf(input.tensor());
    GatherSpec spec;
    PartialShape shape;
    tf::Tensor* output;
    SEGOPS_TRY(ReadSpec(call, params_shape, &spec, &shape));
    SEGOPS_TRY(call.AllocateOutput(0, shape, &output));
    if (output->NumElements() == 0) return call.engine().GatherSlices(spec, nullptr, 0, nullptr);

    int64_t slice_size;
    SEGOPS_TRY(CountElements("the slice shape",
                             spec.params_shape.from(spec.batch_dims + spec.indices.shape.back()),
                             &slice_size));
    const void* params = input.tensor().data();
    return VisitStorage(
        dtype,
        [&](auto* type) {
          return GatherObjects<std::decay_t<decltype(*type)>>(call, spec, params, slice_size,
                                                              output->data());
        },
        [&](int64_t size) {
          return call.engine().GatherSlices(spec, static_cast<const char*>(params),
                                            slice_size * size, static_cast<char*>(output->data()));
        });
  }

  const Argument params_ = Find("params");
};

class SliceNumbersKernel : public IndexingKernel {
 public:
  using IndexingKernel::IndexingKernel;

 private:
  Status Run(Call& call) const override {
    PartialShape params_shape, shape;
    GatherSpec spec;
    tf::Tensor* output;
    int64_t params_size;  // Checked so that no slice number overflows.
    SEGOPS_TRY(call.Sizes(params_shape_, &params_shape));
    SEGOPS_TRY(CountElements("params_shape", params_shape.dims, &params_size));
    SEGOPS_TRY(ReadSpec(call, params_shape, &spec, &shape));
    SEGOPS_TRY(call.AllocateOutput(0, shape.First(spec.indices.shape.size() - 1), &output));
    return call.engine().SliceNumbers(spec, static_cast<int64_t*>(output->data()));
  }

  const Argument params_shape_ = Find("params_shape");
};

#define INDEXING_SIGNATURE                   \
  Input("indices: Tindices")                 \
      .Attr("Tindices: " SEGOPS_INDEX_TYPES) \
      .Attr("batch_dims: int = 0")           \
      .Attr("bad_indices_policy: " SEGOPS_POLICIES)

#define GATHER_ND_SIGNATURE(type)             \
  Input("params: " type)                      \
      .INDEXING_SIGNATURE.Output("output: T") \
      .Attr("T: type")                        \
      .Attr("sparse_gradient: bool = true")
SEGOPS_REGISTER_WITH_RESOURCE_TWIN("GatherNd", GATHER_ND_SIGNATURE, InferGatherNd, GatherNdKernel,
                                   Traits().MovesBytes());

REGISTER_OP("Segops>SliceNumbers")
    .Input("params_shape: int64")
    .INDEXING_SIGNATURE.Output("slice_numbers: int64")
    .SEGOPS_CHECKED_ATTRIBUTE.SetShapeFn(ShapeFunction<InferSliceNumbers>);
SEGOPS_REGISTER_KERNEL("Segops>SliceNumbers", SliceNumbersKernel,
                       Traits().OnHost({"params_shape"}).WithoutData());

}  // namespace
}  // namespace segops
