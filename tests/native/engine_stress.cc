// Runs every CPU job on random input, for the sanitizers. Each must give the same bytes on one
// thread and on several, and must refuse the input once one index is spoilt. The Python tests check
// the values. Usage: engine_stress ROUNDS
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <string>

#include "cc/bindings/standalone_context.h"
#include "cc/cpu/engine.h"
#include "cc/cpu/grouping/unique.h"
#include "cc/cpu/jobs/gather_nd.h"
#include "cc/cpu/jobs/segment_join.h"
#include "tests/native/random_inputs.h"

// Highway's debug checks call this, from the library that is not linked.
void hwy::Abort(const char* file, int line, const char*, ...) {
  std::fprintf(stderr, "a Highway check failed at %s:%d\n", file, line);
  std::abort();
}

namespace segops {
namespace {

constexpr DType kInt64 = DType::kInt64;

struct Run {
  Run(Isa isa, int threads) : context(isa, threads) {}

  Array& Output(DType dtype, int64_t rows, int64_t cols) {
    return outputs.emplace_back(dtype, rows, cols);
  }

  StandaloneContext context;
  CpuEngine engine{context};
  std::deque<Array> outputs;
};

struct Text : std::string {
  void resize_uninitialized(size_t size) { resize(size); }
  char* mdata() { return data(); }
};

class Round {
 public:
  explicit Round(int seed) : seed_(seed), random_(seed) {}

  bool Passes() {
    Segments();
    Lookups();
    Tuples();
    Join();
    return passed_;
  }

 private:
  void Check(const char* name, Indices* spoilt, FunctionRef<Status(Run&)> job) {
    Run alone(isa_, 1), shared(isa_, 4), refused(isa_, 4);
    bool ok = job(alone).ok() && job(shared).ok() && alone.outputs == shared.outputs;
    if (spoilt != nullptr && spoilt->view().size > 0) {
      const int64_t position = random_.Below(spoilt->view().size), was = spoilt->view()[position];
      spoilt->Set(position, (uint64_t{1} << (8 * spoilt->view().element_size - 1)) - 1);
      ok &= job(refused).code() == Status::Code::kInvalidArgument;
      spoilt->Set(position, was);
    }
    if (!ok) std::printf("%s failed in round %d\n", name, seed_);
    passed_ &= ok;
  }

  Combiner AnyCombiner(int weight_size) {
    for (;;) {
      const auto combiner = static_cast<Combiner>(random_.Below(6));
      if (CheckReduction({combiner}, dtype_, weight_size).ok()) return combiner;
    }
  }

  Weights WeightsOf(const Array& factors) const {
    return weight_size_ == 0 ? Weights()
                             : Weights{factors.in().data, weight_size_, factors.in().cols};
  }

  // A copy of the table, and its slots.
  UpdateTarget NewTarget(Run& run) {
    const auto copy = [&] { return run.outputs.emplace_back(table_).out(); };
    UpdateTarget target{UpdateRules::At(seed_ % UpdateRules::kCount),
                        step_size_.in().data,
                        {0.1, 0.1, 0.1, 0.1, 0.1},
                        copy(),
                        {copy(), copy(), copy()}};
    for (int s = 0; SizeOf(dtype_) == 2 && seed_ % 2 == 0 && s < kMaxSlots; ++s) {
      target.slots[s] = run.Output(DType::kFloat32, num_rows_, cols_).out();
      passed_ &= run.engine.Convert(table_.in(), target.slots[s]).ok();
      target.rounding = RandomRounding{1};
    }
    const Matrix row_slot = run.Output(ComputeType(dtype_), num_rows_, 1).out();
    std::fill_n(row_slot.data, row_slot.rows * row_slot.row_bytes(), 0);
    target.row_slot = row_slot.data;
    return target;
  }

