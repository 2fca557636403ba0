// Optimizers' steps on random input, against the CPU. Bad input must leave everything unchanged.
#include "tests/gpu/engine/inputs.h"

namespace segops::testing {
namespace {

// A variable and its slots, of which each run gets its own copy.
class RandomTarget {
 public:
  RandomTarget(Inputs& in, DType dtype, UpdateRule rule)
      : variable(in.Values(dtype, in.Size(), in.Width())),
        slot_(Filled(in, in.OneIn(2) ? dtype : ComputeType(dtype), variable.rows, variable.cols)),
        row_slot_(Filled(in, ComputeType(dtype), variable.rows, 1)),
        target_{rule, Number(in, dtype, 0.25), {1e-3, 0.125, 0.0625, 0.5, 0.25}, {}, {}} {
    if (in.OneIn(2)) target_.rounding = RandomRounding{1.0 * in.Below(1000)};
    if (in.OneIn(4)) target_.rounding = RandomRounding{5, in.blocks().Copy<double>({7})};
  }

  // As many as a step has sizes, in the compute type.
  static const void* Number(Inputs& in, DType dtype, double value) {
    char* data = in.blocks().Allocate(kMaxStepSizes * sizeof(double));
    for (int i = 0; i < kMaxStepSizes; ++i) Write(ComputeType(dtype), data, i, value);
    return data;
  }

  UpdateTarget In(Outputs& out, int table) const {
    UpdateTarget target = target_;
    int number = table * (kMaxSlots + 2);
    target.variable = out.Get(number++, variable);
    for (int s = 0; s < target.rule.slots; ++s) target.slots[s] = out.Get(number++, slot_);
    target.row_slot = out.Get(number, row_slot_).data;
    return target;
  }

  const ConstMatrix variable;

 private:
  static ConstMatrix Filled(Inputs& in, DType dtype, int64_t rows, int64_t cols) {
    char* data = in.blocks().Allocate(rows * cols * SizeOf(dtype));
    for (int64_t i = 0; i < rows * cols; ++i) Write(dtype, data, i, in.Below(8) / 4.0);
    return {dtype, data, rows, cols};
  }

