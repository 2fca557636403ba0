// The gradient and update of many tables. Each table's terms become one list of entries over one
// matrix of gradients, which is then updated as by UpdateRows.
#include <cstring>
#include <vector>

#include "cc/core/checks.h"
#include "cc/cpu/engine.h"
#include "cc/cpu/grouping/keys.h"
#include "cc/cpu/jobs/update_rows.h"
#include "cc/cpu/runtime/items.h"
#include "cc/cpu/runtime/ranges.h"
#include "cc/cpu/simd/kernels.h"

namespace segops {
namespace {

constexpr int64_t kShortList = 1 << 15;
constexpr int64_t kGroupingCost = 96;

Status CheckTerm(const GradientTerm& term, int64_t num_rows) {
  if (!term.segment_ids.present()) return CheckBags(term.bags, num_rows);
  return CheckEntries({term.segment_ids, term.bags.ids}, term.grads.rows, num_rows);
}

// Whether entry i belongs to bag i, for every i.
bool IsOneToOne(const GradientTerm& term) {
  return !term.segment_ids.present() && term.bags.has_one_id_each() && term.bags.filter.keeps_all();
}

bool HasDivisors(const GradientTerm& term) {
  return Divides(term.combiner) && (term.bags.weights.present() || !term.bags.has_one_id_each());
}

// Adds to each bag's mass. `bag_numbers` are those of the term's entries.
void AddMasses(const GradientTerm& term, const int64_t* bag_numbers, double* masses) {
  const Bags& bags = term.bags;
  const bool counts_all = !bags.weights.present() && bags.filter.keeps_all();
  if (counts_all && bags.layout == Bags::Layout::kPadded) {
    std::fill_n(masses, bags.num_bags, bags.padded_length());
  } else if (counts_all && bags.layout == Bags::Layout::kRagged) {
    bags.partition.Visit([&](auto* splits) {
      for (int64_t bag = 0; bag < bags.num_bags; ++bag) masses[bag] = splits[bag + 1] - splits[bag];
    });
  } else {
    bags.weights.Visit([&](auto* weights) {
      for (int64_t i = 0; i < bags.ids.size; ++i) {
        if (bag_numbers[i] < 0) continue;
        masses[bag_numbers[i]] += weights == nullptr ? 1 : EntryMass(term.combiner, weights[i]);
      }
    });
  }
}

template <class T>
void ScaleRows(const ConstMatrix& in, const double* factors, Matrix out) {
  for (int64_t row = 0; row < in.rows; ++row) {
    const T* __restrict from = in.row_as<T>(row);
    T* __restrict to = out.row_as<T>(row);
    const T factor = factors[row];
    for (int64_t col = 0; col < in.cols; ++col) to[col] = from[col] * factor;
  }
}

class PendingUpdate {
 public:
  explicit PendingUpdate(const TableUpdate& update)
      : update_(update), is_half_(ComputeType(update.variable.dtype) != update.variable.dtype) {
    if (update.divisor != nullptr) {
      divisor_ = Weights{update.divisor, update.variable.dtype == DType::kFloat64 ? 8 : 4}.Visit(
          [](auto* value) -> double { return *value; });
    }
    has_factors_ = divisor_ != 1;
    for (const GradientTerm& term : update.terms) {
      num_entries_ += term.bags.ids.size;
      num_bags_ += term.grads.rows;
      has_factors_ |= HasDivisors(term);
      has_weights_ |= term.bags.weights.present();
      is_grouped_ |= term.segment_ids.present() || term.bags.layout == Bags::Layout::kSparse;
    }
    is_grouped_ |= num_entries_ > kShortList;
  }

  int64_t cost() const {
    return num_entries_ * (UpdateCost(update_) + (is_grouped_ ? 0 : kGroupingCost));
  }
  int64_t cost_to_prepare() const { return num_entries_ * (is_grouped_ ? kGroupingCost : 8); }

  // Checks the entries, and writes to no variable. A short list is grouped only when it is applied,
  // so that its plan stays in cache. For any other, grouping is the cheapest check.
  Status Prepare(CpuContext& context) {
    for (const GradientTerm& term : update_.terms) {
      SEGOPS_TRY(CheckReduction({}, term.grads.dtype, term.bags.weights.element_size));
    }
    return Explain(is_grouped_ ? Group(context) : CheckOrderedBags(context), [&] {
      for (const GradientTerm& term : update_.terms) {
        SEGOPS_TRY(CheckTerm(term, update_.variable.rows));
      }
      return Status();
    });
  }

