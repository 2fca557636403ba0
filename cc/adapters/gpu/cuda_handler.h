// The FFI handler for CUDA.
#pragma once

#include "cc/adapters/xla/ffi_call.h"
#include "cuda/backend.h"

namespace segops {

// `allocate` gives device memory that lasts as long as the call, or null.
ffi::Error RunOnStream(gpu::Stream stream, FunctionRef<void*(int64_t bytes)> allocate,
                       std::string_view node, bool dynamic, ffi::RemainingArgs operands,
                       ffi::RemainingRets results);

}  // namespace segops
