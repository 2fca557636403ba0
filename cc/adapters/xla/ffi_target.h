#pragma once

namespace segops {

// The one custom call behind every op. ffi_call.h describes it.
constexpr char kFfiTarget[] = "segops_kernel";

}  // namespace segops
