// The choice of instruction set.
#pragma once

#include <string_view>
#include <vector>

#include "cc/core/status.h"

namespace segops {

// The baseline is SSE2 on x86 and Highway's static target elsewhere.
enum class Isa { kBaseline, kAvx2, kAvx512 };

std::string_view IsaName(Isa isa);

// Those this processor runs, the best last.
std::vector<Isa> SupportedIsas();

Status ParseIsa(std::string_view name, Isa* isa);

// The one that the environment variable TF_SEGOPS_ISA names, or else the best.
Status DefaultIsa(Isa* isa);

}  // namespace segops

// The version of a function that Highway's foreach_target.h compiled for `isa`.
#if defined(__x86_64__)
#define SEGOPS_FOR_ISA(isa, function)        \
  ((isa) == Isa::kAvx512 ? &N_AVX3::function \
   : (isa) == Isa::kAvx2 ? &N_AVX2::function \
                         : &N_SSE2::function)
#else
#define SEGOPS_FOR_ISA(isa, function) ((void)(isa), &HWY_STATIC_DISPATCH(function))
#endif
