// What only shows at scale: the balance of work, bounds on memory, and 64-bit arithmetic.
#include <sys/mman.h>

#include "cuda/fold.h"
#include "tests/gpu/inputs.h"

namespace segops::testing {
namespace {

// Zeros that take memory only where they are written.
std::shared_ptr<char> Zeros(int64_t bytes) {
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  EXPECT(data != MAP_FAILED);
  return {static_cast<char*>(data), [bytes](char* start) { munmap(start, bytes); }};
}

SEGOPS_TEST(ChunksCoverTheEntriesAndStayShort, 2000) {
  const int64_t entries = 1 + in.Below(1LL << in.Below(40)),
                lanes = 1 + in.Below(1 << in.Below(22));
  const auto shape = gpu::FoldShape::For(entries, lanes);
  EXPECT(shape.chunk_entries <= 256 && shape.chunk_entries % 8 == 0);
  EXPECT((shape.chunks - 1) * shape.chunk_entries < entries);
  EXPECT(shape.chunks * shape.chunk_entries >= entries);
  EXPECT(shape.tile_lanes >= 1 && shape.tile_lanes <= lanes);
  EXPECT(shape.chunks * shape.tile_lanes <= (1 << 20) + entries / 2);
}

SEGOPS_TEST(ALongSumStaysAccurateInFewLaunches, 1) {
  constexpr int64_t kCount = 3'000'000;
  const std::vector<float> tenths(kCount, 0.1f);
  const SegmentEntries entries{in.Array("segment_ids", List(kCount)), {}, {}, true};
  const Table table{{DType::kFloat32, reinterpret_cast<const char*>(tenths.data()), kCount, 1}};
  const Outcome outcome = Compare([&](Engine& engine, Outputs& out) {
    return engine.SegmentReduce(entries, {}, table, out.Get(0, DType::kFloat32, 1));
  });
  EXPECT(outcome.status.ok() && outcome.launches <= 8);
}

// Heads of 35 columns straddle the passes of 64.
SEGOPS_TEST(WideRowsTakePassesInBoundedScratch, 1) {
  constexpr int64_t kCount = 4'200'000, kRows = 50, kCols = 70, kSegments = 3000;
  EXPECT(gpu::FoldShape::For(kCount, kCols).tile_lanes == 64);
  SegmentEntries entries{in.Array("segment_ids", in.Sorted(in.Ids(kCount, kSegments))),
                         in.Array("indices", in.Ids(kCount, kRows)),
                         {},
                         true};
  while (!entries.weights.present()) entries.weights = in.MaybeWeights(DType::kFloat32, kCount, 2);
  const Table table{in.Values(DType::kFloat32, kRows, kCols)};
  const Outcome outcome = Compare([&](Engine& engine, Outputs& out) {
    return engine.SegmentReduce(entries, {Combiner::kMean}, table,
                                out.Get(0, table.dtype, kSegments, kCols));
  });
  EXPECT(outcome.status.ok() && outcome.scratch_bytes < 3 * kCount);
}

SEGOPS_TEST(OrderedSparseInputSkipsTheSort, 1) {
  constexpr int64_t kCount = 1 << 20;
  const List shape = {kCount / 4, 4};
  const ConstMatrix values = in.Values(DType::kFloat32, kCount, 1);
  const auto reduce = [&](const List& coordinates) {
    const SparseIndices input{in.Array("indices", coordinates, {kCount, 2}, 8), shape};
    return Compare([&](Engine& engine, Outputs& out) {
      return engine.SparseReduceToDense(input, {{false, true}, false}, Combiner::kSum, values,
                                        out.Get(0, values.dtype, shape[0]));
    });
  };
  List coordinates;
  for (int64_t i = 0; i < kCount; ++i) coordinates.insert(coordinates.end(), {i / 4, i % 4});
  const Outcome ordered = reduce(coordinates);
  coordinates[2 * kCount - 2] = 0;
  const Outcome unordered = reduce(coordinates);
  EXPECT(ordered.status.ok() && ordered.waits == 1 && unordered.waits == 1);
  EXPECT(ordered.launches < unordered.launches);
  coordinates[5] = 4;
  EXPECT(!reduce(coordinates).status.ok());
}

SEGOPS_TEST(RowsPast32Bits, 1) {
  constexpr int64_t kRows = (1LL << 32) + 5, kCols = 2;
  const auto memory = Zeros(kRows * kCols * sizeof(float));
  const Matrix variable{DType::kFloat32, memory.get(), kRows, kCols};
  const IndexArray rows = in.Array("indices", {kRows - 1, 4, 1LL << 31, kRows - 1});
  const float grads[] = {1, 2, 3, 4, 5, 6, 7, 8}, step = -1;
  const ConstMatrix grad{DType::kFloat32, reinterpret_cast<const char*>(grads), 4, kCols};
  const Outcome updated = RunOnGpu([&](Engine& engine, Outputs&) {
    return engine.UpdateRows({{UpdateRules::At(0), &step, {}, variable, {}}, rows, grad});
  });
  EXPECT(updated.status.ok() && updated.scratch_bytes < 1000);
  EXPECT(variable.row_as<float>(kRows - 1)[1] == 10 && variable.row_as<float>(4)[1] == 4);

  const Table table{{variable.dtype, variable.data, kRows, kCols}};
  const SegmentEntries entries{in.Array("segment_ids", {1, 0, 1, 2}), rows};
  const List shape = {kRows, kCols};
  const GatherSpec spec{shape, in.Array("indices", {kRows - 1, 1, 1LL << 31, 0}, {2, 2}), 0, false};
  const Outcome read = Compare([&](Engine& engine, Outputs& out) {
    SEGOPS_TRY(engine.SegmentReduce(entries, {}, table, out.Get(0, table.dtype, 3, kCols)));
    SEGOPS_TRY(engine.EntryDots(entries, 1, table, grad, out.Get(1, table.dtype, 4).data));
    return engine.GatherSlices(spec, table.data, sizeof(float), out.Get(2, table.dtype, 2).data);
  });
  EXPECT(read.status.ok() && read.outputs.all().at(0).row_as<float>(1)[0] == 13);
}

// Takes a minute, so pytest leaves it out.
SEGOPS_TEST(SlowEntriesPast31Bits, 1) {
  constexpr int64_t kCount = (1LL << 31) + 1000;
  const auto ids = Zeros(2 * kCount), values = Zeros(kCount);
  std::fill_n(reinterpret_cast<int16_t*>(ids.get()) + kCount - 300, 300, 1);
  values.get()[5] = 1;
  values.get()[kCount - 301] = 2;
  values.get()[kCount - 1] = 4;
  const Outcome outcome = RunOnGpu([&](Engine& engine, Outputs& out) {
    return engine.SegmentReduce({{ids.get(), kCount, 2}, {}, {}, true}, {},
                                {{DType::kInt8, values.get(), kCount, 1}},
                                out.Get(0, DType::kInt8, 2));
  });
  const char* sums = outcome.outputs.all().at(0).data;
  EXPECT(outcome.status.ok() && sums[0] == 3 && sums[1] == 4);
}

}  // namespace
}  // namespace segops::testing
