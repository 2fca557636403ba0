#include <cstring>
#include <vector>

#include "cc/core/checks.h"
#include "cc/cpu/engine.h"
#include "cc/cpu/grouping/keys.h"
#include "cc/cpu/runtime/buffer.h"
#include "cc/cpu/runtime/ranges.h"
#include "hwy/cache_control.h"

namespace segops {
namespace {

// Finds a coordinate's part by its top bits, and searches only where those leave a doubt.
class PartFinder {
 public:
  PartFinder(Span<const int64_t> bounds, int64_t lookups) : bounds_(bounds.data()) {
    const int64_t size = bounds.back();
    const int64_t cells = std::min(lookups, std::max<int64_t>(2048, 16 * bounds.size()));
    shift_ = std::min(std::max(0, BitsFor(size) - BitsFor(cells)), 62);
    cells_.resize(size == 0 ? 0 : ((size - 1) >> shift_) + 1);
    int32_t part = 0;
    for (size_t cell = 0; cell < cells_.size(); ++cell) {
      const int64_t first = static_cast<int64_t>(cell) << shift_;
      while (bounds[part + 1] <= first) ++part;
      cells_[cell].first = part;
      while (bounds[part + 1] <= std::min(first | ((int64_t{1} << shift_) - 1), size - 1)) ++part;
      cells_[cell].last = part;
    }
  }

  // Every coordinate must lie on the axis.
  void Find(const int64_t* coordinates, int64_t count, int32_t* __restrict parts) const {
    const Cell* cells = cells_.data();
    const int shift = shift_;
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) {
      const int64_t coordinate = coordinates[i];
      const Cell cell = cells[coordinate >> shift];
      parts[i] = cell.first;
      if (HWY_UNLIKELY(cell.first != cell.last)) {
        parts[i] = std::upper_bound(bounds_ + cell.first + 1, bounds_ + cell.last + 1, coordinate) -
                   bounds_ - 1;
      }
    }
  }

 private:
  struct Cell {
    int32_t first, last;
  };

  const int64_t* bounds_;
  int shift_;
  std::vector<Cell> cells_;
};

// Usual for ordered input, where updating one part's counter in memory would set the pace.
bool HasLongStretches(const int32_t* parts, int64_t count) {
  if (std::equal(parts + 1, parts + count, parts)) return true;
  int changes = 0;
  for (int64_t i = 1; i < count; ++i) changes += parts[i] != parts[i - 1];
  return changes <= count / 64;
}

// Calls visit(part, first, size) for each stretch of entries in one part.
template <class Visitor>
void ForEachStretch(const int32_t* parts, int64_t count, const Visitor& visit) {
  if (std::equal(parts + 1, parts + count, parts)) return visit(parts[0], 0, count);
  for (int64_t first = 0, end; first < count; first = end) {
    const int32_t part = parts[first];
    end =
        std::find_if(parts + first, parts + count, [part](int32_t p) { return p != part; }) - parts;
    visit(part, first, end - first);
  }
}

// Where a run of entries writes its next entry of one part.
struct Cursor {
  int64_t* indices;
  char* value;
};

// kRank is 0 where the rank is only known at run time.
template <int64_t kRank>
void CopyCoordinates(const int64_t* tuples, int64_t count, int64_t any_rank, int64_t axis,
                     const int64_t* bounds, const int32_t* parts, int64_t element_size,
                     Cursor* cursors, char** value_targets) {
  const int64_t rank = kRank == 0 ? any_rank : kRank;
  const auto copy = [&](int64_t i, int64_t start, Cursor cursor) {
    const int64_t* __restrict tuple = tuples + i * rank;
    int64_t* __restrict target = cursor.indices;
    hwy::Prefetch(tuple + 256);
    hwy::Prefetch(target + 32);
    for (int64_t a = 0; a < rank; ++a) target[a] = tuple[a] - (a == axis ? start : 0);
    value_targets[i] = cursor.value;
    return Cursor{target + rank, cursor.value + element_size};
  };
  for (int64_t i = 0; i < count; ++i) {
    const int32_t part = parts[i];
    cursors[part] = copy(i, bounds[part], cursors[part]);
  }
}

template <int64_t kBytes>
void MoveBytes(const char* source, char* const* targets, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    hwy::Prefetch(targets[i] + 64);
    std::memcpy(targets[i], source + i * kBytes, kBytes);
  }
}

SplitValues::Mover ByteMover(int64_t element_size) {
  constexpr SplitValues::Mover kMovers[] = {&MoveBytes<1>, &MoveBytes<2>, &MoveBytes<4>,
                                            &MoveBytes<8>, &MoveBytes<16>};
  return kMovers[BitsFor(element_size)];
}

}  // namespace