  Status Apply(CpuContext& context) {
    if (num_entries_ == 0 || update_.variable.cols == 0) return {};
    if (!is_grouped_) SEGOPS_TRY(Group(context));
    for (int s = -1; s < update_.rule.slots; ++s) {
      const Matrix& state = s < 0 ? update_.variable : update_.slots[s];
      MoveToHugePages(state.data, state.rows * state.row_bytes());
    }
    // Scaling a row for each bag is cheaper than a weight for each entry, but would round halves.
    const bool scales = has_factors_ && !is_half_;
    if (!scales && update_.terms.size() == 1) {
      return grouped_.Apply(context, update_.terms[0].grads, update_);
    }
    Buffer<char> room;
    SEGOPS_TRY(room.Allocate(context, num_bags_, update_.variable.row_bytes()));
    const Matrix packed{update_.variable.dtype, room.data(), num_bags_, update_.variable.cols};
    int64_t first = 0;
    for (const GradientTerm& term : update_.terms) {
      const auto pack = [&](int64_t begin, int64_t end) {
        const ConstMatrix in = term.grads.slice(begin, end - begin);
        const Matrix out = packed.slice(first + begin, in.rows);
        if (scales) {
          (in.dtype == DType::kFloat64 ? ScaleRows<double>
                                       : ScaleRows<float>)(in, &factors_[first + begin], out);
        }
        for (int64_t row = 0; !scales && row < in.rows; ++row) {
          std::memcpy(out.row(row), in.row(row), in.row_bytes());
        }
        return Status();
      };
      SEGOPS_TRY(ForEachRange(context, term.grads.rows, 2 * packed.row_bytes(), pack));
      first += term.grads.rows;
    }
    return grouped_.Apply(context, packed.view(), update_);
  }

 private:
  Status CheckOrderedBags(CpuContext& context) const {
    const int64_t num_rows = update_.variable.rows;
    for (const GradientTerm& term : update_.terms) {
      const Bags& bags = term.bags;
      if (bags.partition.present()) SEGOPS_TRY(CheckRowSplits(bags.partition, bags.ids.size));
      const auto check = [&](int64_t first, const int64_t* ids, int64_t count) {
        if (IndexKernelsFor(context.isa()).all_below(ids, count, num_rows)) return true;
        const EntryFilter filter = bags.filter;
        bool valid = true;
        for (int64_t i = 0; i < count; ++i) {
          valid &= InRange(ids[i], num_rows) | !filter.Keeps(ids[i], bags.weights, first + i);
        }
        return valid;
      };
      if (!ArrayKeys(context.isa(), bags.ids, num_rows).ForEachBlock(0, bags.ids.size, check)) {
        return BadValue();
      }
    }
    return {};
  }

  Status Group(CpuContext& context) {
    if (update_.terms.empty()) return {};
    const GradientTerm& first = update_.terms[0];
    const bool is_alone = update_.terms.size() == 1;
    SegmentEntries entries{first.segment_ids, first.bags.ids, first.bags.weights};
    if (!is_alone || has_factors_ || !(IsOneToOne(first) || first.segment_ids.present())) {
      SEGOPS_TRY(NumberBags(context));
      entries.segment_ids = IndexArray::Of(bag_numbers_);
    }
    if (!is_alone) {
      SEGOPS_TRY(JoinRows(context));
      entries.rows = IndexArray::Of(rows_);
    }
    if ((has_weights_ && !is_alone) || (has_factors_ && is_half_)) {
      SEGOPS_TRY(update_.variable.dtype == DType::kFloat64 ? JoinWeights<double>(context, &entries)
                                                           : JoinWeights<float>(context, &entries));
    }
    const auto keeps_all = [](const GradientTerm& term) {
      return !term.segment_ids.present() && term.bags.filter.keeps_all();
    };
    const SegmentIds known = std::all_of(update_.terms.begin(), update_.terms.end(), keeps_all)
                                 ? SegmentIds::kInRange
                             : bag_numbers_.allocated() ? SegmentIds::kInRangeOrDropped
                                                        : SegmentIds::kUnchecked;
    return grouped_.Group(context, entries, num_bags_, update_.variable.rows, known);
  }

