#include "cuda/bags.h"
#include "cuda/engine.h"
#include "cuda/reduce.h"

namespace segops::gpu {
namespace {

struct NumberBags {
  struct Job {
    BagEntries entries;
    int64_t* bag_numbers;
  };
  static constexpr int kRegisters = 64;

  static int64_t Warps(const Job& job) { return job.entries.warps(); }

  static SEGOPS_DEVICE void Run(const Job& job, int64_t thread) {
    job.entries.ForEach(thread, [&](int64_t i, int64_t, int64_t bag) {
      job.bag_numbers[i] = job.entries.Keeps(job.entries.rows[i], i) ? bag : -1;
    });
  }
};

// Gives every bag the result of holding `id` alone.
void FillWithDefault(Execution& execution, int64_t id, const ReduceJob& job) {
  const Integers rows{execution.Upload<int64_t>({&id, 1}), sizeof(id)};
  char* row = execution.Scratch<char>(job.out.row_bytes());
  ReduceRuns(execution, {Runs::Even(1, 1), rows, job.table.rows}, job.reduction, job.table,
             {job.out.dtype, row, 1, job.out.cols});
  FillRows(execution, row, job.out);
}

// `jobs` lack only their entries, which come from the list of the same number.
Status LookUp(Execution& execution, Span<const BagsInTable> lists, Span<ReduceJob> jobs) {
  bool must_check = false, has_output = false;
  for (int64_t i = 0; i < lists.size(); ++i) {
    const Bags& bags = lists[i].bags;
    SEGOPS_TRY(
        CheckGpuReduction(jobs[i].reduction, jobs[i].table.dtype, bags.weights.element_size));
    must_check |= execution.MustCheck(!jobs[i].out.empty()) ||
                  (bags.default_id && !InRange(*bags.default_id, lists[i].num_rows));
    has_output |= !jobs[i].out.empty();
  }
  if (must_check) SEGOPS_TRY(CheckOnHost(execution, lists));
  if (!has_output) return {};

  std::vector<BagEntries> ordered;
  SEGOPS_TRY(PutInOrder(execution, lists, &ordered));
  for (int64_t i = 0; i < lists.size(); ++i) {
    const std::optional<int64_t> default_id = lists[i].bags.default_id;
    jobs[i].entries = ordered[i];
    jobs[i].skips_empty = default_id.has_value();
    if (default_id) FillWithDefault(execution, *default_id, jobs[i]);
  }
  ReduceRuns(execution, jobs);
  return {};
}

}  // namespace

Status GpuEngine::EmbeddingBag(const Bags& bags, const Reduction& reduction, const Table& table,
                               Matrix out) {
  const BagsInTable list{"", bags, table.rows};
  ReduceJob job{{}, reduction, table, out};
  return LookUp(execution_, {&list, 1}, {&job, 1});
}

Status GpuEngine::LookUpFeatures(Span<const FeatureLookup> features) {
  std::vector<BagsInTable> lists;
  std::vector<ReduceJob> jobs;
  for (const auto& [name, bags, combiner, table, out] : features) {
    lists.push_back({name, bags, table.rows});
    jobs.push_back({{}, {combiner}, table, out});
  }
  return LookUp(execution_, lists, jobs);
}

Status GpuEngine::BagOfEachId(const Bags& bags, int64_t* bag_numbers) {
  if (bags.ids.size == 0) return {};
  const BagsInTable list{"", bags, std::numeric_limits<int64_t>::max()};
  if (execution_.MustCheck(true)) SEGOPS_TRY(CheckOnHost(execution_, {&list, 1}));
  int* flag = bags.layout == Bags::Layout::kPadded ? nullptr : execution_.Flag();
  const NumberBags::Job job{BagEntries::Of(execution_, list, flag), bag_numbers};
  LaunchJobs<NumberBags>(execution_, {&job, 1});
  return {};
}

}  // namespace segops::gpu
