// The gradients of any number of tables, grouped by one sort. Each table's rows have a range of
// keys, so its entries lie together afterwards, at a place that the host knows.
//
//   table A, 3 rows: ids 2 0    table B: ids 1 1 0    keys 2 0 4 4 3  ->  0 2 | 3 4 4
#include <utility>

#include "cuda/bags.h"
#include "cuda/engine.h"
#include "cuda/floats.h"
#include "cuda/fold.h"
#include "cuda/grouping.h"
#include "cuda/update_rows.h"

namespace segops::gpu {
namespace {

// A fold of no columns, for the mass of each bag.
template <class T>
struct NoTerms {
  using Value = T;
  using Raw = T;
  static constexpr int kWidth = 1, kBatch = 4, kElementBytes = 0, kRegisters = 64;

  SEGOPS_DEVICE T Load(int64_t, const char*, int64_t) const { return 0; }
  SEGOPS_DEVICE T Get(T, int) const { return 0; }
};

struct StoreMasses {
  static constexpr int kRegisters = 0;

  double* masses;

  template <class Terms>
  SEGOPS_DEVICE void operator()(const FoldJob<Terms>& job, const Run& run, int64_t slice) const {
    const double mass = FoldRun<Fold::kAdd>(job, run, slice).tally.mass;
    if (run.key >= 0) masses[run.key] = mass;
  }
};

// Checks a term's entries, and writes the pair to sort for each: its row's key, and its bag counted
// through the table's terms. If the table has factors, the pair holds the entry's place instead.
template <class T>
struct KeyByRow {
  struct Job {
    BagEntries entries;
    Combiner combiner;
    const double* masses;  // Null where a bag's length is its mass.
    const T* divisor;
    int64_t first_key, key_of_dropped, first_bag, first_place;
    Integers keys, payloads, bags;
    T* factors;
  };
  static constexpr int kRegisters = 64;

  static int64_t Warps(const Job& job) { return job.entries.warps(); }

  static SEGOPS_DEVICE void Run(const Job& job, int64_t thread) {
    job.entries.ForEach(thread, [&](int64_t i, int64_t place, int64_t bag) {
      const int64_t row = job.entries.CheckedRow(place, bag);
      const int64_t payload = job.factors == nullptr ? job.first_bag + bag : job.first_place + i;
      job.keys.Set(i, row < 0 ? job.key_of_dropped : job.first_key + row);
      job.payloads.Set(i, row < 0 ? -1 : payload);
      if (row < 0 || job.factors == nullptr) return;
      job.bags.Set(i, job.first_bag + bag);
      job.factors[i] = Factor(job, place, bag);
    });
  }

