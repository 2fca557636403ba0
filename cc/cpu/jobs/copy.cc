// Copies of whole arrays.
#include "cc/cpu/engine.h"
#include "cc/cpu/runtime/buffer.h"
#include "cc/cpu/runtime/ranges.h"
#include "cc/cpu/simd/kernels.h"

namespace segops {

Status CpuEngine::Convert(const ConstMatrix& in, Matrix out) {
  const ConvertKernel convert = ConvertKernelFor(context_.isa(), in.dtype, out.dtype);
  const int64_t in_size = SizeOf(in.dtype), out_size = SizeOf(out.dtype);
  return ForEachRange(
      context_, in.rows * in.cols, in_size + out_size, [&](int64_t begin, int64_t end) {
        convert(in.data + begin * in_size, end - begin, out.data + begin * out_size);
        return Status();
      });
}

Status CpuEngine::Copy(const void* source, int64_t bytes, void* target) {
  AdviseHugePages(target, bytes);
  return ForEachRange(context_, bytes, 2, [&](int64_t begin, int64_t end) {
    std::copy(static_cast<const char*>(source) + begin, static_cast<const char*>(source) + end,
              static_cast<char*>(target) + begin);
    return Status();
  });
}

}  // namespace segops
