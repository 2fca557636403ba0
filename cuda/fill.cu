// Kernels that write host values, or one row, to the device's memory.
#include "cuda/reduce.h"

namespace segops::gpu {
namespace {

// The values travel as the kernel's arguments, so no staging memory has to outlive the launch.
struct WriteWords {
  static constexpr int64_t kWords = 256;

  int64_t* target;
  int64_t words[kWords];

  SEGOPS_DEVICE void operator()(int64_t i) const { target[i] = words[i]; }
};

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

void UploadWords(Execution& execution, const void* values, int64_t words, void* target) {
  for (int64_t first = 0; first < words; first += WriteWords::kWords) {
    const int64_t count = std::min(words - first, WriteWords::kWords);
    WriteWords kernel{static_cast<int64_t*>(target) + first, {}};
    std::memcpy(kernel.words, static_cast<const char*>(values) + 8 * first, 8 * count);
    execution.Launch(count, kernel);
  }
}

void FillValue(Execution& execution, const EmptyValue& value, Matrix out) {
  const int64_t bytes = out.rows * out.row_bytes();
  if (value.is_zero()) return execution.SetBytes(out.data, 0, bytes);
  char pattern[kVectorBytes];
  value.Fill(pattern, kVectorBytes);
  VisitBits(CommonAlignment(out.data, bytes), [&](auto* type) {
    RepeatValue<std::decay_t<decltype(*type)>> kernel;
    std::memcpy(&kernel.value, pattern, sizeof(*type));
    kernel.out = reinterpret_cast<decltype(type)>(out.data);
    execution.Launch(bytes / sizeof(*type), kernel);
  });
}

void FillRows(Execution& execution, const char* row, Matrix out) {
  VisitBits(CommonAlignment(out.data, out.row_bytes()), [&](auto* type) {
    using Unit = std::decay_t<decltype(*type)>;
    const int64_t row_units = out.row_bytes() / sizeof(Unit);
    execution.Launch(out.rows * row_units,
                     RepeatRow<Unit>{reinterpret_cast<const Unit*>(row), row_units,
                                     reinterpret_cast<Unit*>(out.data)});
  });
}

}  // namespace segops::gpu
