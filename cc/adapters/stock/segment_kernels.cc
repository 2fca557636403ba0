#include "cc/adapters/stock/segment_kernels.h"

#include <numeric>

#include "cc/core/checks.h"
#include "cc/cpu/runtime/buffer.h"
#include "cc/cpu/runtime/ranges.h"
#include "cc/ops/catalog.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace segops {
namespace {

class SegmentGradKernel : public Kernel {
 public:
  using Kernel::Kernel;

 private:
  Status Run(Call& call) const override {
    PartialShape row;
    int64_t num_rows, cols;
    SEGOPS_TRY(SegmentRowShape(
        {{call.Dims(grad_)}, call.Dims(segment_ids_), call.Dims(indices_), {}, true, "grad"},
        &row));
    SEGOPS_TRY(CountElements("the row shape", row.dims, &cols));
    SEGOPS_TRY(call.Size(num_rows_, &num_rows));
    ConstMatrix grad = MatrixOf(call.Input(grad_), call.Input(grad_).dim_size(0), cols);
    const SegmentEntries entries{call.Indices(segment_ids_), call.Indices(indices_)};

    // The engine would drop a negative id, which stock refuses.
    const auto has_negative = [size = entries.segment_ids.size](auto* ids) {
      return std::accumulate(ids, ids + size, int64_t{0}, std::bit_or()) < 0;
    };
    if (entries.segment_ids.Visit(has_negative))
      return CheckInRange(entries.segment_ids, grad.rows);
    Buffer<char> scaled;
    if (Divides(combiner_)) {
      SEGOPS_TRY(scaled.Allocate(*call.cpu(), grad.rows, grad.row_bytes()));
      SEGOPS_TRY(call.engine().DivideByCounts(entries.segment_ids, combiner_, grad,
                                              {grad.dtype, scaled.data(), grad.rows, cols}));
      grad.data = scaled.data();
    }

    if (node().output_types.size() == 1) {
      Matrix out;
      SEGOPS_TRY(call.AllocateRows(0, {{num_rows}}, row, &out));
      return call.engine().TransposedSum(entries, grad, out);
    }
    const auto allocate = [&](int64_t count, void** rows, Matrix* values) {
      SEGOPS_TRY(call.AllocateRows(0, {{count}}, row, values));
      return call.AllocateVector(1, count, rows);
    };
    return call.engine().SparseTransposedSum(entries, grad, num_rows, allocate);
  }

  const Combiner combiner_ = CombinerAttr();
  const Argument grad_ = Find("grad");
  const Argument segment_ids_ = Find("segment_ids");
  const Argument indices_ = Find("indices");
  const Argument num_rows_ = Find("num_rows");
};

template <class T>
Status Clamp(CpuContext& context, T sign, tf::Tensor& output) {
  T* values = static_cast<T*>(output.data());
  return ForEachRange(context, output.NumElements(), sizeof(T), [=](int64_t begin, int64_t end) {
    std::replace(values + begin, values + end, sign * std::numeric_limits<T>::infinity(),
                 sign * std::numeric_limits<T>::max());
    return Status();
  });
}

class FiniteExtremumKernel : public Kernel {
 public:
  explicit FiniteExtremumKernel(const Node& node)
      : Kernel(node), reduce_(FindInCatalog("Segops>UnsortedSegmentReduce")->make(node)) {}

 private:
  Status Run(Call& call) const override {
    SEGOPS_TRY(reduce_->Run(call));
    return ClampToFinite(*call.cpu(), combiner_, *call.context()->mutable_output(0));
  }

  const Combiner combiner_ = CombinerAttr();
  const std::unique_ptr<Kernel> reduce_;
};

}  // namespace

Status ClampToFinite(CpuContext& context, Combiner combiner, tf::Tensor& extrema) {
  const int sign = combiner == Combiner::kMax ? -1 : 1;
  if (extrema.dtype() == tf::DT_FLOAT) return Clamp<float>(context, sign, extrema);
  if (extrema.dtype() == tf::DT_DOUBLE) return Clamp<double>(context, sign, extrema);
  return {};
}

std::unique_ptr<Kernel> MakeSegmentGradKernel(const Node& node) {
  return MakeKernel<SegmentGradKernel>(node);
}

std::unique_ptr<Kernel> MakeFiniteExtremumKernel(const Node& node) {
  return MakeKernel<FiniteExtremumKernel>(node);
}

}  // namespace segops
