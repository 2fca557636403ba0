#include "cc/cpu/simd/wide.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/cpu/simd/wide.cc"
#include "hwy/foreach_target.h"

#include "cc/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace segops::HWY_NAMESPACE {

template <class T, Fold kFold, class Wide>
class Accumulators {
  using Compute = ComputeT<T>;
  static constexpr bool kIsFloat = std::is_floating_point_v<Compute>;
  static constexpr bool kIsIntegerMean = std::is_integral_v<T> && sizeof(Wide) > sizeof(T);
  // Complex numbers and 128-bit integers fit no vector.
  static constexpr bool kHasLanes = sizeof(Wide) <= 8;
  static constexpr int64_t kMostLanes = HWY_MAX_BYTES / sizeof(Wide);
  using Loop = int64_t (*)(Wide*, const int64_t*, const RowList&);

  // Small unsigned integers would be promoted to int, whose overflow does not wrap.
  static HWY_INLINE Wide Folded(Wide so_far, Wide next) {
    return Apply<kFold, std::conditional_t<std::is_unsigned_v<Wide>, uint64_t, Wide>>(so_far, next);
  }

  static void Clear(void* wide, int64_t size) {
    std::fill_n(static_cast<Wide*>(wide), size, Identity<kFold, Wide>());
  }

  // The last vector is computed first and stored last. It may overlap the one before it, and so
  // gives the shared lanes the same values again. kVectors is 0 where only `cols` tells.
  template <int64_t kLanes, int64_t kVectors, bool kWeighted>
  static HWY_INLINE void FoldRow(Wide* target, const T* row, int64_t cols, const Compute* weight) {
    if constexpr (kHasLanes) {
      const hn::CappedTag<Wide, kLanes> d;
      const hn::Rebind<Compute, decltype(d)> compute;
      const auto folded = [&](int64_t col) HWY_ATTR {
        auto next = LoadAs(compute, row + col);
        if constexpr (kWeighted) next = hn::Mul(next, hn::Set(compute, *weight));
        return FoldIn<kFold>(hn::LoadU(d, target + col), Promote(d, next));
      };
      const int64_t last = cols - kLanes;
      const auto tail = folded(last);
      const int64_t end = kVectors == 0 ? last : (kVectors - 1) * kLanes;
      for (int64_t col = 0; col < end; col += kLanes) hn::StoreU(folded(col), d, target + col);
      hn::StoreU(tail, d, target + last);
    } else {
      for (int64_t col = 0; col < cols; ++col) target[col] = Folded(target[col], row[col]);
    }
  }

  // If kExact, the vectors cover a row without overlap.
  template <int64_t kLanes, int64_t kVectors, bool kExact, bool kWeighted>
  static int64_t ScatterAs(Wide* wide, const int64_t* targets, const RowList& shared_rows) {
    constexpr int64_t kCols = kExact ? kLanes * kVectors : 0;
    constexpr bool kFitsLine = kVectors != 0 && kLanes * kVectors * sizeof(Wide) <= kCacheLine;
    const RowList rows = shared_rows;  // A copy that stores cannot alias.
    const int64_t cols = kCols == 0 ? rows.cols : kCols, row_bytes = cols * sizeof(T);
    // Returns whether the entry filled a piece.
    const auto fold = [&](int64_t i, const char* row) HWY_ATTR {
      const int64_t target = targets[i];
      FoldRow<kLanes, kVectors, kWeighted>(
          wide + target * cols, reinterpret_cast<const T*>(row), cols,
          kWeighted ? static_cast<const Compute*>(rows.weights) + i : nullptr);
      return HWY_UNLIKELY(rows.piece_sizes != nullptr && ++rows.piece_sizes[target] == 0);
    };
    const int64_t target_bytes = cols * sizeof(Wide);
    const int64_t distance = std::min(PrefetchDistance(target_bytes), rows.count);
    const auto prefetch = [&](const void* row, int64_t bytes) HWY_ATTR SEGOPS_PREFETCHES {
      if constexpr (!kFitsLine) return PrefetchRow(static_cast<const char*>(row), bytes);
      __builtin_prefetch(row);
      if (kCols == 0 || kCols == 3) __builtin_prefetch(static_cast<const char*>(row) + bytes - 1);
    };
    const bool far = rows.far && (rows.addresses != nullptr || target_bytes <= 2 * kCacheLine);
    const auto prefetch_target = [&](int64_t i) HWY_ATTR SEGOPS_PREFETCHES {
      prefetch(wide + targets[i] * cols, target_bytes);
    };
    for (int64_t i = 0; far && i < distance; ++i) prefetch_target(i);
    const int64_t far_until = far ? rows.count - distance : 0;

    int64_t i = 0;
    if (rows.addresses != nullptr) {
      const auto prefetch_source = [&](int64_t i) HWY_ATTR SEGOPS_PREFETCHES {
        !kFitsLine&& rows.read_once ? PrefetchRow<true>(rows.addresses[i], row_bytes)
                                    : prefetch(rows.addresses[i], row_bytes);
      };
      for (int64_t ahead = 0; ahead < distance; ++ahead) prefetch_source(ahead);
      for (; i < rows.count; ++i) {
        prefetch_source(i + distance);
        if (i < far_until) prefetch_target(i + distance);
        if (fold(i, rows.addresses[i])) break;
      }
      return i;
    }
    constexpr int64_t kGroup = 8, kAhead = 256;
    for (; row_bytes <= 2 * kCacheLine && i + kGroup <= rows.count; i += kGroup) {
      // Later keys and rows often follow these, and would else load with nothing to overlap.
      const char* keys_ahead = reinterpret_cast<const char*>(targets + i + 2 * kAhead);
      const char* rows_ahead = rows.first + i * row_bytes + kAhead * 16;
      const int64_t bytes = hwy::RoundUpTo(kGroup * row_bytes, kCacheLine);
      if (far) {
        PrefetchRow<true>(keys_ahead, kCacheLine);
        PrefetchRow<true>(rows_ahead, bytes);
      } else {
        PrefetchRow(keys_ahead, kCacheLine);
        PrefetchRow(rows_ahead, bytes);
      }
      if (i + kGroup <= far_until) {
        for (int64_t j = 0; j < kGroup; ++j) prefetch_target(i + j + distance);
      }
      HWY_UNROLL(4)
      for (int64_t j = 0; j < kGroup; ++j) {
        if (fold(i + j, rows.first + (i + j) * row_bytes)) return i + j;
      }
    }
    for (; i < rows.count; ++i) {
      if (i < far_until) prefetch_target(i + distance);
      if (fold(i, rows.first + i * row_bytes)) break;
    }
    return i;
  }

