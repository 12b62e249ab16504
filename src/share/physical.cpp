// The wrappers for CUDA's virtual memory management. Physical memory lives until its last handle is released and its
// last mapping is gone. Memory that is imported from another process is charged to that process.
#include "share/process_memory.h"

namespace inspan::share {
namespace {

struct Physical {
  int share = kNoShare;
  std::int64_t bytes = 0;
  int handles = 1;
  int mappings = 0;
};

struct Mapping {
  std::size_t bytes = 0;
  Physical* memory = nullptr;  // This is null if the memory is not charged to this process.
};

// The handles and mappings of this process. `ProcessMemory::mutex` guards them.
struct Tables {
  static Tables& get() { return PerProcess<Tables>::get(); }

  Map<cuda::Handle, Physical*> handles;
  Map<cuda::Address, Mapping> mappings;
};

void settle(Books& books, const Physical* memory) {
  if (memory->handles > 0 || memory->mappings > 0) return;
  books.ledger.add(memory->share, -memory->bytes);
  delete memory;
}

// Makes the call and, if it succeeds, lets `then` update the tables. The mutex is held throughout, since an address or
// a handle that the call frees may be given out again at once.
template <class Call, class Then>
Status noting(Call call, Then then) {
  Books& books = Books::get();
  const std::lock_guard lock(books.mutex);
  const Status status = call();
  if (ok(status)) then(books, Tables::get());
  return status;
}

}  // namespace

extern "C" {

Status cuMemCreate(cuda::Handle* handle, std::size_t bytes, const cuda::PhysicalProperties* properties,
                   cuda::Flags flags) {
  const auto call = [&] { return real::cuMemCreate(handle, bytes, properties, flags); };
  const int share = properties != nullptr ? Job::get().share_at(properties->location) : kNoShare;
  if (share == kNoShare) return call();
  Books& books = Books::get();
  const std::lock_guard lock(books.mutex);
  if (!books.reserve(share, footprint(bytes))) return Status::out_of_memory;
  const Status status = books.meanwhile(share, call);
  if (ok(status)) {
    Tables::get().handles[*handle] = new Physical{share, footprint(bytes)};
  } else {
    books.ledger.add(share, -footprint(bytes));
  }
  return status;
}

Status cuMemRelease(cuda::Handle handle) {
  return noting([&] { return real::cuMemRelease(handle); },
                [&](Books& books, Tables& tables) {
                  const auto known = tables.handles.find(handle);
                  if (known == tables.handles.end()) return;
                  Physical* const memory = known->second;
                  if (--memory->handles == 0) tables.handles.erase(known);
                  settle(books, memory);
                });
}

Status cuMemRetainAllocationHandle(cuda::Handle* handle, void* within) {
  const auto address = reinterpret_cast<cuda::Address>(within);
  return noting([&] { return real::cuMemRetainAllocationHandle(handle, within); },
                [&](Books& /*unused*/, Tables& tables) {
                  for (const auto& [first, mapping] : tables.mappings) {
                    if (mapping.memory != nullptr && address >= first && address - first < mapping.bytes)
                      ++(tables.handles[*handle] = mapping.memory)->handles;
                  }
                });
}

Status cuMemMap(cuda::Address address, std::size_t bytes, std::size_t offset, cuda::Handle handle, cuda::Flags flags) {
  return noting([&] { return real::cuMemMap(address, bytes, offset, handle, flags); },
                [&](Books& /*unused*/, Tables& tables) {
                  const auto known = tables.handles.find(handle);
                  tables.mappings[address] = {bytes, known == tables.handles.end() ? nullptr : known->second};
                  if (known != tables.handles.end()) ++known->second->mappings;
                });
}

// A single call may undo several mappings that lie end to end.
Status cuMemUnmap(cuda::Address address, std::size_t bytes) {
  return noting([&] { return real::cuMemUnmap(address, bytes); },
                [&](Books& books, Tables& tables) {
                  for (cuda::Address at = address; at - address < bytes && tables.mappings.contains(at);) {
                    const Mapping mapping = tables.mappings[at];
                    tables.mappings.erase(at);
                    at += mapping.bytes;
                    if (mapping.memory == nullptr) continue;
                    --mapping.memory->mappings;
                    settle(books, mapping.memory);
                  }
                });
}
}

}  // namespace inspan::share
