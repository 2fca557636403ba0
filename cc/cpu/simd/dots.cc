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
  const int64_t whole = cols == 0 ? 0 : (cols - 1) / kLanes * kLanes, rest = cols - whole;
  const auto dot = [&](int64_t i, int64_t whole) HWY_ATTR {
    const T *a = reinterpret_cast<const T*>(left[i]), *b = reinterpret_cast<const T*>(right[i]);
    auto even = hn::Mul(Promote(d, hn::LoadN(stored, a + whole, rest)),
                        Promote(d, hn::LoadN(stored, b + whole, rest)));
    auto odd = hn::Zero(d);
    int64_t col = 0;
    for (; col + kLanes < whole; col += 2 * kLanes) {
      odd = hn::MulAdd(LoadAs(d, a + col), LoadAs(d, b + col), odd);
      even = hn::MulAdd(LoadAs(d, a + col + kLanes), LoadAs(d, b + col + kLanes), even);
    }
    if (col < whole) odd = hn::MulAdd(LoadAs(d, a + col), LoadAs(d, b + col), odd);
    static_cast<ComputeT<T>*>(dots)[i] = hn::ReduceSum(d, whole == 0 ? even : hn::Add(even, odd));
  };
  // Rows of one or two vectors get loops without branches.
  const auto each_short = [&](auto whole) HWY_ATTR {
    for (int64_t i = 0; i < count; ++i) {
      for (const char* row : {left[i + distance], right[i + distance]}) {
        __builtin_prefetch(row);
        if (whole > 0) __builtin_prefetch(row + row_bytes - 1);
      }
      dot(i, whole);
    }
  };
  if (whole == 0) return each_short(std::integral_constant<int64_t, 0>());
  if (whole == kLanes) return each_short(std::integral_constant<int64_t, kLanes>());
  for (int64_t i = 0; i < count; ++i) {
    PrefetchRow(left[i + distance], row_bytes);
    if (right[i + distance] != right[i + distance - 1]) PrefetchRow(right[i + distance], row_bytes);
    dot(i, whole);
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
