// Kernels that write one value, or one row, all over a matrix.
#include "cuda/reduce.h"

namespace segops::gpu {
namespace {

template <class Unit>
struct RepeatValue {
  Unit value;
  Unit* out;

  SEGOPS_DEVICE void operator()(int64_t i) const { out[i] = value; }
};

template <class Unit>
struct RepeatRow {
  const Unit* row;
  int64_t row_units;
  Unit* out;

  SEGOPS_DEVICE void operator()(int64_t i) const { out[i] = row[i % row_units]; }
};

}  // namespace

void FillValue(Execution& execution, const EmptyValue& value, Matrix out) {
  const int64_t bytes = out.rows * out.row_bytes();
  if (value.is_zero()) return execution.SetBytes(out.data, 0, bytes);
  char pattern[kVectorBytes];
  value.Fill(pattern, kVectorBytes);
  VisitBits(CommonAlignment(out.data, bytes), [&](auto* type) {
    RepeatValue<std::decay_t<decltype(*type)>> kernel;
    std::memcpy(&kernel.value, pattern, sizeof(*type));
    kernel.out = reinterpret_cast<decltype(type)>(out.data);
    LaunchThreads(execution, bytes / sizeof(*type), kernel);
  });
}

void FillRows(Execution& execution, const char* row, Matrix out) {
  VisitBits(CommonAlignment(out.data, out.row_bytes()), [&](auto* type) {
    using Unit = std::decay_t<decltype(*type)>;
    const int64_t row_units = out.row_bytes() / sizeof(Unit);
    LaunchThreads(execution, out.rows * row_units,
                  RepeatRow<Unit>{reinterpret_cast<const Unit*>(row), row_units,
                                  reinterpret_cast<Unit*>(out.data)});
  });
}

}  // namespace segops::gpu
