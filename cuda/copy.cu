// Copies of whole arrays.
#include "cuda/engine.h"
#include "cuda/floats.h"

namespace segops::gpu {
namespace {

template <class From, class To>
struct ConvertElements {
  const char* in;
  char* out;

  SEGOPS_DEVICE void operator()(int64_t i) const {
    using Source = Vector<From, 1>;
    Vector<To, 1>::Store({Source::Get(Source::Load(in, i), 0)}, out, i);
  }
};

}  // namespace

Status GpuEngine::Convert(const ConstMatrix& in, Matrix out) {
  const bool widens = out.dtype == DType::kFloat32;
  VisitFormat(widens ? in.dtype : out.dtype, [&](auto format) {
    using Half = decltype(format);
    using Wide = NativeFloat<float>;
    if constexpr (Half::kBytes == 2) {
      const int64_t count = in.rows * in.cols;
      if (widens)
        return LaunchThreads(execution_, count, ConvertElements<Half, Wide>{in.data, out.data});
      LaunchThreads(execution_, count, ConvertElements<Wide, Half>{in.data, out.data});
    }
  });
  return {};
}

// Outside the journal: the caller may put the copy in a variable's place, in any run.
Status GpuEngine::Copy(const void* source, int64_t bytes, void* target) {
  return bytes == 0 ? Status() : CopyBytes(execution_.stream(), source, bytes, target);
}

}  // namespace segops::gpu
