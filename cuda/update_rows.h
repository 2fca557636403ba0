#pragma once

#include "cuda/entries.h"

namespace segops::gpu {

// The keys of `entries` are the rows of the variable, and their rows are those of `grads`.
struct SortedUpdate {
  const UpdateTarget& target;
  SortedEntries entries;
  TableRows grads;
};

// Changes nothing if `flag` is up, which must be final before this begins. Variables of one type
// and alignment share their launches.
void UpdateSortedRows(Execution& execution, Span<const SortedUpdate> updates, const int* flag);

}  // namespace segops::gpu
