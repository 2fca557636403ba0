#include "cc/ops/catalog.h"

#include <map>

namespace segops {
namespace {

struct Catalog {
  std::map<std::string, CatalogEntry> entries;
  std::vector<std::function<void(const CatalogEntry&)>> visitors;
};

Catalog& TheCatalog() {
  static auto* catalog = new Catalog;
  return *catalog;
}

}  // namespace

std::vector<const char*> HostArguments::All() const {
  std::vector<const char*> all = sizes;
  all.insert(all.end(), others.begin(), others.end());
  return all;
}

bool CatalogEntry::has_data_type() const {
  const std::string_view name = op;
  return name != "Segops>BagOfEachId" && name != "Segops>SliceNumbers" &&
         name != "Segops>UniqueRows";
}

bool AddToCatalog(CatalogEntry entry) {
  const CatalogEntry& added = TheCatalog().entries[entry.op] = entry;
  for (const auto& visit : TheCatalog().visitors) visit(added);
  return true;
}

bool ForEachInCatalog(std::function<void(const CatalogEntry&)> visit) {
  for (const auto& [op, entry] : TheCatalog().entries) visit(entry);
  TheCatalog().visitors.push_back(std::move(visit));
  return true;
}

const CatalogEntry* FindInCatalog(const std::string& op) {
  const auto found = TheCatalog().entries.find(op);
  return found == TheCatalog().entries.end() ? nullptr : &found->second;
}

Status BuildKernel(const tf::NodeDef& def, std::unique_ptr<Kernel>* kernel) {
  const CatalogEntry* entry = FindInCatalog(def.op());
  if (entry == nullptr) return InvalidArgument("no kernel for ", def.op());
  Node node;
  SEGOPS_TRY(Node::Parse(def, &node));
  *kernel = entry->make(node);
  return FromTf((*kernel)->status());
}

}  // namespace segops
