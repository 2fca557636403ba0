#include <limits>

#include "cc/core/checks.h"
#include "cc/cpu/engine.h"
#include "cc/cpu/grouping/grouping.h"
#include "cc/cpu/jobs/copy_slices.h"
#include "cc/cpu/reduce/reduce.h"
#include "cc/cpu/runtime/items.h"
#include "cc/cpu/runtime/ranges.h"

namespace segops {
namespace {

constexpr int64_t kFilterCost = 24;

TupleKeys SparseBagKeys(Isa isa, const Bags& bags) {
  return {isa, bags.partition, bags.ids.size, BagAxes(bags), bags.num_bags};
}

// For padded and ragged bags, whose entries are in order already.
Status FindOffsets(CpuContext& context, const Bags& bags, OwnedPlan* plan) {
  const int64_t size = bags.num_bags + 1;
  if (bags.layout == Bags::Layout::kRagged) {
    SEGOPS_TRY(CheckRowSplits(bags.partition, bags.ids.size));
    if (bags.partition.element_size == 8) {
      plan->offsets = {static_cast<const int64_t*>(bags.partition.data), size};
      return {};
    }
  }
  SEGOPS_TRY(plan->own_offsets.Allocate(context, size));
  plan->offsets = plan->own_offsets;
  int64_t* offsets = plan->own_offsets.data();
  if (bags.layout == Bags::Layout::kRagged) {
    IndexKernelsFor(context.isa()).to_int64(bags.partition, 0, size, offsets);
  } else {
    const int64_t length = bags.padded_length();
    for (int64_t bag = 0; bag < size; ++bag) offsets[bag] = bag * length;
  }
  return {};
}

// Leaves `kept` without offsets if every entry stays and no bag needs the default.
template <class Id, class Weight>
Status FilterAs(CpuContext& context, const Bags& bags, Span<const int64_t> offsets, const Id* ids,
                const Weight* weights, OwnedPlan* kept) {
  Buffer<int64_t> counts;
  SEGOPS_TRY(counts.Allocate(context, bags.num_bags));
  SEGOPS_TRY(ForEachSegmentRange(context, offsets, kFilterCost, [&](int64_t first, int64_t last) {
    const EntryFilter filter = bags.filter;
    for (int64_t bag = first; bag < last; ++bag) {
      int64_t count = 0;
      for (int64_t i = offsets[bag]; i < offsets[bag + 1]; ++i) {
        count += filter.Keeps(ids[i], weights, i);
      }
      counts[bag] = count;
    }
    return Status();
  }));

  SEGOPS_TRY(kept->own_offsets.Allocate(context, bags.num_bags + 1));
  int64_t* kept_offsets = kept->own_offsets.data();
  const int64_t fewest = bags.default_id.has_value();
  int64_t size = kept_offsets[0] = 0, defaults = 0;
  for (int64_t bag = 0; bag < bags.num_bags; ++bag) {
    defaults += counts[bag] < fewest;
    kept_offsets[bag + 1] = size += std::max(counts[bag], fewest);
  }
  if (size == offsets.back() && defaults == 0) return {};

  SEGOPS_TRY(kept->own_rows.Allocate(context, size));
  if (weights != nullptr) {
    SEGOPS_TRY(kept->own_weights.Allocate(context, size, sizeof(Weight)));
    kept->weights = {kept->own_weights.data(), sizeof(Weight)};
  }
  kept->offsets = kept->own_offsets;
  kept->rows = IndexArray::Of(kept->own_rows);
  return ForEachSegmentRange(context, offsets, kFilterCost, [&](int64_t first, int64_t last) {
    const EntryFilter filter = bags.filter;
    int64_t* __restrict rows = kept->own_rows.data();
    auto* __restrict row_weights = reinterpret_cast<Weight*>(kept->own_weights.data());
    for (int64_t bag = first; bag < last; ++bag) {
      int64_t next = kept_offsets[bag];
      const int64_t end = next + counts[bag];
      if (counts[bag] < fewest) {
        rows[next] = *bags.default_id;
        if (weights != nullptr) row_weights[next] = 1;
      }
      for (int64_t i = offsets[bag]; next < end; ++i) {
        rows[next] = ids[i];
        if (weights != nullptr) row_weights[next] = weights[i];
        next += filter.Keeps(ids[i], weights, i);
      }
    }
    return Status();
  });
}

// Bags of one id, whatever their combiner, are copies of rows.
Status CopyRows(CpuContext& context, const Bags& bags, const Table& table, Matrix out) {
  const IndexKernels& kernels = IndexKernelsFor(context.isa());
  const ArrayKeys ids(context.isa(), bags.ids, table.rows);
  const int64_t bytes = out.row_bytes();
  // Even a small table is prefetched, since others have passed through the cache.
  const SliceCopier copy = SliceCopierFor(bytes, std::numeric_limits<int64_t>::max());
  const auto copy_block = [&](int64_t first, const int64_t* rows, int64_t count) {
    KeyBlock kept;
    if (bags.filter.keeps_all()) {
      if (!kernels.all_below(rows, count, table.rows)) return false;
    } else {
      const EntryFilter filter = bags.filter;
      bool valid = true;
      for (int64_t i = 0; i < count; ++i) {
        const bool keeps = filter.Keeps<float>(rows[i], nullptr, i);
        valid &= !keeps | InRange(rows[i], table.rows);
        kept[i] = rows[i] | (int64_t{keeps} - 1);
      }
      if (!valid) return false;
      rows = kept;
    }
    copy(table.data, rows, count, bytes, out.row(first), bytes + out.gap);
    return true;
  };
  return ForEachRange(context, out.rows, bytes + kEntryOverhead, [&](int64_t begin, int64_t end) {
    return ids.ForEachBlock(begin, end, copy_block) ? Status() : BadValue();
  });
}

Status LookUp(CpuContext& context, const Bags& bags, const Reduction& reduction, const Table& table,
              Matrix out) {
  if (bags.default_id && (*bags.default_id < 0 || *bags.default_id >= table.rows)) {
    return BadValue();
  }
  if (bags.has_one_id_each() && !bags.weights.present() && !bags.default_id &&
      !reduction.max_norm && table.shards.empty() && table.encoding == Encoding::kPlain) {
    return CopyRows(context, bags, table, out);
  }
  OwnedPlan plan(bags.ids, bags.weights), kept;
  SEGOPS_TRY(bags.layout == Bags::Layout::kSparse
                 ? Group(context, SparseBagKeys(context.isa(), bags), &plan)
                 : FindOffsets(context, bags, &plan));
  if (!bags.filter.keeps_all() || bags.default_id) {
    SEGOPS_TRY(plan.rows.Visit([&](auto* ids) {
      return plan.weights.Visit([&](auto* weights) {
        return FilterAs(context, bags, plan.offsets, ids, weights, &kept);
      });
    }));
  }
  return ReduceSegments(context, kept.offsets.empty() ? plan : kept, reduction, table, out);
}

// Writes every entry's bag, dropped or not.
Status NumberBags(CpuContext& context, const Bags& bags, int64_t* bag_numbers) {
  if (bags.layout == Bags::Layout::kSparse) {
    return WriteKeys(context, SparseBagKeys(context.isa(), bags), bag_numbers);
  }
  OwnedPlan plan;
  SEGOPS_TRY(FindOffsets(context, bags, &plan));
  return ForEachSegmentRange(context, plan.offsets, kFilterCost, [&](int64_t first, int64_t last) {
    const int64_t* offsets = plan.offsets.data();
    const int64_t end = offsets[last];
    for (int64_t bag = first; bag < last; ++bag) {
      int64_t next = offsets[bag];
      // Writing past a short bag spares a loop of unpredictable length. Later bags overwrite it.
      if (constexpr int kAtOnce = 8; next + kAtOnce <= end) {
        std::fill_n(bag_numbers + next, kAtOnce, bag);
        next = std::min(next + kAtOnce, offsets[bag + 1]);
      }
      std::fill(bag_numbers + next, bag_numbers + offsets[bag + 1], bag);
    }
    return Status();
  });
}

}  // namespace

Status CpuEngine::CheckEqual(const IndexArray& array, const IndexArray& expected) {
  return segops::CheckEqual(array, expected);
}

Status CpuEngine::EmbeddingBag(const Bags& bags, const Reduction& reduction, const Table& table,
                               Matrix out) {
  SEGOPS_TRY(CheckReduction(reduction, table.dtype, bags.weights.element_size));
  const auto check = [&] { return CheckBags(bags, table.rows); };
  return out.empty() ? check() : Explain(LookUp(context_, bags, reduction, table, out), check);
}

Status CpuEngine::LookUpFeatures(Span<const FeatureLookup> features) {
  const auto cost = [&](int64_t i) {
    const auto& feature = features[i];
    return (feature.bags.ids.size + feature.out.rows) * (feature.out.row_bytes() + kEntryOverhead);
  };
  return ForEachItem(context_, features.size(), cost, [&](CpuContext& context, int64_t i) {
    const auto& [name, bags, combiner, table, out] = features[i];
    return Naming(name, CpuEngine(context).EmbeddingBag(bags, {combiner}, table, out));
  });
}

Status CpuEngine::BagOfEachId(const Bags& bags, int64_t* bag_numbers) {
  if (bags.ids.size == 0) return {};
  SEGOPS_TRY(Explain(NumberBags(context_, bags, bag_numbers),
                     [&] { return CheckBags(bags, std::numeric_limits<int64_t>::max()); }));
  if (bags.filter.keeps_all()) return {};
  return ForEachRange(context_, bags.ids.size, kFilterCost, [&](int64_t begin, int64_t end) {
    const EntryFilter filter = bags.filter;
    for (int64_t i = begin; i < end; ++i) {
      bag_numbers[i] |= int64_t{filter.Keeps(bags.ids[i], bags.weights, i)} - 1;
    }
    return Status();
  });
}

}  // namespace segops
