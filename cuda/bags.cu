#include "cuda/bags.h"
#include "cuda/grouping.h"

namespace segops::gpu {
namespace {

// Checks a list. The entries of a sparse one become pairs of a bag, counted through all the sparse
// lists, and a place.
struct KeyByBag {
  struct Job {
    BagEntries entries;
    int64_t first_bag;
    Integers keys, places;
    int* disorder;
  };
  static constexpr int kRegisters = 64;

  static int64_t Warps(const Job& job) { return job.entries.warps(); }

  static SEGOPS_DEVICE void Run(const Job& job, int64_t thread) {
    job.entries.ForEach(thread, [&](int64_t i, int64_t place, int64_t bag) {
      job.entries.CheckedRow(place, bag);
      if (job.entries.coordinates.depth == 0) return;
      job.keys.Set(i, job.first_bag + max(bag, int64_t{0}));
      job.places.Set(i, bag < 0 ? -1 : place);
      if (i > 0 && job.entries.coordinates(i - 1) > bag) NoteDisorder(job.disorder);
    });
  }
};

Status CheckOneOnHost(Execution& execution, const BagsInTable& list) {
  Bags bags = list.bags;
  IndexArray segment_ids = list.segment_ids;
  const int64_t weight_bytes =
      bags.filter.positive_weights_only ? bags.ids.size * bags.weights.element_size : 0;
  Status status = execution.CheckOnHost(
      {&bags.ids, &bags.partition, &segment_ids, {&bags.weights.data, weight_bytes}}, [&] {
        if (!segment_ids.present()) return CheckBags(bags, list.num_rows);
        return CheckEntries({segment_ids, bags.ids}, list.num_segments, list.num_rows);
      });
  return list.name.empty() ? std::move(status) : Naming(list.name, std::move(status));
}

}  // namespace

Status CheckOnHost(Execution& execution, Span<const BagsInTable> lists) {
  std::vector<Status> failures;
  for (const BagsInTable& list : lists) {
    Status own = CheckOneOnHost(execution, list);
    if (!own.ok()) failures.push_back(std::move(own));
  }
  return failures.empty() ? Status() : std::move(failures[0]);
}

BagEntries BagEntries::Of(Execution& execution, const BagsInTable& list, int* flag) {
  const Bags& bags = list.bags;
  BagEntries entries{{{bags.ids.size, list.num_bags()},
                      Integers::Of(bags.ids),
                      list.num_rows,
                      bags.weights,
                      {},
                      bags.filter}};
  entries.flag = flag;
  if (list.segment_ids.present()) {
    entries.segment_ids = Integers::Of(list.segment_ids);
  } else if (list.is_sparse()) {
    entries.coordinates = TupleKeys::Of(execution, bags.partition, BagAxes(bags), flag);
  } else if (bags.layout == Bags::Layout::kRagged) {
    entries.splits = Integers::Of(bags.partition);
  } else {
    entries.length = bags.padded_length();
  }
  return entries;
}

Status PutInOrder(Execution& execution, Span<const BagsInTable> lists,
                  std::vector<BagEntries>* ordered) {
  int* flag = execution.Flag();
  int64_t count = 0, num_bags = 0;
  for (const BagsInTable& list : lists) {
    BagEntries& entries = ordered->emplace_back(BagEntries::Of(execution, list, flag));
    if (!list.is_sparse()) continue;
    if (entries.count == 0) entries.coordinates = {};  // Even runs, of no length.
    if (entries.count > 0)
      count += entries.count, num_bags += std::max<int64_t>(entries.num_keys, 1);
  }
  if (count == 0) return {};

  const KeyedEntries keyed =
      KeyedEntries::Allocate(execution, Grouping::KeepingAll(count, num_bags));
  int* disorder = execution.Zeros<int>(1);
  std::vector<KeyByBag::Job> jobs;
  int64_t first = 0, first_bag = 0;
  for (const BagEntries& entries : *ordered) {
    jobs.push_back(
        {entries, first_bag, keyed.keys.from(first), keyed.payloads.from(first), disorder});
    if (entries.coordinates.depth == 0) continue;
    first += entries.count, first_bag += std::max<int64_t>(entries.num_keys, 1);
  }
  LaunchJobs<KeyByBag>(execution, jobs);
  SortedEntries sorted;
  SEGOPS_TRY(SortUnlessInOrder(execution, keyed, &sorted, disorder));
  int64_t* offsets = execution.Scratch<int64_t>(num_bags + 1);
  FindOffsets(execution, sorted, offsets);

  first = 0;
  for (size_t i = 0; i < jobs.size(); ++i) {
    BagEntries& entries = (*ordered)[i];
    if (entries.coordinates.depth == 0) continue;
    entries.coordinates = {};
    entries.splits = {offsets + jobs[i].first_bag, sizeof(int64_t)};
    entries.origin = first;
    entries.order = sorted.rows.from(first);
    first += entries.count;
  }
  return {};
}

}  // namespace segops::gpu
