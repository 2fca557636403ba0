// The product of the other entries in a run is that of the others in the same chunk, times a factor
// for what lies outside it. Only a chunk's first and last run have such a factor, and finding those
// is the same problem on a shorter list: the products of the first and last runs.
#include "cc/core/jet.h"
#include "cuda/engine.h"
#include "cuda/grouping.h"
#include "cuda/reduce.h"

namespace segops::gpu {
namespace {

constexpr int64_t kChunk = 16;

// A list to multiply: the entries themselves, or else two slots for each chunk of the list below.
template <int kDirections>
struct Level {
  using Number = Jet<double, kDirections>;

  int64_t count, cols;
  Integers keys;
  Number* factors = nullptr;
  Number* others = nullptr;

  // Of the entries.
  Integers rows = {};
  bool is_double = false;
  const char* arrays[1 + kMaxDirections] = {};
  char* out = nullptr;

  SEGOPS_DEVICE Number Factor(int64_t i, int64_t col) const {
    if (factors != nullptr) return factors[i * cols + col];
    Number number = {1};
    if (rows[i] < 0) return number;
    const int64_t cell = rows[i] * cols + col;
    SEGOPS_UNROLL
    for (int d = 0; d <= kDirections; ++d) {
      number[(1 << d) / 2] = is_double ? reinterpret_cast<const double*>(arrays[d])[cell]
                                       : reinterpret_cast<const float*>(arrays[d])[cell];
    }
    return number;
  }

  // Over the items of `chunk` that have `key`, but for `skipped`.
  SEGOPS_DEVICE Number Product(int64_t chunk, int64_t col, int64_t key, int64_t skipped) const {
    Number product = {1};
    for (int64_t i = chunk * kChunk; i <= Last(chunk); ++i) {
      if (i != skipped && keys[i] == key) product = Multiply(product, Factor(i, col));
    }
    return product;
  }

  SEGOPS_DEVICE void SetOthers(int64_t i, int64_t col, const Number& product) const {
    if (others != nullptr) {
      others[i * cols + col] = product;
    } else if (rows[i] >= 0 && is_double) {
      reinterpret_cast<double*>(out)[rows[i] * cols + col] = product.back();
    } else if (rows[i] >= 0) {
      reinterpret_cast<float*>(out)[rows[i] * cols + col] = product.back();
    }
  }

  constexpr int64_t Last(int64_t chunk) const { return std::min((chunk + 1) * kChunk, count) - 1; }
};

template <class Level>
struct MultiplyEnds {
  Level below, above;

  SEGOPS_DEVICE void operator()(int64_t thread) const {
    const int64_t slot = thread / below.cols, col = thread - slot * below.cols, chunk = slot / 2;
    const int64_t first_key = below.keys[chunk * kChunk];
    const int64_t key = slot % 2 == 0 ? first_key : below.keys[below.Last(chunk)];
    if (col == 0) above.keys.Set(slot, key);
    const bool repeats = slot % 2 == 1 && key == first_key;
    above.factors[thread] =
        repeats ? typename Level::Number{1} : below.Product(chunk, col, key, -1);
  }
};

template <class Level>
struct MultiplyOthers {
  Level level, above;  // `above` is empty if `level` is one chunk.

  SEGOPS_DEVICE void operator()(int64_t thread) const {
    const int64_t i = thread / level.cols, col = thread - i * level.cols, chunk = i / kChunk;
    const int64_t key = level.keys[i];
    auto product = level.Product(chunk, col, key, i);
    if (above.count > 0) {
      const int64_t slot = 2 * chunk + (above.keys[2 * chunk] != key);
      if (above.keys[slot] == key)
        product = Multiply(product, above.others[slot * level.cols + col]);
    }
    level.SetOthers(i, col, product);
  }
};

template <class Level>
void Solve(Execution& execution, const Level& level) {
  using Number = typename Level::Number;
  Level above{level.count > kChunk ? 2 * CeilDiv(level.count, kChunk) : 0, level.cols, {}};
  if (const int64_t cells = above.count * above.cols; cells > 0) {
    above.keys = {execution.Scratch<int64_t>(above.count), sizeof(int64_t)};
    above.factors = execution.Scratch<Number>(cells);
    above.others = execution.Scratch<Number>(cells);
    LaunchThreads(execution, cells, MultiplyEnds<Level>{level, above});
    Solve(execution, above);
  }
  LaunchThreads(execution, level.count * level.cols, MultiplyOthers<Level>{level, above});
}

template <int kDirections>
void SolveEntries(Execution& execution, const SortedEntries& entries, const ConstMatrix& data,
                  Span<const ConstMatrix> directions, Matrix out) {
  Level<kDirections> level{entries.count, data.cols, entries.keys};
  level.rows = entries.rows;
  level.is_double = data.dtype == DType::kFloat64;
  level.arrays[0] = data.data;
  for (int64_t d = 0; d < directions.size(); ++d) level.arrays[1 + d] = directions[d].data;
  level.out = out.data;
  Solve(execution, level);
}

}  // namespace

Status GpuEngine::ExclusiveProduct(const IndexArray& segment_ids, int64_t num_segments,
                                   const ConstMatrix& data, Span<const ConstMatrix> directions,
                                   Matrix out) {
  SEGOPS_TRY(CheckGpuReduction({}, data.dtype, 0));
  SEGOPS_TRY(CheckDirections(directions.size()));
  SEGOPS_TRY(CheckEntriesIfNeeded(execution_, !out.empty(), {segment_ids}, num_segments, out.rows));
  if (out.empty()) return {};
  execution_.SetBytes(out.data, 0, out.rows * out.row_bytes());
  constexpr std::array kSolvers = {&SolveEntries<0>, &SolveEntries<1>, &SolveEntries<2>,
                                   &SolveEntries<3>};
  static_assert(kSolvers.size() == kMaxDirections + 1);
  kSolvers[directions.size()](execution_,
                              GroupBySegment(execution_, {segment_ids}, num_segments, data.rows),
                              data, directions, out);
  return {};
}

}  // namespace segops::gpu
