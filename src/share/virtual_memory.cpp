// The wrappers for CUDA's virtual memory management. Physical memory lives until its last handle is released and its
// last mapping is gone. Memory that is imported from another process is charged to that process.
#include "share/process_memory.h"

namespace inspan::share {
namespace {

struct PhysicalMemory {
  int share = kNoShare;
  std::int64_t bytes = 0;
  int handles = 1;
  int mappings = 0;
};

struct Mapping {
  std::size_t bytes = 0;
  PhysicalMemory* memory = nullptr;  // This is null if the memory is not charged to this process.
};

// The handles and mappings of this process. `ProcessMemory::mutex` guards them.
struct VirtualMemoryTables {
  static VirtualMemoryTables& get() { return PerProcess<VirtualMemoryTables>::get(); }

  Map<cuda::Handle, PhysicalMemory*> handles;
  Map<cuda::Address, Mapping> mappings;
};

void refund_if_unused(ProcessMemory& process_memory, const PhysicalMemory* memory) {
  if (memory->handles > 0 || memory->mappings > 0) return;
  process_memory.account.add(memory->share, -memory->bytes);
  delete memory;
}

// Makes the call and, if it succeeds, lets `then` update the tables. The mutex is held throughout, since an address or
// a handle that the call frees may be given out again at once.
template <class Call, class Then>
Status call_and_record(Call call, Then then) {
  ProcessMemory& process_memory = ProcessMemory::get();
  const std::lock_guard lock(process_memory.mutex);
  const Status status = call();
  if (ok(status)) then(process_memory, VirtualMemoryTables::get());
  return status;
}

}  // namespace

extern "C" {

Status cuMemCreate(cuda::Handle* handle, std::size_t bytes, const cuda::PhysicalProperties* properties,
                   cuda::Flags flags) {
  const auto call = [&] { return real::cuMemCreate(handle, bytes, properties, flags); };
  const int share = properties != nullptr ? JobShares::get().share_at(properties->location) : kNoShare;
  if (share == kNoShare) return call();
  ProcessMemory& process_memory = ProcessMemory::get();
  const std::lock_guard lock(process_memory.mutex);
  if (!process_memory.reserve(share, footprint(bytes))) return Status::out_of_memory;
  const Status status = process_memory.call_unlocked(share, call);
  if (ok(status)) {
    VirtualMemoryTables::get().handles[*handle] = new PhysicalMemory{share, footprint(bytes)};
  } else {
    process_memory.account.add(share, -footprint(bytes));
  }
  return status;
}

Status cuMemRelease(cuda::Handle handle) {
  return call_and_record([&] { return real::cuMemRelease(handle); },
                         [&](ProcessMemory& process_memory, VirtualMemoryTables& tables) {
                           const auto known = tables.handles.find(handle);
                           if (known == tables.handles.end()) return;
                           PhysicalMemory* const memory = known->second;
                           if (--memory->handles == 0) tables.handles.erase(known);
                           refund_if_unused(process_memory, memory);
                         });
}

Status cuMemRetainAllocationHandle(cuda::Handle* handle, void* within) {
  const auto address = reinterpret_cast<cuda::Address>(within);
  return call_and_record([&] { return real::cuMemRetainAllocationHandle(handle, within); },
                         [&](ProcessMemory& /*unused*/, VirtualMemoryTables& tables) {
                           for (const auto& [first, mapping] : tables.mappings) {
                             if (mapping.memory != nullptr && address >= first && address - first < mapping.bytes)
                               ++(tables.handles[*handle] = mapping.memory)->handles;
                           }
                         });
}

Status cuMemMap(cuda::Address address, std::size_t bytes, std::size_t offset, cuda::Handle handle, cuda::Flags flags) {
  return call_and_record([&] { return real::cuMemMap(address, bytes, offset, handle, flags); },
                         [&](ProcessMemory& /*unused*/, VirtualMemoryTables& tables) {
                           const auto known = tables.handles.find(handle);
                           tables.mappings[address] = {bytes, known == tables.handles.end() ? nullptr : known->second};
                           if (known != tables.handles.end()) ++known->second->mappings;
                         });
}

// A single call may undo several mappings that lie end to end.
Status cuMemUnmap(cuda::Address address, std::size_t bytes) {
  return call_and_record([&] { return real::cuMemUnmap(address, bytes); },
                         [&](ProcessMemory& process_memory, VirtualMemoryTables& tables) {
                           for (cuda::Address at = address; at - address < bytes && tables.mappings.contains(at);) {
                             const Mapping mapping = tables.mappings[at];
                             tables.mappings.erase(at);
                             at += mapping.bytes;
                             if (mapping.memory == nullptr) continue;
                             --mapping.memory->mappings;
                             refund_if_unused(process_memory, mapping.memory);
                           }
                         });
}
}

}  // namespace inspan::share
