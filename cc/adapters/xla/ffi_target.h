#pragma once

namespace segops {

// The one custom call behind every op. ffi_call.h describes it.
constexpr char kFfiTarget[] = "segops_kernel";

// Followed by an input's number, it names the attribute that holds its value.
constexpr char kConstantPrefix[] = "_constant_";

}  // namespace segops