  void ManyTables(Bags bags, Indices* spoilt) {
    const int64_t shape[] = {count_};
    bags.default_id = {};
    Bags single{
        Bags::Layout::kPadded, rows_.view(), {}, {}, {shape, 1}, count_, {}, bags.filter, {}};
    single.filter.positive_weights_only = false;
    Check("LookUpFeatures", spoilt, [&](Run& run) {
      const Matrix both = run.Output(dtype_, bags.num_bags, 2 * cols_).out();
      const FeatureLookup features[] = {
          {"a", bags, Combiner::kMean, {table_.in()}, both.columns(0, cols_)},
          {"b", single, Combiner::kSum, {table_.in()}, run.Output(dtype_, count_, cols_).out()},
          {"c", bags, Combiner::kMax, {table_.in()}, both.columns(cols_, cols_)}};
      return run.engine.LookUpFeatures({features, 3});
    });
    Check("HashKeys", nullptr, [&](Run& run) {
      const KeyHashing arrays[] = {
          {rows_.view(), 1000, 0, run.Output(kInt64, count_, 1).integers()}};
      return run.engine.HashKeys({arrays, 1});
    });
    const Array of_bags = Array(dtype_, bags.num_bags, 2 * cols_).Fill(random_);
    const Array of_ids = Array(dtype_, count_, cols_).Fill(random_);
    const GradientTerm terms[] = {{bags, Combiner::kSqrtN, of_bags.in().columns(cols_, cols_)},
                                  {single, Combiner::kMean, of_ids.in()}};
    Check("UpdateTables", spoilt, [&](Run& run) {
      const float narrow = 8;
      const double wide = 8;
      const void* divisor =
          terms[0].grads.dtype == DType::kFloat64 ? static_cast<const void*>(&wide) : &narrow;
      const TableUpdate updates[] = {{NewTarget(run), "a", {terms, 1}},
                                     {NewTarget(run), "b", {terms + 1, 1}},
                                     {NewTarget(run), "c", {terms, 2}, divisor}};
      return run.engine.UpdateTables({updates, 3});
    });
  }

