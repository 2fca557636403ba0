#include "cc/cpu/runtime/isa.h"

#include <cstdlib>

namespace segops {

std::string_view IsaName(Isa isa) {
#if defined(__x86_64__)
  constexpr std::string_view kNames[] = {"sse2", "avx2", "avx512"};
#else
  constexpr std::string_view kNames[] = {"static"};
#endif
  return kNames[static_cast<int>(isa)];
}

std::vector<Isa> SupportedIsas() {
  std::vector<Isa> isas = {Isa::kBaseline};
#if defined(__x86_64__)
  // Spelled out because the x86-64-v3 and v4 names need GCC 12.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi2")) {
    isas.push_back(Isa::kAvx2);
  }
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512cd")) {
    isas.push_back(Isa::kAvx512);
  }
#endif
  return isas;
}

Status ParseIsa(std::string_view name, Isa* isa) {
  std::string choices;
  for (Isa supported : SupportedIsas()) {
    if (IsaName(supported) == name) {
      *isa = supported;
      return {};
    }
    choices += Concat(choices.empty() ? "" : ", ", IsaName(supported));
  }
  return InvalidArgument("instruction set '", name, "' is not one this processor runs (", choices,
                         ")");
}

Status DefaultIsa(Isa* isa) {
  const char* name = std::getenv("TF_SEGOPS_ISA");
  *isa = SupportedIsas().back();
  if (name == nullptr || *name == '\0') return {};
  const Status status = ParseIsa(name, isa);
  return status.ok() ? Status() : InvalidArgument("TF_SEGOPS_ISA: ", status.message());
}

}  // namespace segops
