#include "cc/stock/segment_kernels.h"

#include "cc/core/checks.h"
#include "cc/cpu/buffer.h"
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

    Buffer<int64_t> counts;
    Buffer<char> scaled;
    SEGOPS_TRY(Count(*call.cpu(), entries.segment_ids, grad.rows, &counts));
    if (Divides(combiner_)) {
      SEGOPS_TRY(scaled.Allocate(*call.cpu(), grad.rows, grad.row_bytes()));
      grad.dtype == DType::kFloat64 ? Divide<double>(grad, counts, scaled.data())
                                    : Divide<float>(grad, counts, scaled.data());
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

  // Also refuses the negative ids that the engine would drop.
  static Status Count(CpuContext& context, const IndexArray& ids, int64_t num_segments,
                      Buffer<int64_t>* counts) {
    SEGOPS_TRY(counts->Allocate(context, num_segments));
    std::fill_n(counts->data(), num_segments, 0);
    return ids.Visit([&](auto* values) {
      for (int64_t begin = 0, end = 0; begin < ids.size; begin = end) {
        const int64_t id = values[begin];
        if (id < 0 || id >= num_segments) return OutOfRange(ids, begin, num_segments);
        while (end < ids.size && values[end] == id) ++end;
        (*counts)[id] += end - begin;
      }
      return Status();
    });
  }

  template <class T>
  void Divide(const ConstMatrix& grad, Span<const int64_t> counts, char* out) const {
    for (int64_t s = 0; s < grad.rows; ++s) {
      const T scale = 1 / Divisor(combiner_, std::max<int64_t>(counts[s], 1));
      std::transform(grad.row_as<T>(s), grad.row_as<T>(s + 1),
                     reinterpret_cast<T*>(out) + s * grad.cols, [=](T x) { return x * scale; });
    }
  }

  const Combiner combiner_ = CombinerAttr();
  const Argument grad_ = Find("grad");
  const Argument segment_ids_ = Find("segment_ids");
  const Argument indices_ = Find("indices");
  const Argument num_rows_ = Find("num_rows");
};

class FiniteExtremumKernel : public Kernel {
 public:
  explicit FiniteExtremumKernel(const Node& node)
      : Kernel(node), reduce_(FindInCatalog("Segops>UnsortedSegmentReduce")->make(node)) {}

 private:
  Status Run(Call& call) const override {
    SEGOPS_TRY(reduce_->Run(call));
    tf::Tensor& output = *call.context()->mutable_output(0);
    if (output.dtype() == tf::DT_FLOAT) return Clamp<float>(*call.cpu(), output);
    if (output.dtype() == tf::DT_DOUBLE) return Clamp<double>(*call.cpu(), output);
    return {};
  }

  template <class T>
  Status Clamp(CpuContext& context, tf::Tensor& output) const {
    const T sign = combiner_ == Combiner::kMax ? -1 : 1;
    T* values = static_cast<T*>(output.data());
    return ForEachRange(context, output.NumElements(), sizeof(T), [=](int64_t begin, int64_t end) {
      std::replace(values + begin, values + end, sign * std::numeric_limits<T>::infinity(),
                   sign * std::numeric_limits<T>::max());
      return Status();
    });
  }

  const Combiner combiner_ = CombinerAttr();
  const std::unique_ptr<Kernel> reduce_;
};

}  // namespace

std::unique_ptr<Kernel> MakeSegmentGradKernel(const Node& node) {
  return MakeKernel<SegmentGradKernel>(node);
}

std::unique_ptr<Kernel> MakeFiniteExtremumKernel(const Node& node) {
  return MakeKernel<FiniteExtremumKernel>(node);
}

}  // namespace segops