  void Segments() {
    const bool sorted = random_.OneIn(2), gathers = random_.OneIn(2);
    std::vector<int64_t> values = random_.Skewed(count_, segments_);
    if (sorted) std::sort(values.begin(), values.end());
    for (int64_t& id : values) id = !sorted && random_.OneIn(30) ? -1 : id;
    Indices ids(values, index_size_);
    const int64_t heads = cols_ % 2 == 0 && random_.OneIn(3) ? 2 : 1;
    const Array factors = Array(ComputeType(dtype_), count_, heads).Fill(random_);
    const Weights weights = WeightsOf(factors);
    const Array data = Array(dtype_, count_, cols_).Fill(random_);
    const Array grad = Array(dtype_, segments_, cols_).Fill(random_);
    const SegmentEntries entries{ids.view(), rows_.view(), weights};
    const Combiner combiner = AnyCombiner(weight_size_);

    Check("SegmentReduce", &ids, [&](Run& run) {
      return run.engine.SegmentReduce(
          {ids.view(), gathers ? rows_.view() : IndexArray(), weights, sorted}, {combiner},
          {gathers ? table_.in() : data.in()}, run.Output(dtype_, segments_, cols_).out());
    });
    Check("TransposedSum", &ids, [&](Run& run) {
      return run.engine.TransposedSum(entries, grad.in(),
                                      run.Output(dtype_, num_rows_, cols_).out());
    });
    Check("SparseTransposedSum and UniqueRows", &ids, [&](Run& run) {
      const auto allocate = [&](int64_t count, void** rows, Matrix* sums) {
        *rows = run.Output(DType::kInt8, count, rows_.view().element_size).data();
        if (sums != nullptr) *sums = run.Output(dtype_, count, cols_).out();
        return Status();
      };
      SEGOPS_TRY(run.engine.SparseTransposedSum(entries, grad.in(), num_rows_, allocate));
      return run.engine.UniqueRows(entries, num_rows_, allocate,
                                   run.Output(kInt64, count_, 1).integers());
    });
    Check("MakePlan", &ids, [&](Run& run) {
      int64_t* offsets = run.Output(kInt64, segments_ + 1, 1).integers();
      int64_t* order = run.Output(kInt64, count_, 1).integers();
      SEGOPS_TRY(run.engine.MakePlan(ids.view(), segments_, offsets, order));
      std::vector<int64_t> rows(count_, -1);
      for (int64_t i = 0; i < offsets[segments_]; ++i) rows[i] = entries.rows[order[i]];
      const PreparedPlan plan{offsets, order, rows.data(), nullptr};
      const SegmentEntries prepared{entries.segment_ids, entries.rows, entries.weights, false,
                                    &plan};
      SEGOPS_TRY(run.engine.SegmentReduce(prepared, {}, {table_.in()},
                                          run.Output(dtype_, segments_, cols_).out()));
      if (!IsFloat(dtype_)) return Status();
      return run.engine.EntryDots(prepared, 1, {table_.in()}, grad.in(),
                                  run.Output(ComputeType(dtype_), count_, 1).data());
    });
    if (IsInteger(dtype_)) {
      Check("a mean that gives floats", &ids, [&](Run& run) {
        return run.engine.SegmentReduce({ids.view()}, {Combiner::kMean}, {data.in()},
                                        run.Output(QuotientType(dtype_), segments_, cols_).out());
      });
    }
    if (!IsFloat(dtype_)) return;

    Check("EntryDots", &ids, [&](Run& run) {
      return run.engine.EntryDots(entries, heads, {table_.in()}, grad.in(),
                                  run.Output(ComputeType(dtype_), count_, heads).data());
    });
    Check("UpdateRows", gathers ? &ids : &rows_, [&](Run& run) {
      RowUpdate update{NewTarget(run), rows_.view(), gathers ? grad.in() : data.in()};
      if (gathers) update.segment_ids = ids.view();
      if (gathers) update.weights = {weights.data, weight_size_};
      return run.engine.UpdateRows(update);
    });
    if (SizeOf(dtype_) == 2) {
      return Check("Convert", nullptr, [&](Run& run) {
        const Matrix wide = run.Output(DType::kFloat32, count_, cols_).out();
        SEGOPS_TRY(run.engine.Convert(data.in(), wide));
        return run.engine.Convert(wide.view(), run.Output(dtype_, count_, cols_).out());
      });
    }

    Check("weighted extrema, and a weight for each column", &ids, [&](Run& run) {
      const Matrix largest = run.Output(dtype_, segments_, cols_).out();
      SegmentEntries own{
          ids.view(), rows_.view(), {data.in().data, static_cast<int>(SizeOf(dtype_))}};
      if (cols_ == 0) own.weights = {};
      SEGOPS_TRY(run.engine.SegmentReduce(own, {Combiner::kMax}, {table_.in()}, largest));
      if (cols_ == 0) return Status();
      SEGOPS_TRY(run.engine.WeightedExtremaGradient(own, table_.in(), largest.view(), grad.in(),
                                                    run.Output(dtype_, num_rows_, cols_).out(),
                                                    run.Output(dtype_, count_, 1).data()));
      own.weights.heads = cols_;
      SEGOPS_TRY(run.engine.SegmentReduce(own, {}, {table_.in()}, largest));
      return run.engine.EntryDots(own, cols_, {table_.in()}, grad.in(),
                                  run.Output(dtype_, count_, cols_).data());
    });
    Check("SoftmaxGradient", &ids, [&](Run& run) {
      return run.engine.SoftmaxGradient(ids.view(), segments_, data.in(), data.in(),
                                        run.Output(dtype_, count_, cols_).out());
    });
    Check("SegmentSoftmax", &ids, [&](Run& run) {
      return run.engine.SegmentSoftmax(ids.view(), segments_, data.in(),
                                       run.Output(dtype_, count_, cols_).out());
    });
    Check("DivideByCounts", &ids, [&](Run& run) {
      return run.engine.DivideByCounts(ids.view(), Combiner::kMean, grad.in(),
                                       run.Output(dtype_, segments_, cols_).out());
    });
    Check("ExtremaGradient", &ids, [&](Run& run) {
      SEGOPS_TRY(run.engine.ExtremaGradient({ids.view()}, data.in(), grad.in(), grad.in(),
                                            run.Output(dtype_, count_, cols_).out()));
      return run.engine.ExtremaGradient({ids.view(), rows_.view()}, table_.in(), grad.in(),
                                        grad.in(), run.Output(dtype_, num_rows_, cols_).out());
    });
    const std::vector<ConstMatrix> directions(random_.Below(3), data.in());
    Check("ExclusiveProduct", &ids, [&](Run& run) {
      return run.engine.ExclusiveProduct(ids.view(), segments_, data.in(), directions,
                                         run.Output(dtype_, count_, cols_).out());
    });
  }

