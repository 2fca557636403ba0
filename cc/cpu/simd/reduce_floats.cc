#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/cpu/simd/reduce_floats.cc"
#include "hwy/foreach_target.h"

#include "cc/cpu/simd/reduce-inl.h"

HWY_BEFORE_NAMESPACE();
namespace segops::HWY_NAMESPACE {

ReduceKernel ChooseFloatKernel(const RowFormat& format) {
  return VisitFloatLoader(format.encoding, format.dtype, [&](auto type) {
    using Loader = typename decltype(type)::Type;
    return VisitFold(format.fold, [&](auto fold) {
      return format.weighted ? KernelChoice<Loader, fold, true>::For(format)
                             : KernelChoice<Loader, fold, false>::For(format);
    });
  });
}

}  // namespace segops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace segops {

ReduceKernel FloatReduceKernel(Isa isa, const RowFormat& format) {
  return SEGOPS_FOR_ISA(isa, ChooseFloatKernel)(format);
}

}  // namespace segops
#endif