  const ConstMatrix slot_, row_slot_;
  UpdateTarget target_;
};

UpdateRule AnyRule(Inputs& in) { return UpdateRules::At(in.Below(UpdateRules::kCount)); }

SEGOPS_TEST(UpdateRows, 3 * kSeeds) {
  const DType dtype = in.Float();
  // The CPU rounds a row's summed gradient to the variable's type, so halves get short sums.
  const int64_t count = dtype < DType::kFloat32 ? in.Below(40) : in.Count();
  const RandomTarget target(in, dtype, AnyRule(in));
  const int64_t rows = target.variable.rows, cols = target.variable.cols;
  RowUpdate update{{},
                   in.Array("indices", in.Spoiled(in.Ids(count, rows), rows)),
                   in.Values(dtype, count, cols)};
  if (in.OneIn(2)) {
    update.grads = in.Values(dtype, in.Size(), cols);
    update.segment_ids = in.Entries(count, update.grads.rows, {}).segment_ids;
    update.weights = in.MaybeWeights(dtype, count, 1);
  }
  const auto job = [&](Engine& engine, Outputs& out) {
    static_cast<UpdateTarget&>(update) = target.In(out, 0);
    return engine.UpdateRows(update);
  };
  const Outcome outcome = Compare(job, {in.OneIn(6), true, /*compares_after_errors=*/true});
  EXPECT(!outcome.status.ok() || outcome.waits <= 1);
}

// Gradients are powers of two, and here and there zero, so their sums are exact in a half type.
SEGOPS_TEST(HalfRowsWithManyEntries, 40) {
  const DType dtype = in.Pick({DType::kFloat16, DType::kBFloat16});
  const RandomTarget target(in, dtype, AnyRule(in));
  const int64_t rows = target.variable.rows, cols = target.variable.cols, count = 1000;
  const Matrix grads{dtype, in.blocks().Allocate(2 * count * cols), count, cols};
  for (int64_t i = 0; i < count * cols; ++i) Write(dtype, grads.data, i, in.OneIn(20) / 8.0);
  const IndexArray ids = in.Array("indices", in.Ids(count, rows));
  Compare([&](Engine& engine, Outputs& out) {
    return engine.UpdateRows({target.In(out, 0), ids, grads.view()});
  });
}

GradientTerm RandomTerm(Inputs& in, const ConstMatrix& variable, bool divides) {
  const int64_t count = in.Count(), margin = in.Pick({0, 0, 1, 4});
  GradientTerm term{in.BagsOf(count, variable.rows, variable.dtype), Combiner::kSum, {}};
  int64_t num_bags = term.bags.num_bags;
  if (in.OneIn(4)) {
    const SegmentEntries entries = in.Entries(count, num_bags, variable.rows);
    term.bags = {};
    term.bags.ids = entries.rows;
    term.bags.num_bags = count;
    term.bags.weights = in.MaybeWeights(variable.dtype, count, 1);
    term.segment_ids = entries.segment_ids;
  } else if (divides) {
    term.combiner = static_cast<Combiner>(in.Below(3));
  }
  term.grads =
      in.Values(variable.dtype, num_bags, margin + variable.cols).columns(margin, variable.cols);
  return term;
}

SEGOPS_TEST(UpdateTables, kSeeds) {
  // Quotients are inexact, so their sums are only comparable in the widest type.
  const DType dtype = in.Native();
  const bool divides = dtype == DType::kFloat64;
  const UpdateRule rule = divides ? UpdateRules::At(in.Below(3)) : AnyRule(in);
  const int num_tables = in.Pick({1, 2, 5});
  in.SpoilLessOften(2 * num_tables);
  std::vector<RandomTarget> targets;
  std::vector<std::vector<GradientTerm>> terms(num_tables);
  for (std::vector<GradientTerm>& own : terms) {
    const ConstMatrix variable = targets.emplace_back(in, dtype, rule).variable;
    own.resize(in.Pick({0, 1, 1, 1, 2, 3}));
    for (GradientTerm& term : own) term = RandomTerm(in, variable, divides);
  }
  const void* divisor = in.OneIn(3) ? RandomTarget::Number(in, dtype, 4) : nullptr;
  const auto job = [&](Engine& engine, Outputs& out) {
    std::vector<TableUpdate> updates;
    for (int t = 0; t < num_tables; ++t) {
      updates.push_back(
          {targets[t].In(out, t), std::string_view("abcde").substr(t, 1), terms[t], divisor});
    }
    return engine.UpdateTables(updates);
  };
  EXPECT(Compare(job, {in.OneIn(6), true, /*compares_after_errors=*/true}).waits <= 2);
}

SEGOPS_TEST(UpdateByWeightedMeansInFloat32, 1) {
  const ConstMatrix variable = in.Floats(std::vector<float>(8), 4);
  GradientTerm term{{}, Combiner::kMean, in.Floats({1, 2, 3, 4}, 4)};
  term.bags.ids = in.Array("ids", in.Ids(256, 2));
  term.bags.num_bags = 1;
  term.bags.weights = {in.Floats(std::vector<float>(256, 2), 1).data, sizeof(float)};
  const void* step = RandomTarget::Number(in, variable.dtype, 1);
  const Outcome outcome = Compare([&](Engine& engine, Outputs& out) {
    const TableUpdate update{
        {UpdateRules::At(0), step, {}, out.Get(0, variable), {}}, "a", {&term, 1}};
    return engine.UpdateTables({&update, 1});
  });
  const float* rows = outcome.outputs.all().at(0).row_as<float>(0);
  EXPECT(rows[3] + rows[7] == -4);
}

}  // namespace
}  // namespace segops::testing
