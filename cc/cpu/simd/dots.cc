#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/cpu/simd/dots.cc"
#include "hwy/foreach_target.h"

#include "cc/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace segops::HWY_NAMESPACE {

template <class T>
void Dots(const char* const* left, const char* const* right, int64_t count, int64_t cols,
          void* dots) {
  constexpr int64_t kLanes = kFullLanes<T>;
  const hn::ScalableTag<ComputeT<T>> d;
  const hn::Rebind<T, decltype(d)> stored;
  const int64_t row_bytes = cols * sizeof(T);
  const int64_t distance = PrefetchDistance(row_bytes);
  if (cols <= kLanes) {
    const auto load = [&](const char* row) HWY_ATTR {
      return Promote(d, hn::LoadN(stored, reinterpret_cast<const T*>(row), cols));
    };
    for (int64_t i = 0; i < count; ++i) {
      __builtin_prefetch(left[i + distance]);
      __builtin_prefetch(right[i + distance]);
      static_cast<ComputeT<T>*>(dots)[i] = hn::ReduceSum(d, hn::Mul(load(left[i]), load(right[i])));
    }
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    PrefetchRow(left[i + distance], row_bytes);
    if (right[i + distance] != right[i + distance - 1]) PrefetchRow(right[i + distance], row_bytes);
    const T* a = reinterpret_cast<const T*>(left[i]);
    const T* b = reinterpret_cast<const T*>(right[i]);
    auto even = hn::Zero(d), odd = hn::Zero(d);
    int64_t col = 0;
    for (; col + 2 * kLanes <= cols; col += 2 * kLanes) {
      even = hn::MulAdd(LoadAs(d, a + col), LoadAs(d, b + col), even);
      odd = hn::MulAdd(LoadAs(d, a + col + kLanes), LoadAs(d, b + col + kLanes), odd);
    }
    for (; col < cols; col += kLanes) {
      even = hn::MulAdd(Promote(d, hn::LoadN(stored, a + col, cols - col)),
                        Promote(d, hn::LoadN(stored, b + col, cols - col)), even);
    }
    static_cast<ComputeT<T>*>(dots)[i] = hn::ReduceSum(d, hn::Add(even, odd));
  }
}

DotKernel ChooseDots(DType dtype) {
  return VisitFloat(dtype, [](auto type) { return &Dots<typename decltype(type)::Type>; });
}

}  // namespace segops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace segops {

DotKernel FloatDotKernel(Isa isa, DType dtype) { return SEGOPS_FOR_ISA(isa, ChooseDots)(dtype); }

}  // namespace segops
#endif
