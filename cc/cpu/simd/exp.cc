#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/cpu/simd/exp.cc"
#include "hwy/foreach_target.h"

#include "cc/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace segops::HWY_NAMESPACE {

// e^x = 2^n e^r with |r| <= ln(2) / 2, where a short Taylor series is exact to the last bit or so.
template <class D>
HWY_INLINE hn::Vec<D> ExpOfNonPositive(D d, hn::Vec<D> x) {
  using T = hn::TFromD<D>;
  constexpr bool kIsFloat = sizeof(T) == 4;
  const auto underflows = hn::Lt(x, hn::Set(d, kIsFloat ? -87 : -708));
  x = hn::IfThenZeroElse(underflows, x);
  // Adding this rounds to an integer, and leaves the biased exponent in the lowest bits.
  const auto rounder = hn::Set(d, 3 * hwy::MantissaEnd<T>() / 2 + (kIsFloat ? 127 : 1023));
  const auto rounded = hn::MulAdd(x, hn::Set(d, 1.4426950408889634), rounder);
  const auto n = hn::Sub(rounded, rounder);
  // ln(2) in two parts, the first short enough for its product to be exact.
  auto r = hn::NegMulAdd(n, hn::Set(d, 0.693145751953125), x);
  r = hn::NegMulAdd(n, hn::Set(d, 1.42860682030941723212e-6), r);
  constexpr int kTerms = kIsFloat ? 7 : 13;
  double factorial = 1;
  HWY_UNROLL(16)
  for (int term = 2; term <= kTerms; ++term) factorial *= term;
  auto series = hn::Set(d, 1 / factorial);
  HWY_UNROLL(16)
  for (int term = kTerms; term > 0; --term) {
    factorial /= term;
    series = hn::MulAdd(series, r, hn::Set(d, 1 / factorial));
  }
  const auto bits = hn::BitCast(hn::RebindToUnsigned<D>(), rounded);
  const auto power = hn::BitCast(d, hn::ShiftLeft<hwy::MantissaBits<T>()>(bits));
  return hn::IfThenZeroElse(underflows, hn::Mul(series, power));
}

template <class T>
void ExpInPlace(void* memory, int64_t count) {
  const hn::ScalableTag<T> d;
  T* values = static_cast<T*>(memory);
  for (; count >= kFullLanes<T>; values += kFullLanes<T>, count -= kFullLanes<T>) {
    hn::StoreU(ExpOfNonPositive(d, hn::LoadU(d, values)), d, values);
  }
  hn::StoreN(ExpOfNonPositive(d, hn::LoadN(d, values, count)), d, values, count);
}

ExpKernel ChooseExp(DType dtype) {
  return dtype == DType::kFloat64 ? &ExpInPlace<double> : &ExpInPlace<float>;
}

}  // namespace segops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace segops {

ExpKernel ExpKernelFor(Isa isa, DType dtype) { return SEGOPS_FOR_ISA(isa, ChooseExp)(dtype); }

}  // namespace segops
#endif
