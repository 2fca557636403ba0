// Stopping an op and running it again: several jobs in one op, no reports, and lack of memory.
#include "tests/gpu/engine/inputs.h"

namespace segops::testing {
namespace {

// Three table gradients, each of which waits for its size. `out` holds each one's rows and values.
Job ThreeGradients(Inputs& in) {
  std::vector<SegmentEntries> features;
  for (int i = 0; i < 3; ++i) features.push_back(in.Entries(100, 7, 30));
  const ConstMatrix grad = in.Values(DType::kFloat32, 7, 4);
  return [=](Engine& engine, Outputs& out) {
    for (int i = 0; i < 3; ++i) {
      const auto allocate = [&](int64_t count, void** rows, Matrix* values) {
        const bool narrow = features[i].rows.element_size == 4;
        *rows = out.Get(2 * i, narrow ? DType::kInt32 : DType::kInt64, count).data;
        *values = out.Get(2 * i + 1, grad.dtype, count, grad.cols);
        return Status();
      };
      SEGOPS_TRY(engine.SparseTransposedSum(features[i], grad, 30, allocate));
    }
    return Status();
  };
}

SEGOPS_TEST(AnOpMayRunSeveralJobs, 100) {
  const Outcome outcome = Compare(ThreeGradients(in));
  EXPECT(!outcome.status.ok() || outcome.waits == 3);
}

SEGOPS_TEST(AnyAllocationMayFail, 10) {
  const Job job = ThreeGradients(in);
  Options options;
  for (options.failing_allocation = 0;; ++options.failing_allocation) {
    if (RunOnGpu(job, options).status.code() != Status::Code::kOutOfMemory) break;
  }
  EXPECT(options.failing_allocation > 8);
  Compare(job, options);  // The op made fewer allocations, and did not overlook the failure.
}

// Malformed splits and indices go unreported, but must not lead a kernel astray.
SEGOPS_TEST(IgnoringBadIdsNeverWaits, kSeeds) {
  const Table table{in.Values(DType::kFloat32, 20, in.Width())};
  Bags bags = in.BagsOf(in.Count(), 30, table.dtype);
  bags.filter = {0, table.rows - 1};
  if (bags.layout == Bags::Layout::kRagged) {
    const int64_t count = bags.ids.size;
    bags.partition =
        in.Array("row_splits", in.Spoiled(in.Ids(bags.num_bags + 1, 2 * count), count));
  }
  const auto job = [&](Engine& engine, Outputs& out) {
    SEGOPS_TRY(engine.BagOfEachId(bags, out.Integers(1, bags.ids.size)));
    return engine.EmbeddingBag(bags, {Combiner::kMean}, table,
                               out.Get(0, table.dtype, bags.num_bags, table.cols));
  };
  const Outcome outcome = RunOnGpu(job, {false, /*reports_bad_values=*/false});
  EXPECT(outcome.status.ok() && outcome.waits == 0);
}

SEGOPS_TEST(ATableThatChangesBetweenRunsIsRefused, 1) {
  const SegmentEntries entries{in.Array("segment_ids", List(100)),
                               in.Array("rows", List(100), {}, 8)};
  const ConstMatrix narrow = in.Values(DType::kFloat32, 1, 3), wide = in.Values(narrow.dtype, 1, 5);
  int runs = 0;
  const Outcome outcome = RunOnGpu([&](Engine& engine, Outputs& out) {
    const Table table{++runs == 1 ? narrow : wide};
    SEGOPS_TRY(engine.SegmentReduce(entries, {}, table, out.Get(runs, table.dtype, 1, table.cols)));
    int64_t size;
    return engine.CountSortedSegments(entries, 1, &size);
  });
  EXPECT(outcome.status.code() == Status::Code::kFailedPrecondition);
}

}  // namespace
}  // namespace segops::testing
