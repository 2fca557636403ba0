#include "cc/adapters/stock/scatter_kernels.h"

#include <numeric>

#include "cc/core/checks.h"
#include "cc/cpu/grouping/grouping.h"
#include "cc/cpu/reduce/reduce.h"
#include "cc/cpu/runtime/ranges.h"
#include "cc/ops/catalog.h"
#include "cc/ops/table_input.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace segops {
namespace {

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

class ScatterNdKernel : public Kernel {
 public:
  using Kernel::Kernel;

 private:
  Status Run(Call& call) const override {
    PartialShape shape, picked;
    if (tensor_.count > 0) {
      shape = call.Dims(tensor_);
    } else {
      SEGOPS_TRY(RequireRank("shape", call.Dims(shape_), 1));
      const IndexArray sizes = call.Indices(shape_);
      for (int64_t axis = 0; axis < sizes.size; ++axis) shape.dims.push_back(sizes[axis]);
      SEGOPS_TRY(RequireNotNegative("shape", shape.dims));
    }
    int64_t elements, rows, cols;
    SEGOPS_TRY(CountElements("shape", shape.dims, &elements));
    SEGOPS_TRY(GatherNdShape(shape, call.Dims(indices_), 0, &picked));
    SEGOPS_TRY(MergeShape("a slice for each index", &picked, "updates", call.Dims(updates_)));
    const GatherSpec spec{shape.dims, call.Indices(indices_), 0, ignores_};
    SEGOPS_TRY(CountElements("shape", shape.First(spec.indices.shape.back()).dims, &rows));
    SEGOPS_TRY(CountElements("shape", shape.From(spec.indices.shape.back()).dims, &cols));
    GatherCounts counts;
    Buffer<int64_t> slices;
    SEGOPS_TRY(CountGather(spec, &counts));
    SEGOPS_TRY(slices.Allocate(*call.cpu(), counts.tuples));
    SEGOPS_TRY(call.engine().SliceNumbers(spec, slices.data()));
    const Table updates{MatrixOf(call.Input(updates_), counts.tuples, cols)};

    tf::Tensor* out;
    if (tensor_.count == 0) {
      SEGOPS_TRY(call.AllocateOutput(0, shape, &out));
      return call.engine().SegmentReduce({IndexArray::Of(slices)}, {}, updates,
                                         MatrixOf(out, rows, cols));
    }
    const tf::Tensor& tensor = call.Input(tensor_);
    if (!call.context()->forward_input_to_output_with_shape(0, 0, tensor.shape(), &out)) {
      SEGOPS_TRY(call.AllocateOutput(0, shape, &out));
      SEGOPS_TRY(call.engine().Copy(tensor.data(), tensor.TotalBytes(), out->data()));
    }
    if (updates.empty()) return {};
    return Combine(*call.cpu(), IndexArray::Of(slices), updates, MatrixOf(out, rows, cols));
  }

  // Takes time for the rows that are updated alone.
  Status Combine(CpuContext& context, const IndexArray& slices, const Table& updates,
                 Matrix out) const {
    OwnedPlan plan;
    Buffer<int64_t> distinct;
    Buffer<char> room;
    SEGOPS_TRY(
        GroupDistinct(context, ArrayKeys(context.isa(), slices, out.rows), &plan, &distinct));
    SEGOPS_TRY(room.Allocate(context, distinct.size(), out.row_bytes()));
    const Matrix merged{out.dtype, room.data(), distinct.size(), out.cols};
    if (merged.empty()) return {};
    SEGOPS_TRY(ReduceSegments(context, plan, {combiner_}, updates, merged));
    const auto combine = [&](auto zero, auto fold) {
      using T = decltype(zero);
      const T sign = node().def.op() == "TensorScatterSub" ? -1 : 1;
      return ForEachRange(
          context, merged.rows, 3 * out.row_bytes(), [&](int64_t begin, int64_t end) {
            for (int64_t i = begin; i < end; ++i) {
              T* row = out.row_as<T>(distinct[i]);
              std::transform(row, row + out.cols, merged.row_as<T>(i), row,
                             [sign](T old, T update) {
                               return Apply<decltype(fold)::value>(old, sign * update);
                             });
            }
            return Status();
          });
    };
    return VisitFold(FoldOf(combiner_), [&](auto fold) {
      return out.dtype == DType::kFloat64 ? combine(0.0, fold) : combine(0.0f, fold);
    });
  }