  void Lookups() {
    std::vector<int64_t> bounds = random_.Skewed(segments_ + 1, count_ + 1);
    bounds[0] = 0;
    bounds[1] = count_;
    std::sort(bounds.begin(), bounds.end());
    Indices splits(bounds, random_.OneIn(2) ? 4 : 8);
    const Array factors = Array(ComputeType(dtype_), count_, 1).Fill(random_);
    const int64_t shape[] = {segments_};
    Bags bags{Bags::Layout::kRagged,
              rows_.view(),
              splits.view(),
              {},
              {shape, 1},
              segments_,
              WeightsOf(factors),
              {},
              {}};
    if (random_.OneIn(2)) bags.filter.padding_id = 0;
    if (random_.OneIn(2)) bags.default_id = num_rows_ - 1;
    Reduction reduction{AnyCombiner(weight_size_)};
    if (IsFloat(dtype_) && random_.OneIn(3)) reduction.max_norm = 2;
    const ConstMatrix whole = table_.in();
    const Table::Shard shards[] = {{whole.data, 0}, {whole.row(num_rows_ / 2), num_rows_ / 2}};
    const Table table{whole, {shards, random_.OneIn(3) ? 2 : 0}};

    Check("EmbeddingBag", random_.OneIn(2) ? &splits : &rows_, [&](Run& run) {
      SEGOPS_TRY(run.engine.BagOfEachId(bags, run.Output(kInt64, count_, 1).integers()));
      return run.engine.EmbeddingBag(bags, reduction, table,
                                     run.Output(dtype_, segments_, cols_).out());
    });
    if (IsFloat(dtype_)) ManyTables(bags, &rows_);
    Check("ListInOrderOfAppearance", nullptr, [&](Run& run) {
      return ListInOrderOfAppearance(
          run.context, rows_.view(), run.Output(kInt64, count_, 1).data(), 8,
          [&](int64_t count, void** distinct) {
            *distinct = run.Output(DType::kInt8, count, rows_.view().element_size).data();
            return Status();
          });
    });
    if (count_ == 0) return;
    Check("GatherAlongAxis", &rows_, [&](Run& run) {
      return GatherAlongAxis(run.context, {rows_.view(), 1, 1, num_rows_, whole.row_bytes()},
                             whole.data, run.Output(dtype_, count_, cols_).data());
    });
  }