  // Only float32 gets a loop for each number of vectors, to bound the build time.
  template <bool kWeighted, int64_t kLanes, int64_t kVectors = 1>
  static Loop WideLoop(int64_t cols) {
    if constexpr (std::is_same_v<T, float> && std::is_same_v<Wide, float> && kVectors <= 8) {
      return cols <= kVectors * kLanes ? &ScatterAs<kLanes, kVectors, false, kWeighted>
                                       : WideLoop<kWeighted, kLanes, kVectors + 1>(cols);
    } else {
      return &ScatterAs<kLanes, 0, false, kWeighted>;
    }
  }

  template <bool kWeighted, int64_t kLanes = kMostLanes>
  static Loop LoopFor(int64_t cols) {
    if constexpr (!kHasLanes) {
      return &ScatterAs<1, 0, false, kWeighted>;
    } else if constexpr (kLanes == 1) {
      return &ScatterAs<1, 1, true, kWeighted>;
    } else {
      if (cols < kLanes) return LoopFor<kWeighted, std::min<int64_t>(kLanes / 2, 8)>(cols);
      if constexpr (kLanes <= 8 && sizeof(Wide) >= 4) {
        if (cols == kLanes) return &ScatterAs<kLanes, 1, true, kWeighted>;
      }
      if constexpr (kLanes == 2) {
        // A load that straddles two recent stores would wait for both, as on a popular segment.
        if (cols == 3) return &ScatterAs<1, 3, true, kWeighted>;
      }
      if constexpr (kLanes == kMostLanes) {
        return WideLoop<kWeighted, kLanes>(cols);
      } else {
        return &ScatterAs<kLanes, (kLanes < 8 ? 2 : 0), false, kWeighted>;
      }
    }
  }

  static int64_t Scatter(void* memory, const int64_t* targets, const RowList& rows) {
    Wide* wide = static_cast<Wide*>(memory);
    if constexpr (kIsFloat && kFold == Fold::kAdd) {
      if (rows.weights != nullptr) return LoopFor<true>(rows.cols)(wide, targets, rows);
    }
    return LoopFor<false>(rows.cols)(wide, targets, rows);
  }

  // The other types have a ReduceKernel.
  static void FoldRuns(void* wide, const int64_t* offsets, int64_t num_runs, const void* scalars) {
    if constexpr (kIsIntegerMean || !kHasLanes) {
      for (int64_t run = 0; run < num_runs; ++run) {
        Wide result = static_cast<Wide*>(wide)[run];
        for (int64_t i = offsets[run], end = offsets[run + 1]; i < end; ++i) {
          result = Folded(result, static_cast<const T*>(scalars)[i]);
        }
        static_cast<Wide*>(wide)[run] = result;
      }
    }
  }