  static SEGOPS_DEVICE T Factor(const Job& job, int64_t place, int64_t bag) {
    const BagEntries& entries = job.entries;
    T divisor = job.divisor == nullptr ? 1 : *job.divisor;
    if (Divides(job.combiner)) {
      divisor *= Divisor(job.combiner, job.masses != nullptr
                                           ? job.masses[bag]
                                           : entries.Begin(bag + 1) - entries.Begin(bag));
      if (divisor == 0) return 0;
    }
    const auto* weights = static_cast<const T*>(entries.weights.data);
    return (weights == nullptr ? 1 : weights[place]) / divisor;
  }
};

bool HasDivisors(const GradientTerm& term) {
  return Divides(term.combiner) && (term.bags.weights.present() || !term.bags.has_one_id_each());
}

std::vector<BagsInTable> ListsOf(Span<const TableUpdate> updates) {
  std::vector<BagsInTable> lists;
  for (const TableUpdate& update : updates) {
    for (const GradientTerm& term : update.terms) {
      lists.push_back(
          {update.name, term.bags, update.variable.rows, term.segment_ids, term.grads.rows});
    }
  }
  return lists;
}

// Where a table lies in the joint list.
struct Share {
  const TableUpdate& update;
  const BagEntries* terms;
  int64_t first = 0, count = 0, first_key = 0, num_bags = 0;
  bool drops = false, has_factors = false;
};

template <class T>
void UpdateShares(Execution& execution, const std::vector<Share>& shares, const KeyedEntries& keyed,
                  const int* flag) {
  std::vector<typename KeyByRow<T>::Job> keying;
  std::vector<SinkJob<NoTerms<T>, StoreMasses>> weighing;
  std::vector<SortedUpdate> updates;
  const bool any_factors =
      std::any_of(shares.begin(), shares.end(), [](const Share& own) { return own.has_factors; });
  const int64_t num_factors = any_factors ? keyed.grouping.count : 0;
  const Integers bags = Integers::Allocate(execution, num_factors, keyed.grouping.num_rows);
  T* factors = execution.Scratch<T>(num_factors);

  for (const Share& share : shares) {
    const TableUpdate& update = share.update;
    int64_t place = 0, first_bag = 0;
    for (int64_t t = 0; t < update.terms.size(); ++t) {
      const GradientTerm& term = update.terms[t];
      const BagEntries& entries = share.terms[t];
      double* masses = nullptr;
      if (HasDivisors(term) && (entries.weights.present() || !entries.filter.keeps_all())) {
        masses = execution.Scratch<double>(entries.num_keys);
        weighing.push_back({{{entries, {}, 0, term.combiner}, {}}, {masses}});
      }
      const int64_t first = share.first + place;
      keying.push_back({entries, HasDivisors(term) ? term.combiner : Combiner::kSum, masses,
                        static_cast<const T*>(update.divisor), share.first_key,
                        share.first_key + (share.drops ? update.variable.rows : 0), first_bag,
                        place, keyed.keys.from(first), keyed.payloads.from(first), bags.from(first),
                        share.has_factors ? factors + first : nullptr});
      place += entries.count, first_bag += entries.num_keys;
    }
  }
  FoldRuns<Fold::kAdd, ByBounds>(execution, weighing);
  LaunchJobs<KeyByRow<T>>(execution, keying);
  const SortedEntries sorted = Sort(execution, keyed);

  for (const Share& share : shares) {
    const TableUpdate& update = share.update;
    if (share.count == 0 || update.variable.empty()) continue;
    SortedEntries own{{share.count, update.variable.rows, sorted.keys.from(share.first)},
                      sorted.rows.from(share.first),
                      share.num_bags};
    own.origin = share.first_key;
    if (share.has_factors) {
      own.order = std::exchange(own.rows, bags.from(share.first));
      own.weights = {factors + share.first, sizeof(T)};
    }
    std::vector<ConstMatrix> grads;
    for (const GradientTerm& term : update.terms) grads.push_back(term.grads);
    updates.push_back({update, own, {execution, grads}});
  }
  UpdateSortedRows(execution, updates, flag);
}

}  // namespace

Status GpuEngine::UpdateTables(Span<const TableUpdate> given) {
  // A table without columns may have more rows than there are keys, and is only checked.
  std::vector<TableUpdate> updates;
  std::copy_if(given.begin(), given.end(), std::back_inserter(updates),
               [](const TableUpdate& update) { return update.variable.cols > 0; });
  for (const TableUpdate& update : given) {
    for (const GradientTerm& term : update.terms) {
      SEGOPS_TRY(CheckReduction({}, term.grads.dtype, term.bags.weights.element_size));
    }
  }
  if (execution_.MustCheck(static_cast<int64_t>(updates.size()) == given.size())) {
    SEGOPS_TRY(CheckOnHost(execution_, ListsOf(given)));
  }
  const std::vector<BagsInTable> lists = ListsOf(updates);
  if (lists.empty()) return {};
  std::vector<BagEntries> ordered;
  SEGOPS_TRY(PutInOrder(execution_, lists, &ordered));

  std::vector<Share> shares;
  const BagEntries* terms = ordered.data();
  Grouping all = Grouping::KeepingAll(0, 0);
  for (const TableUpdate& update : updates) {
    Share& share = shares.emplace_back(Share{update, terms, all.count, 0, all.num_keys});
    share.has_factors = update.divisor != nullptr;
    share.drops = update.variable.rows == 0;
    for (const GradientTerm& term : update.terms) {
      share.count += term.bags.ids.size;
      share.num_bags += term.grads.rows;
      share.drops |= term.segment_ids.present() || !term.bags.filter.keeps_all();
      share.has_factors |= term.bags.weights.present() || HasDivisors(term);
    }
    terms += update.terms.size();
    all.count += share.count;
    all.num_rows = std::max(all.num_rows, share.num_bags);
    all.num_keys += update.variable.rows + share.drops;
  }
  const KeyedEntries keyed = KeyedEntries::Allocate(execution_, all);
  VisitNative(updates[0].variable.dtype, [&](auto zero) {
    UpdateShares<decltype(zero)>(execution_, shares, keyed, ordered[0].flag);
  });
  return {};
}

Status GpuEngine::UpdateRows(const RowUpdate& update) {
  GradientTerm term{{}, Combiner::kSum, update.grads, update.segment_ids};
  term.bags.ids = update.rows;
  term.bags.num_bags = update.rows.size;
  term.bags.weights = update.weights;
  const TableUpdate table{update, "", {&term, 1}};
  return UpdateTables({&table, 1});
}

}  // namespace segops::gpu