Status CpuEngine::SplitEntries(const SparseIndices& input, int64_t axis, Span<const int64_t> bounds,
                               const SplitValues& values, PartAllocator allocate) {
  const int64_t size = input.size(), rank = input.rank(), num_parts = bounds.size() - 1;
  const auto* indices = static_cast<const int64_t*>(input.indices.data);
  // A run keeps a count per part, so many parts get few runs.
  const int64_t runs = std::min({TaskCount(size, 2 * (8 * rank + values.element_size)),
                                 int64_t{4} * context_.num_threads(), 1 + size / (8 * num_parts)});
  Buffer<int32_t> parts;
  Buffer<int64_t> counts;
  Buffer<Cursor> cursors;
  const int64_t stride = num_parts + 8;  // Keeps runs off each other's cache lines.
  SEGOPS_TRY(parts.Allocate(context_, size));
  SEGOPS_TRY(counts.Allocate(context_, runs, stride));
  SEGOPS_TRY(cursors.Allocate(context_, runs, stride));

  const TupleKeys coordinates(context_.isa(), input.indices, size,
                              CoordinateAxes(input.dense_shape, axis), bounds.back());
  const PartFinder finder(bounds, size);
  const SplitValues::Mover move = values.move ? values.move : ByteMover(values.element_size);
  const auto count_run = [&](int64_t run) {
    int64_t* own_counts = &counts[run * stride];
    std::fill_n(own_counts, num_parts, 0);
    const auto count_block = [&](int64_t first, const int64_t* block, int64_t count) {
      if (!IndexKernelsFor(context_.isa()).all_below(block, count, bounds.back())) return false;
      int32_t* block_parts = &parts[first];
      // For a few parts, a vector pass over each bound beats a lookup for each entry.
      if (num_parts <= 8) {
        IndexKernelsFor(context_.isa()).find_parts(block, count, bounds, block_parts, own_counts);
        return true;
      }
      finder.Find(block, count, block_parts);
      if (HasLongStretches(block_parts, count)) {
        ForEachStretch(block_parts, count,
                       [&](int32_t part, int64_t, int64_t n) { own_counts[part] += n; });
      } else {
        for (int64_t i = 0; i < count; ++i) ++own_counts[block_parts[i]];
      }
      return true;
    };
    return coordinates.ForEachBlock(PartBegin(size, runs, run), PartBegin(size, runs, run + 1),
                                    count_block)
               ? Status()
               : BadValue();
  };
  SEGOPS_TRY(Explain(context_.ParallelFor(runs, count_run),
                     [&] { return CheckCoordinates(input.indices, input.dense_shape); }));

  for (int64_t part = 0; part < num_parts; ++part) {
    int64_t total = 0;
    for (int64_t run = 0; run < runs; ++run) total += counts[run * stride + part];
    Cursor next;
    SEGOPS_TRY(allocate(part, total, &next.indices, &next.value));
    for (int64_t run = 0; run < runs; ++run) {
      cursors[run * stride + part] = next;
      next.indices += counts[run * stride + part] * rank;
      next.value += counts[run * stride + part] * values.element_size;
    }
  }

  const auto copy = rank == 2   ? &CopyCoordinates<2>
                    : rank == 3 ? &CopyCoordinates<3>
                                : &CopyCoordinates<0>;
  return context_.ParallelFor(runs, [&](int64_t run) {
    const int64_t end = PartBegin(size, runs, run + 1);
    for (int64_t first = PartBegin(size, runs, run); first < end; first += kBatchEntries) {
      const int64_t count = std::min(kBatchEntries, end - first);
      if (values.move == nullptr && HasLongStretches(&parts[first], count)) {
        ForEachStretch(&parts[first], count, [&](int32_t part, int64_t start, int64_t n) {
          Cursor& cursor = cursors[run * stride + part];
          const int64_t entry = first + start, bytes = n * values.element_size,
                        shift = bounds[part];
          int64_t* const target = cursor.indices;
          std::memcpy(target, indices + entry * rank, n * rank * sizeof(int64_t));
          for (int64_t i = axis, stop = n * rank, step = rank; i < stop; i += step)
            target[i] -= shift;
          std::memcpy(cursor.value, values.data + entry * values.element_size, bytes);
          cursor = {target + n * rank, cursor.value + bytes};
        });
        continue;
      }
      char* targets[kBatchEntries];
      copy(indices + first * rank, count, rank, axis, bounds.data(), &parts[first],
           values.element_size, &cursors[run * stride], targets);
      move(values.data + first * values.element_size, targets, count);
    }
    return Status();
  });
}

}  // namespace segops