  const Combiner combiner_ = CombinerAttr();
  const bool ignores_ = IgnoresBadIndices();
  const Argument tensor_ = Find("tensor"), shape_ = Find("shape");
  const Argument indices_ = Find("indices"), updates_ = Find("updates");
};

// sum += grad * grad; value -= rate * grad / (sqrt(sum) + epsilon). Unlike our own Adagrad, stock's
// has epsilon outside the root, and applies each repeat of a row in turn.
class SparseAdagradKernel : public Kernel {
 public:
  using Kernel::Kernel;

 private:
  Status Run(Call& call) const override {
    return input_type(grad_.first) == tf::DT_DOUBLE ? Update<double>(call) : Update<float>(call);
  }

  template <class T>
  Status Update(Call& call) const {
    const tf::Tensor& grad = call.Input(grad_);
    TableInput variables;
    PartialShape row;
    int64_t cols;
    SEGOPS_TRY(variables.OpenForUpdate(call, {"variables", 0, 2}, 2, grad.dtype(), grad.dtype()));
    PartialShape shape = variables.Dims()[0];
    SEGOPS_TRY(MergeShape("var", &shape, "accum", variables.Dims()[1]));
    SEGOPS_TRY(RowShape("var", {shape}, &row));
    SEGOPS_TRY(CountElements("the row shape", row.dims, &cols));
    SEGOPS_TRY(RequireRank("indices", call.Dims(indices_), 1));
    PartialShape expected = call.Dims(indices_).Then(row);
    SEGOPS_TRY(MergeShape("a row for each index", &expected, "grad", DimsOf(grad)));
    T numbers[2] = {};
    for (int i = 0; i < 1 + epsilon_.count; ++i) {
      SEGOPS_TRY(RequireRank(i == 0 ? "lr" : "epsilon", call.Dims(i == 0 ? rate_ : epsilon_), 0));
      numbers[i] = *static_cast<const T*>(call.Input(i == 0 ? rate_ : epsilon_).data());
    }

    CpuContext& context = *call.cpu();
    const Matrix values = variables.Writable(0, cols), sums = variables.Writable(1, cols);
    const IndexArray rows = call.Indices(indices_);
    OwnedPlan plan;
    Buffer<int64_t> distinct;
    const auto check = [&] { return CheckInRange(rows, values.rows); };
    SEGOPS_TRY(Explain(
        GroupDistinct(context, ArrayKeys(context.isa(), rows, values.rows), &plan, &distinct),
        check));
    if (plan.num_entries() < rows.size) return check();
    const ConstMatrix grads = MatrixOf(grad, rows.size, cols);
    using Row = Eigen::Map<Eigen::Array<T, Eigen::Dynamic, 1>>;
    return ForEachSegmentRange(
        context, plan.offsets, 8 * values.row_bytes(), [&](int64_t first, int64_t last) {
          constexpr int64_t kAhead = 4;
          for (int64_t s = first; s < last; ++s) {
            for (int64_t byte = 0; s + kAhead < last && byte < values.row_bytes(); byte += 64) {
              __builtin_prefetch(values.row(distinct[s + kAhead]) + byte);
              __builtin_prefetch(sums.row(distinct[s + kAhead]) + byte);
              __builtin_prefetch(grads.row(plan.row(plan.offsets[s + kAhead])) + byte);
            }
            Row value(values.row_as<T>(distinct[s]), cols), sum(sums.row_as<T>(distinct[s]), cols);
            for (int64_t i = plan.offsets[s]; i < plan.offsets[s + 1]; ++i) {
              const Row own(const_cast<T*>(grads.row_as<T>(plan.row(i))), cols);
              if (updates_slots_) sum += own.square();
              value -= numbers[0] * own / (sum.sqrt() + numbers[1]);
            }
          }
          return Status();
        });
  }

  const bool updates_slots_ = Attr<bool>("update_slots");
  const Argument rate_ = Find("lr"), epsilon_ = Find("epsilon");
  const Argument grad_ = Find("grad"), indices_ = Find("indices");
};

}  // namespace

std::unique_ptr<Kernel> MakeScatterKernel(const Node& node) {
  return MakeKernel<ScatterKernel>(node);
}
std::unique_ptr<Kernel> MakeScatterNdKernel(const Node& node) {
  return MakeKernel<ScatterNdKernel>(node);
}
std::unique_ptr<Kernel> MakeSparseAdagradKernel(const Node& node) {
  return MakeKernel<SparseAdagradKernel>(node);
}

}  // namespace segops
