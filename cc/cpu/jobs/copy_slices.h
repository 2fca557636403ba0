#pragma once

#include <cstdint>

namespace segops {

// Copies slice slices[i] of `params` to slice i of `out`, or zeros where that number is negative.
using SliceCopier = void (*)(const char* params, const int64_t* slices, int64_t count,
                             int64_t slice_bytes, char* out, int64_t out_stride);

// `num_slices` are those picked from, whose size says whether to prefetch.
SliceCopier SliceCopierFor(int64_t slice_bytes, int64_t num_slices);

// The reverse, for slices in cache: copies slice i of `packed` to slice slices[i] of `params`.
using SlicePlacer = void (*)(const char* packed, const int64_t* slices, int64_t count,
                             int64_t slice_bytes, char* params);
SlicePlacer SlicePlacerFor(int64_t slice_bytes);

}  // namespace segops
