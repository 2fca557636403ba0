// What only shows at scale: the balance of work, bounds on memory, and 64-bit arithmetic.
#include "tests/gpu/engine/inputs.h"

namespace segops::testing {
namespace {

SEGOPS_TEST(ALongSumStaysAccurate, 1) {
  constexpr int64_t kCount = 3'000'000;
  const SegmentEntries entries{in.Array("segment_ids", List(kCount)), {}, {}, true};
  const Table table{in.Floats(std::vector<float>(kCount, 0.1f), 1)};
  const Outcome outcome = Compare([&](Engine& engine, Outputs& out) {
    return engine.SegmentReduce(entries, {}, table, out.Get(0, DType::kFloat32, 1));
  });
  EXPECT(outcome.status.ok());
}

// Runs that begin and end anywhere among three levels of windows.
SEGOPS_TEST(LongRuns, 6) {
  constexpr int64_t kCount = 400'000, kRows = 50;
  const int64_t cols = in.Pick({1, 6, 8});
  List splits = in.Sorted({0, in.Below(5000), in.Below(kCount), kCount - in.Below(200), kCount});
  Bags bags;
  bags.layout = Bags::Layout::kRagged;
  bags.num_bags = 4;
  bags.partition = in.Array("row_splits", splits);
  bags.ids = in.Array("ids", in.Ids(kCount, kRows));
  bags.filter.padding_id = 3;
  const Table table{in.Values(DType::kFloat64, kRows, cols)};
  const SegmentEntries entries{bags.ids, in.Array("indices", in.Ids(kCount, kRows)),
                               in.MaybeWeights(table.dtype, kCount, in.HeadsOf(cols))};
  EXPECT(Compare([&](Engine& engine, Outputs& out) {
           SEGOPS_TRY(engine.EmbeddingBag(bags, {Combiner::kMean}, table,
                                          out.Get(0, table.dtype, 4, cols)));
           return engine.SegmentReduce(entries, {Combiner::kMean}, table,
                                       out.Get(1, table.dtype, kRows, cols));
         }).status.ok());
}

// Windows of the usual length would take 80 MB.
SEGOPS_TEST(SlowWideRowsInBoundedScratch, 1) {
  constexpr int64_t kCount = 5000, kCols = 1 << 19;
  const SegmentEntries entries{
      in.Array("segment_ids", List(kCount)), in.Array("indices", in.Ids(kCount, 2)), {}, true};
  const Table table{in.Values(DType::kFloat32, 2, kCols)};
  const Outcome outcome = Compare([&](Engine& engine, Outputs& out) {
    return engine.SegmentReduce(entries, {}, table, out.Get(0, table.dtype, 1, kCols));
  });
  EXPECT(outcome.status.ok() && outcome.scratch_bytes < 64 << 20);
}

SEGOPS_TEST(SortsAndSumsOf64BitIntegers, 1) {
  constexpr int64_t kCount = 20'000;
  const SegmentEntries entries{in.Array("segment_ids", List(kCount)),
                               in.Array("indices", in.Ids(kCount, 1LL << 40))};
  EXPECT(Compare([&](Engine& engine, Outputs& out) {
           const auto allocate = [&](int64_t size, void** rows, Matrix*) {
             *rows = out.Integers(0, size);
             return Status();
           };
           return engine.UniqueRows(entries, 1LL << 40, allocate, out.Integers(1, kCount));
         }).status.ok());

  // Jobs need these sums only past 2^31 entries.
  int64_t* values = in.blocks().Copy(List(kCount, 1LL << 33));
  const Stream stream = NewStream();
  gpu::Workspace workspace;
  EXPECT(gpu::PrefixSum(stream.get(), values, kCount, 8, &workspace).ok());
  workspace.data = in.blocks().Allocate(workspace.bytes);
  EXPECT(gpu::PrefixSum(stream.get(), values, kCount, 8, &workspace).ok());
  EXPECT(gpu::Synchronize(stream.get()).ok() && values[kCount - 1] == kCount << 33);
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
  EXPECT(ordered.scratch_bytes < unordered.scratch_bytes);
  coordinates[5] = 4;
  EXPECT(!reduce(coordinates).status.ok());
}

SEGOPS_TEST(RowsPast32Bits, 1) {
  constexpr int64_t kRows = (1LL << 32) + 5, kCols = 2;
  const Matrix variable{DType::kFloat32, in.blocks().Reserve(kRows * kCols * 4), kRows, kCols};
  for (int64_t row : List{kRows - 1, 4, 1LL << 31}) std::fill_n(variable.row_as<float>(row), 2, 0);
  const IndexArray rows = in.Array("indices", {kRows - 1, 4, 1LL << 31, kRows - 1});
  const ConstMatrix grad = in.Floats({1, 2, 3, 4, 5, 6, 7, 8}, kCols), step = in.Floats({-1}, 1);
  const Outcome updated = RunOnGpu([&](Engine& engine, Outputs&) {
    return engine.UpdateRows({{UpdateRules::At(0), step.data, {}, variable, {}}, rows, grad});
  });
  EXPECT(updated.status.ok() && updated.scratch_bytes < 100'000);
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

// Takes minutes, so pytest leaves it out.
SEGOPS_TEST(SlowEntriesPast31Bits, 1) {
  constexpr int64_t kCount = (1LL << 31) + 1000;
  char* ids = static_cast<char*>(std::memset(in.blocks().Reserve(2 * kCount), 0, 2 * kCount));
  char* values = static_cast<char*>(std::memset(in.blocks().Reserve(kCount), 0, kCount));
  std::fill_n(reinterpret_cast<int16_t*>(ids) + kCount - 300, 300, 1);
  values[5] = 1;
  values[kCount - 301] = 2;
  values[kCount - 1] = 4;
  const Outcome outcome = RunOnGpu([&](Engine& engine, Outputs& out) {
    return engine.SegmentReduce({{ids, kCount, 2}, {}, {}, true}, {},
                                {{DType::kInt8, values, kCount, 1}}, out.Get(0, DType::kInt8, 2));
  });
  const char* sums = outcome.outputs.all().at(0).data;
  EXPECT(outcome.status.ok() && sums[0] == 3 && sums[1] == 4);
}

}  // namespace
}  // namespace segops::testing