  void Tuples() {
    const int64_t rank = 1 + random_.Below(4);
    std::vector<int64_t> shape, coordinates, bounds;
    AxisReduction axes{{}, random_.OneIn(2)};
    int64_t cells = 1, kept_cells = 1;
    for (int64_t axis = 0; axis < rank; ++axis) {
      cells *= shape.emplace_back(1 + random_.Below(9));
      axes.reduced.push_back(random_.OneIn(2));
      kept_cells *= axes.reduced.back() ? 1 : shape.back();
    }
    for (int64_t i = 0; i < count_ * rank; ++i)
      coordinates.push_back(random_.Below(shape[i % rank]));
    Indices tuples(coordinates, index_size_, {count_, rank}),
        indices(coordinates, 8, {count_, rank});
    const SparseIndices input{indices.view(), shape};
    const Array params = Array(DType::kInt8, cells, cols_).Fill(random_);
    const Array values = Array(dtype_, count_, 1).Fill(random_);

    Check("GatherSlices", &tuples, [&](Run& run) {
      return run.engine.GatherSlices({shape, tuples.view(), 0, false}, params.in().data, cols_,
                                     run.Output(DType::kInt8, count_, cols_).data());
    });
    Check("SparseReduce", &indices, [&](Run& run) {
      SEGOPS_TRY(run.engine.SparseReduceToDense(input, axes, Combiner::kSum, values.in(),
                                                run.Output(dtype_, kept_cells, 1).out()));
      return run.engine.SparseReduceTargets(input, axes, true,
                                            run.Output(kInt64, count_, 1).integers());
    });
    Check("SparseReduceToSparse", &indices, [&](Run& run) {
      return run.engine.SparseReduceToSparse(
          input, axes, Combiner::kSum, values.in(),
          [&](int64_t count, int64_t** out_indices, Matrix* out) {
            *out_indices = run.Output(kInt64, count, axes.OutputShape(shape).rank()).integers();
            *out = run.Output(dtype_, count, 1).out();
            return Status();
          });
    });
    const int64_t parts = 1 + random_.Below(shape[0]);
    Check("SplitEntries", &indices, [&](Run& run) {
      SEGOPS_TRY(SplitBounds(shape[0], parts, {}, &bounds));
      return run.engine.SplitEntries(
          input, 0, bounds, {values.in().data, SizeOf(dtype_)},
          [&](int64_t, int64_t count, int64_t** out_indices, char** out) {
            *out_indices = run.Output(kInt64, count, rank).integers();
            *out = run.Output(dtype_, count, 1).data();
            return Status();
          });
    });
  }

  void Join() {
    std::vector<Text> words(count_);
    for (Text& word : words) word.assign(random_.Below(40), 'a' + random_.Below(26));
    const std::string separator(random_.Below(3), '-');
    Check("SegmentJoin", &rows_, [&](Run& run) {
      std::vector<Text> joined(num_rows_);
      SEGOPS_TRY(SegmentJoin(run.context, rows_.view(), num_rows_, words.data(), 1, separator)
                     .Run(joined.data()));
      for (const Text& text : joined) {
        std::copy(text.begin(), text.end(), run.Output(DType::kInt8, text.size(), 1).data());
      }
      return Status();
    });
  }

  const int seed_;
  Random random_;
  bool passed_ = true;
  const Isa isa_ = SupportedIsas()[random_.Below(SupportedIsas().size())];
  const DType dtype_ = static_cast<DType>(random_.Below(random_.OneIn(2) ? 14 : 4));
  const int64_t cols_ = 1 + random_.Below(random_.OneIn(2) ? 3 : random_.OneIn(2) ? 20 : 140);
  // One round in twelve is large enough for threads, even in a scatter.
  const int64_t count_ = random_.Below(random_.OneIn(12) ? 2'400'000 / (cols_ + 8) : 600);
  const int64_t segments_ =
      1 + random_.Below(random_.OneIn(2) ? 6 : std::min<int64_t>(30'000, 300'000 / cols_));
  const int64_t num_rows_ = 1 + random_.Below(random_.OneIn(2) ? 50 : 100'000 / cols_);
  const int index_size_ = 2 << random_.Below(3);
  const int weight_size_ = IsFloat(dtype_) && random_.OneIn(2) ? SizeOf(ComputeType(dtype_)) : 0;
  const Array table_ = Array(dtype_, num_rows_, cols_).Fill(random_);
  const Array step_size_ = Array(ComputeType(dtype_), 1, kMaxStepSizes).Fill(random_);
  Indices rows_{random_.Skewed(count_, num_rows_), std::max(index_size_, 4)};
};

}  // namespace
}  // namespace segops

int main(int, char** arguments) {
  const int rounds = std::atoi(arguments[1]);
  int failures = 0;
  for (int seed = 0; seed < rounds; ++seed) failures += !segops::Round(seed).Passes();
  std::printf("%d rounds, %d failed\n", rounds, failures);
  return failures != 0;
}
