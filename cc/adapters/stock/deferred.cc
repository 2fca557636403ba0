#include "cc/adapters/stock/deferred.h"

#include <cstring>

#include "cc/cpu/jobs/gather_nd.h"
#include "cc/cpu/runtime/huge_pages.h"
#include "cc/cpu/runtime/ranges.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace segops {
namespace {

template <class T>
Status FillRepeated(CpuContext& context, const tf::Tensor& values, tf::Tensor& out) {
  const int64_t count = values.NumElements(), each = out.NumElements() / count;
  return ForEachRange(context, count, each * sizeof(T), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      std::fill_n(static_cast<T*>(out.data()) + i * each, each, static_cast<T*>(values.data())[i]);
    }
    return Status();
  });
}

template <class T>
Status FillTerms(CpuContext& context, const Deferred::Terms& terms, tf::Tensor& out) {
  const ConstMatrix first = terms.first.matrix();
  const IndexArray rows = FlatIndices(terms.first.rows);
  SEGOPS_TRY(GatherAlongAxis(context, {rows, 1, 1, first.rows, first.row_bytes()}, first.data,
                             static_cast<char*>(out.data())));
  if (!terms.second && !terms.weights && !terms.mask) return {};
  const int64_t cols = first.cols,
                heads = terms.weights ? terms.weights->NumElements() / rows.size : 0;
  const ConstMatrix second = terms.second ? terms.second->matrix() : first;
  const IndexArray second_rows = terms.second ? FlatIndices(terms.second->rows) : rows;
  return ForEachRange(context, rows.size, 2 * first.row_bytes(), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      T* row = static_cast<T*>(out.data()) + i * cols;
      if (terms.second) {
        std::transform(row, row + cols, second.row_as<T>(second_rows[i]), row,
                       std::multiplies<T>());
      }
      for (int64_t head = 0, each = cols / std::max<int64_t>(heads, 1); head < heads; ++head) {
        const T weight = static_cast<const T*>(terms.weights->data())[i * heads + head];
        for (int64_t col = head * each; col < (head + 1) * each; ++col) row[col] *= weight;
      }
      if (terms.mask && !static_cast<const bool*>(terms.mask->data())[i]) std::fill_n(row, cols, 0);
    }
    return Status();
  });
}

}  // namespace

ConstMatrix Deferred::Gathered::matrix() const {
  return MatrixOf(table, table.dim_size(0), table.NumElements() / table.dim_size(0));
}

Deferred::Deferred(const tf::Tensor& built) : shape_(built.shape()), dtype_(built.dtype()) {
  built_->tensor = built;
}

Deferred::Deferred(Terms terms, tf::TensorShape shape)
    : shape_(std::move(shape)), dtype_(terms.first.table.dtype()), terms_(std::move(terms)) {}

Deferred Deferred::Repeating(const tf::Tensor& values, tf::TensorShape shape) {
  Deferred result;
  result.shape_ = std::move(shape);
  result.dtype_ = values.dtype();
  result.repeated_ = values;
  return result;
}

Status Deferred::Build(Call& call, tf::Tensor* tensor) const {
  const std::lock_guard lock(built_->mutex);
  if (!built_->tensor) {
    CpuContext& context = *call.cpu();
    SEGOPS_TRY(NewTensor(call, dtype_, shape_, tensor));
    const bool is_double = dtype_ == tf::DT_DOUBLE;
    if (terms_) {
      SEGOPS_TRY((is_double ? FillTerms<double> : FillTerms<float>)(context, *terms_, *tensor));
    } else {
      const auto fill = dtype_ == tf::DT_BOOL ? FillRepeated<bool>
                        : is_double           ? FillRepeated<double>
                                              : FillRepeated<float>;
      SEGOPS_TRY(fill(context, *repeated_, *tensor));
    }
    built_->tensor = *tensor;
  }
  *tensor = *built_->tensor;
  return {};
}

Status NewTensor(Call& call, tf::DataType dtype, const tf::TensorShape& shape, tf::Tensor* tensor) {
  SEGOPS_TRY(FromTf(call.context()->allocate_temp(dtype, shape, tensor)));
  AdviseHugePages(tensor->data(), tensor->TotalBytes());
  return {};
}

}  // namespace segops