  template <class Other>
  static void Merge(void* wide, const void* other, int64_t size) {
    Wide* __restrict to = static_cast<Wide*>(wide);
    const Other* __restrict from = static_cast<const Other*>(other);
    for (int64_t i = 0; i < size; ++i) to[i] = Folded(to[i], from[i]);
  }

  // A zero divisor is that of an empty segment, or of weights that cancel.
  template <class Out>
  static HWY_INLINE void Divide(const Wide* sums, const double* divisors, int64_t rows,
                                int64_t cols, Out* out) {
    const auto divide = [&](int64_t i, double divisor) {
      if constexpr (kIsFloat) {
        const Wide quotient = sums[i] / static_cast<Wide>(divisor);
        out[i] = divisor == 0 ? 0 : quotient;
      } else {
        constexpr bool kTruncates = std::is_integral_v<Out>;
        using Whole = std::conditional_t<kTruncates, Wide, double>;
        const std::conditional_t<kTruncates, int64_t, double> count = std::max(divisor, 1.0);
        // Converting or dividing 128 bits takes a library call.
        const auto low = static_cast<int64_t>(sums[i]);
        out[i] =
            static_cast<Out>(sums[i] == low ? low / count : static_cast<Whole>(sums[i]) / count);
      }
    };
    for (int64_t row = 0; cols == 1 && row < rows; ++row) divide(row, divisors[row]);
    for (int64_t row = 0; cols > 1 && row < rows; ++row) {
      const double divisor = divisors[row];
      for (int64_t i = row * cols; i < (row + 1) * cols; ++i) divide(i, divisor);
    }
  }

  static void Finish(void* memory, const double* divisors, Matrix out) {
    Wide* wide = static_cast<Wide*>(memory);
    const int64_t size = out.rows * out.cols;
    if constexpr (kIsIntegerMean) {
      if (out.dtype == DType::kFloat32) {
        Divide(wide, divisors, out.rows, out.cols, out.row_as<float>(0));
      } else if (out.dtype == DType::kFloat64) {
        Divide(wide, divisors, out.rows, out.cols, out.row_as<double>(0));
      } else {
        Divide(wide, divisors, out.rows, out.cols, out.row_as<T>(0));
      }
    } else if constexpr (kIsFloat) {
      if (kFold == Fold::kAdd && divisors) Divide(wide, divisors, out.rows, out.cols, wide);
      if (memory != out.data) ConvertFloats(wide, size, out.row_as<T>(0));
    } else if (memory != out.data) {
      for (int64_t i = 0; i < size; ++i) out.row_as<T>(0)[i] = static_cast<T>(wide[i]);
    }
  }

 public:
  static constexpr WideKernels kKernels = {
      sizeof(Wide), &Clear,       &Scatter,
      &FoldRuns,    &Merge<Wide>, &Merge<std::conditional_t<kIsFloat, Compute, Wide>>,
      &Finish};
};

template <class T>
const WideKernels* RealKernels(Combiner combiner, bool for_piece) {
  if constexpr (std::is_integral_v<T>) {
    using Sum = std::conditional_t<sizeof(T) == 8, __int128_t, int64_t>;
    if (combiner == Combiner::kMean) return &Accumulators<T, Fold::kAdd, Sum>::kKernels;
  }
  return VisitFold(FoldOf(combiner), [&](auto fold) {
    if constexpr (fold == Fold::kMax || fold == Fold::kMin) {
      return &Accumulators<T, fold, ComputeT<T>>::kKernels;
    } else if constexpr (std::is_integral_v<T>) {
      // Sums and products wrap, so their bits do not depend on the sign.
      return &Accumulators<std::make_unsigned_t<T>, fold, std::make_unsigned_t<T>>::kKernels;
    } else {
      return for_piece ? &Accumulators<T, fold, ComputeT<T>>::kKernels
                       : &Accumulators<T, fold, double>::kKernels;
    }
  });
}

const WideKernels* ChooseWide(DType dtype, Combiner combiner, bool for_piece) {
  const auto real = [&](auto type) {
    return RealKernels<typename decltype(type)::Type>(combiner, for_piece);
  };
  if (!IsComplex(dtype))
    return IsFloat(dtype) ? VisitFloat(dtype, real) : VisitInteger(dtype, real);
  return VisitComplex(dtype, [](auto type) {
    using T = typename decltype(type)::Type;
    return &Accumulators<T, Fold::kMultiply, std::complex<double>>::kKernels;
  });
}

}  // namespace segops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace segops {

const WideKernels& WideKernelsFor(Isa isa, DType dtype, Combiner combiner) {
  return *SEGOPS_FOR_ISA(isa, ChooseWide)(dtype, combiner, false);
}

const WideKernels& PieceKernelsFor(Isa isa, DType dtype, Combiner combiner) {
  return *SEGOPS_FOR_ISA(isa, ChooseWide)(dtype, combiner, true);
}

}  // namespace segops
#endif