  // Numbers the bags of all terms in a row, and finds what each one's gradient is multiplied by.
  Status NumberBags(CpuContext& context) {
    SEGOPS_TRY(bag_numbers_.Allocate(context, num_entries_));
    if (has_factors_) SEGOPS_TRY(factors_.Allocate(context, num_bags_));
    int64_t* numbers = bag_numbers_.data();
    int64_t first = 0;
    for (const GradientTerm& term : update_.terms) {
      const int64_t size = term.bags.ids.size, count = term.grads.rows;
      if (term.segment_ids.present()) {
        IndexKernelsFor(context.isa()).to_int64(term.segment_ids, 0, size, numbers);
        if (std::any_of(numbers, numbers + size, [count](int64_t bag) { return bag >= count; })) {
          return BadValue();
        }
      } else {
        SEGOPS_TRY(CpuEngine(context).BagOfEachId(term.bags, numbers));
      }
      if (has_factors_) FindFactors(term, numbers, factors_.data() + first);
      for (int64_t i = 0; first > 0 && i < size; ++i) numbers[i] += numbers[i] < 0 ? 0 : first;
      numbers += size;
      first += count;
    }
    return {};
  }

  void FindFactors(const GradientTerm& term, const int64_t* bag_numbers, double* factors) const {
    const bool divides = HasDivisors(term) && term.bags.ids.size > 0;
    std::fill_n(factors, term.grads.rows, divides ? 0 : 1 / divisor_);
    if (!divides) return;
    AddMasses(term, bag_numbers, factors);
    for (int64_t bag = 0; bag < term.grads.rows; ++bag) {
      const double divisor = Divisor(term.combiner, factors[bag]) * divisor_;
      factors[bag] = divisor == 0 ? 0 : 1 / divisor;
    }
  }

  Status JoinRows(CpuContext& context) {
    SEGOPS_TRY(rows_.Allocate(context, num_entries_));
    int64_t* rows = rows_.data();
    for (const GradientTerm& term : update_.terms) {
      IndexKernelsFor(context.isa()).to_int64(term.bags.ids, 0, term.bags.ids.size, rows);
      rows += term.bags.ids.size;
    }
    return {};
  }

  template <class T>
  Status JoinWeights(CpuContext& context, SegmentEntries* entries) {
    SEGOPS_TRY(weights_.Allocate(context, num_entries_, sizeof(T)));
    entries->weights = {weights_.data(), sizeof(T)};
    T* const joined = reinterpret_cast<T*>(weights_.data());
    T* next = joined;
    for (const GradientTerm& term : update_.terms) {
      const auto* own = static_cast<const T*>(term.bags.weights.data);
      const int64_t size = term.bags.ids.size;
      next = own == nullptr ? std::fill_n(next, size, T{1}) : std::copy_n(own, size, next);
    }
    for (int64_t i = 0; has_factors_ && is_half_ && i < num_entries_; ++i) {
      if (bag_numbers_[i] >= 0) joined[i] *= factors_[bag_numbers_[i]];
    }
    return {};
  }

  const TableUpdate& update_;
  const bool is_half_;
  double divisor_ = 1;
  bool is_grouped_ = false;
  bool has_factors_;
  bool has_weights_ = false;
  int64_t num_entries_ = 0;
  int64_t num_bags_ = 0;
  Buffer<int64_t> bag_numbers_;
  Buffer<int64_t> rows_;
  Buffer<char> weights_;
  Buffer<double> factors_;
  GroupedUpdate grouped_;
};

}  // namespace

Status CpuEngine::UpdateTables(Span<const TableUpdate> updates) {
  std::vector<PendingUpdate> pending(updates.begin(), updates.end());
  const auto cost = [&](int64_t i) { return pending[i].cost(); };
  const auto first_cost = [&](int64_t i) { return pending[i].cost_to_prepare(); };
  SEGOPS_TRY(ForEachItem(context_, updates.size(), first_cost, [&](CpuContext& context, int64_t i) {
    return Naming(updates[i].name, pending[i].Prepare(context));
  }));
  return ForEachItem(context_, updates.size(), cost, [&](CpuContext& context, int64_t i) {
    return PendingUpdate(std::move(pending[i])).Apply(context);  // Which then frees its memory.
  });
}

}  // namespace segops
