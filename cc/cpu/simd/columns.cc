#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/cpu/simd/columns.cc"
#include "hwy/foreach_target.h"

#include "cc/cpu/simd/columns.h"
#include "cc/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace segops::HWY_NAMESPACE {

// Calls visit(load, store) for each vector of a row. Both take a row; lanes past its end load 0.
template <class T, class Visitor>
HWY_INLINE void ForEachVectorOf(int64_t cols, const Visitor& visit) {
  const hn::ScalableTag<T> d;
  int64_t col = 0;
  for (; col + kFullLanes<T> <= cols; col += kFullLanes<T>) {
    visit([&](const T* row) HWY_ATTR { return hn::LoadU(d, row + col); },
          [&](auto v, T* row) HWY_ATTR { hn::StoreU(v, d, row + col); });
  }
  if (col == cols) return;
  visit([&](const T* row) HWY_ATTR { return hn::LoadN(d, row + col, cols - col); },
        [&](auto v, T* row) HWY_ATTR { hn::StoreN(v, d, row + col, cols - col); });
}

template <class V>
HWY_INLINE auto TiesWith(V value, V extremum) {
  return hn::Or(hn::Eq(value, extremum), hn::And(hn::IsNaN(value), hn::IsNaN(extremum)));
}

template <class T, ColumnTerm kTerm>
void SumColumns(const ColumnBatch& shared_batch) {
  const hn::ScalableTag<T> d;
  const ColumnBatch batch = shared_batch;  // A copy that stores cannot alias.
  const int64_t row_bytes = batch.cols * sizeof(T), distance = PrefetchDistance(2 * row_bytes);
  for (int64_t segment = 0, i = 0; segment < batch.num_segments; ++segment) {
    T* sums = reinterpret_cast<T*>(batch.out + segment * row_bytes);
    const T* own = reinterpret_cast<const T*>(batch.own + segment * row_bytes);
    // The next rows that are read and written once. A prefetch past the end does no harm.
    PrefetchRow(batch.out + (segment + 4) * row_bytes, row_bytes);
    if (kTerm != ColumnTerm::kProduct)
      PrefetchRow(batch.own + (segment + 4) * row_bytes, row_bytes);
    ForEachVectorOf<T>(batch.cols, [&](auto, auto store) HWY_ATTR { store(hn::Zero(d), sums); });
    for (; i < batch.offsets[segment + 1] - batch.offsets[0]; ++i) {
      PrefetchRow(batch.left[i + distance], row_bytes);
      if (kTerm != ColumnTerm::kTie) PrefetchRow(batch.right[i + distance], row_bytes);
      const T* left = reinterpret_cast<const T*>(batch.left[i]);
      const T* right = reinterpret_cast<const T*>(batch.right[i]);
      const auto weight = hn::Set(d, batch.weights ? static_cast<const T*>(batch.weights)[i] : 1);
      auto dot = hn::Zero(d);
      ForEachVectorOf<T>(batch.cols, [&](auto load, auto store) HWY_ATTR {
        auto sum = load(sums);
        if constexpr (kTerm == ColumnTerm::kProduct) {
          sum = hn::MulAdd(load(left), load(right), sum);
        } else if constexpr (kTerm == ColumnTerm::kTie) {
          const auto ties = TiesWith(hn::Mul(weight, load(left)), load(own));
          sum = hn::Add(sum, hn::IfThenElseZero(ties, hn::Set(d, 1)));
        } else {
          const auto ties = TiesWith(hn::Mul(weight, load(own)), load(left));
          sum = hn::Add(sum, hn::IfThenElseZero(ties, hn::Mul(weight, load(right))));
          dot = hn::Add(dot, hn::IfThenElseZero(ties, hn::Mul(load(own), load(right))));
        }
        store(sum, sums);
      });
      if (kTerm == ColumnTerm::kShare && batch.dots != nullptr) {
        static_cast<T*>(batch.dots)[i] = hn::ReduceSum(d, dot);
      }
    }
  }
}

template <class T>
void MultiplyRows(const char* const* left, const char* const* right, int64_t count, int64_t cols,
                  void* products) {
  const int64_t row_bytes = cols * sizeof(T), distance = PrefetchDistance(2 * row_bytes);
  for (int64_t i = 0; i < count; ++i) {
    PrefetchRow(left[i + distance], row_bytes);
    PrefetchRow(right[i + distance], row_bytes);
    const T *a = reinterpret_cast<const T*>(left[i]), *b = reinterpret_cast<const T*>(right[i]);
    ForEachVectorOf<T>(cols, [&](auto load, auto store) HWY_ATTR {
      store(hn::Mul(load(a), load(b)), static_cast<T*>(products) + i * cols);
    });
  }
}

template <class T>
constexpr ColumnKernels kColumnKernels = {
    {&SumColumns<T, ColumnTerm::kProduct>, &SumColumns<T, ColumnTerm::kTie>,
     &SumColumns<T, ColumnTerm::kShare>},
    &MultiplyRows<T>};

ColumnKernels ChooseColumnKernels(DType dtype) {
  return dtype == DType::kFloat64 ? kColumnKernels<double> : kColumnKernels<float>;
}

}  // namespace segops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace segops {

ColumnKernels ColumnKernelsFor(Isa isa, DType dtype) {
  return SEGOPS_FOR_ISA(isa, ChooseColumnKernels)(dtype);
}

}  // namespace segops
#endif
