// The list of kernels, from which each device and runtime registers its own.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "cc/ops/kernel.h"

namespace segops {

using KernelFactory = std::unique_ptr<Kernel> (*)(const Node& node);

template <class K>
std::unique_ptr<Kernel> MakeKernel(const Node& node) {
  return std::make_unique<K>(node);
}

// What the adapters must know of an op. Its definition may not be registered yet when they ask.
struct Traits {
  using Names = std::vector<const char*>;

  // Inputs that fix an output's shape: constants to XLA, and in the host's memory.
  Traits& Sizes(Names names) { return sizes = std::move(names), *this; }
  // Any other arguments that the kernel reads or writes itself.
  Traits& OnHost(Names names) { return others_on_host = std::move(names), *this; }
  // It has no attribute T.
  Traits& WithoutData() { return has_data = false, *this; }
  // It does no arithmetic on elements of T.
  Traits& MovesBytes() { return only_moves_bytes = true, *this; }
  Traits& TakesVariables() { return takes_variables = true, *this; }
  // It needs a job that the GPU lacks.
  Traits& CpuOnly() { return runs_on_gpu = false, *this; }
  // It is in graphs that may not use its outputs, and must then cost nothing.
  Traits& MayGoUnused() { return may_go_unused = true, *this; }

  Names AllOnHost() const;
  // Whether each of `count` inputs or outputs is among those.
  std::vector<bool> MarkOnHost(const tf::NameRangeMap& ranges, int count) const;

  Names sizes;
  Names others_on_host;
  bool has_data = true;
  bool only_moves_bytes = false;
  bool takes_variables = false;
  bool runs_on_gpu = true;
  bool may_go_unused = false;
};

struct CatalogEntry {
  const char* op;
  KernelFactory make;
  Traits traits;
};

// Both run during static initialisation, in any order: every visitor sees every entry once.
bool AddToCatalog(CatalogEntry entry);
bool ForEachInCatalog(std::function<void(const CatalogEntry&)> visit);

const CatalogEntry* FindInCatalog(const std::string& op);

// Builds the kernel of an op in the catalog.
Status BuildKernel(const tf::NodeDef& def, std::unique_ptr<Kernel>* kernel);

}  // namespace segops
