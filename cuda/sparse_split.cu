// A split is a stable sort by part, which takes one pass for up to 256 parts.
#include "cuda/engine.h"
#include "cuda/grouping.h"

namespace segops::gpu {
namespace {

struct PartKeys {
  TupleKeys coordinates;
  Span<const int64_t> bounds;

  SEGOPS_DEVICE int64_t operator()(int64_t i) const {
    const int64_t coordinate = coordinates(i);
    if (coordinate < 0) return -1;
    return LastWhere(0, bounds.size() - 1, [&](int64_t p) { return bounds[p] <= coordinate; });
  }
};

struct Part {
  int64_t first_entry;
  int64_t first_coordinate;
  int64_t* indices;
  char* values;
};

template <class Unit>
struct MoveEntries {
  SortedEntries sorted;
  const Part* parts;
  const int64_t* indices;
  int64_t rank, axis;
  const Unit* values;
  int64_t value_units;

  SEGOPS_DEVICE void operator()(int64_t i) const {
    const Part part = parts[sorted.keys[i]];
    const int64_t entry = sorted.rows[i], place = i - part.first_entry;
    for (int64_t a = 0; a < rank; ++a) {
      part.indices[place * rank + a] =
          indices[entry * rank + a] - (a == axis ? part.first_coordinate : 0);
    }
    for (int64_t u = 0; u < value_units; ++u) {
      reinterpret_cast<Unit*>(part.values)[place * value_units + u] =
          values[entry * value_units + u];
    }
  }
};

}  // namespace

Status GpuEngine::SplitEntries(const SparseIndices& input, int64_t axis, Span<const int64_t> bounds,
                               const SplitValues& values, PartAllocator allocate) {
  if (values.move != nullptr) return InvalidArgument("strings cannot be split on a GPU");
  SEGOPS_TRY(CheckTuplesIfNeeded(execution_, true, input.indices, input.dense_shape));
  const int64_t count = input.size(), num_parts = bounds.size() - 1;
  const PartKeys keys{TupleKeys::Of(execution_, input.indices,
                                    CoordinateAxes(input.dense_shape, axis), execution_.Flag()),
                      {execution_.Upload(bounds), bounds.size()}};
  const SortedEntries sorted =
      Sort(execution_, KeyEntries(execution_, keys, Grouping::KeepingAll(count, num_parts)));
  const int64_t* starts;
  // From here on every entry is known to be good: a raised flag ends the op at the check above.
  int64_t* offsets = execution_.Zeros<int64_t>(num_parts + 1);
  FindOffsets(execution_, sorted, offsets);
  SEGOPS_TRY(execution_.Fetch(offsets, num_parts + 1, &starts));

  std::vector<Part> parts(num_parts);
  int alignment = CommonAlignment(values.data, values.element_size);
  for (int64_t p = 0; p < num_parts; ++p) {
    parts[p] = {starts[p], bounds[p], nullptr, nullptr};
    SEGOPS_TRY(allocate(p, starts[p + 1] - starts[p], &parts[p].indices, &parts[p].values));
    alignment = CommonAlignment(alignment, parts[p].values);
  }
  VisitBits(alignment, [&](auto* type) {
    using Unit = std::decay_t<decltype(*type)>;
    LaunchThreads(execution_, count,
                  MoveEntries<Unit>{sorted, execution_.Upload<Part>(parts),
                                    static_cast<const int64_t*>(input.indices.data), input.rank(),
                                    axis, reinterpret_cast<const Unit*>(values.data),
                                    values.element_size / alignment});
  });
  return {};
}

}  // namespace segops::gpu
