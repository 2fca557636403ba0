// Loading, folding and storing vectors of any element type in its compute type.

// Highway's guard: the file is included once per instruction set.
#if defined(SEGOPS_SIMD_VECTORS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SEGOPS_SIMD_VECTORS_INL_H_
#undef SEGOPS_SIMD_VECTORS_INL_H_
#else
#define SEGOPS_SIMD_VECTORS_INL_H_
#endif

#include <algorithm>

#include "cc/cpu/runtime/element_types.h"
#include "cc/cpu/simd/float16-inl.h"
#include "cc/cpu/simd/kernels.h"
#include "hwy/cache_control.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace segops::HWY_NAMESPACE {

constexpr int64_t kCacheLine = 64;

template <class T>
constexpr int64_t kFullLanes = HWY_MAX_LANES_D(hn::ScalableTag<ComputeT<T>>);

template <class D, class V>
HWY_INLINE hn::Vec<D> Promote(D d, V narrow) {
  if constexpr (std::is_same_v<hn::TFromV<V>, hn::TFromD<D>>) {
    return narrow;
  } else if constexpr (kEmulated<hn::TFromV<V>>) {
    return PromoteFloat16(d, narrow);
  } else {
    return hn::PromoteTo(d, narrow);
  }
}

template <class D, class T>
HWY_INLINE hn::Vec<D> LoadAs(D d, const T* from) {
  return Promote(d, hn::LoadU(hn::Rebind<T, D>(), from));
}

template <class D, class T>
HWY_INLINE void StoreAs(hn::Vec<D> v, D d, T* to) {
  if constexpr (std::is_same_v<T, hn::TFromD<D>>) {
    hn::StoreU(v, d, to);
  } else if constexpr (kEmulated<T>) {
    hn::StoreU(DemoteToFloat16(d, v), hn::Rebind<T, D>(), to);
  } else {
    const hn::Rebind<T, D> narrow;
    hn::StoreU(hn::DemoteTo(narrow, v), narrow, to);
  }
}

// Between a float type and its compute type, or from float64 to any.
template <class From, class To>
HWY_INLINE void ConvertFloats(const From* from, int64_t count, To* to) {
  const auto convert = [&](auto d, int64_t i) HWY_ATTR {
    const hn::Rebind<ComputeT<To>, decltype(d)> compute;
    if constexpr (sizeof(From) > sizeof(ComputeT<To>)) {
      StoreAs(hn::DemoteTo(compute, hn::LoadU(d, from + i)), compute, to + i);
    } else {
      StoreAs(LoadAs(d, from + i), d, to + i);
    }
  };
  int64_t i = 0;
  for (; i + kFullLanes<From> <= count; i += kFullLanes<From>) {
    convert(hn::ScalableTag<ComputeT<From>>(), i);
  }
  for (; i < count; ++i) convert(hn::CappedTag<ComputeT<From>, 1>(), i);
}

// The vector form of Apply.
template <Fold kFold, class V>
HWY_INLINE V FoldIn(V so_far, V next) {
  if constexpr (kFold == Fold::kAdd) {
    return hn::Add(so_far, next);
  } else if constexpr (kFold == Fold::kMultiply) {
    return hn::Mul(so_far, next);
  } else if constexpr (hwy::IsFloat<hn::TFromV<V>>()) {
#if HWY_ARCH_X86
    // Here Max and Min give their second argument if either is NaN. A mask's ones are a NaN too.
    const V winner = kFold == Fold::kMax ? hn::Max(next, so_far) : hn::Min(next, so_far);
    return hn::Or(winner, hn::VecFromMask(hn::DFromV<V>(), hn::IsNaN(next)));
#else
    const auto wins = kFold == Fold::kMax ? hn::Gt(next, so_far) : hn::Lt(next, so_far);
    return hn::IfThenElse(hn::Or(wins, hn::IsNaN(next)), next, so_far);
#endif
  } else {
    return kFold == Fold::kMax ? hn::Max(so_far, next) : hn::Min(so_far, next);
  }
}

template <Fold kFold, bool kWeighted, class V>
HWY_INLINE V FoldWeighted(V so_far, V next, V weight) {
  if constexpr (!kWeighted) {
    return FoldIn<kFold>(so_far, next);
  } else if constexpr (kFold == Fold::kAdd) {
    return hn::MulAdd(next, weight, so_far);
  } else {
    return FoldIn<kFold>(so_far, hn::Mul(next, weight));
  }
}

// How many whole rows ahead to prefetch: enough to cover a miss, few enough to stay in the first
// cache.
HWY_INLINE int64_t PrefetchDistance(int64_t row_bytes) {
  return row_bytes <= 64 ? kLookahead : row_bytes <= 512 ? 16 : 8;
}

// Whether some rows of this size end in one more cache line than their size needs.
HWY_INLINE bool StraddlesLines(int64_t row_bytes) {
  return row_bytes % kCacheLine != 0 &&
         (row_bytes > kCacheLine || (row_bytes & (row_bytes - 1)) != 0);
}

// A row read once should not displace what is read again.
template <bool kReadOnce = false>
HWY_INLINE void PrefetchRow(const char* row, int64_t bytes) {
  constexpr int kLocality = kReadOnce ? 0 : 3;
  for (int64_t offset = 0; offset < bytes; offset += kCacheLine) {
    __builtin_prefetch(row + offset, 0, kLocality);
  }
  if (StraddlesLines(bytes)) __builtin_prefetch(row + bytes - 1, 0, kLocality);
}

}  // namespace segops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
