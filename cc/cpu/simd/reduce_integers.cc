#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/cpu/simd/reduce_integers.cc"
#include "hwy/foreach_target.h"

#include "cc/cpu/simd/reduce-inl.h"

HWY_BEFORE_NAMESPACE();
namespace segops::HWY_NAMESPACE {

ReduceKernel ChooseIntegerKernel(const RowFormat& format) {
  return VisitInteger(format.dtype, [&](auto type) {
    using T = typename decltype(type)::Type;
    return VisitFold(format.fold, [&](auto fold) {
      // Sums and products wrap, so their bits do not depend on the sign.
      constexpr bool kOrdered = fold == Fold::kMax || fold == Fold::kMin;
      using Lane = std::conditional_t<kOrdered, T, std::make_unsigned_t<T>>;
      return KernelChoice<PlainLoader<Lane>, fold, false>::For(format);
    });
  });
}

}  // namespace segops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace segops {

ReduceKernel IntegerReduceKernel(Isa isa, const RowFormat& format) {
  return SEGOPS_FOR_ISA(isa, ChooseIntegerKernel)(format);
}

}  // namespace segops
#endif
