// Every kind of memory but that of graphs.
#include <algorithm>

#include "self_test.h"
#include "state.h"

namespace inspan::stand_in {

bool Driver::take(cuda::Device device, std::int64_t bytes) {
  return bytes == 0 ||
         devices[device].activity->take(bytes, devices[device].card.memory_bytes - machine.reserved_bytes);
}

void Driver::release(std::uint64_t key) {
  Block& block = blocks.at(key);
  if (--block.references > 0) return;
  if (block.pool != nullptr) block.pool->used -= block.bytes;
  if (block.pool == nullptr) take(block.device, -block.bytes);
  blocks.erase(key);
}

void Driver::trim(cuda::OpaquePool& pool, std::int64_t keep) {
  const std::int64_t kept = std::min(pool.reserved, rounded(std::max(pool.used, keep), kChunk));
  take(pool.device, kept - std::exchange(pool.reserved, kept));
}

}  // namespace inspan::stand_in

namespace {

struct Mapping {
  std::size_t bytes = 0;
  cuda::Handle handle = 0;
};
std::map<cuda::Address, Mapping>& mappings = *new std::map<cuda::Address, Mapping>;

std::uint64_t new_key(Driver& driver, std::size_t bytes) {
  return std::exchange(driver.next_key, driver.next_key + rounded(static_cast<std::int64_t>(bytes) + 1, kPage));
}

template <class Made>
Status add_block(Driver& driver, Made* made, const Block& block) {
  const std::uint64_t key = new_key(driver, block.bytes);
  driver.blocks[key] = block;
  return give(made, std::bit_cast<Made>(key));
}

template <class Made>
Status allocate(Made* made, std::size_t bytes) {
  return in_context([&](Driver& driver) {
    const Block block{current()->device, rounded(static_cast<std::int64_t>(bytes), bytes > 1 << 20 ? kPage : 512),
                      current()};
    return driver.take(block.device, block.bytes) ? add_block(driver, made, block) : Status::out_of_memory;
  });
}

template <class Made>
Status free_block(Made made) {
  return in_context([&](Driver& driver) {
    const auto key = std::bit_cast<std::uint64_t>(made);
    if (!driver.blocks.contains(key)) return Status::invalid_value;
    driver.release(key);
    return Status::success;
  });
}

Status allocate_in_order(cuda::Address* address, std::size_t size, cuda::Pool pool, cuda::Stream stream,
                         bool per_thread) {
  return in_context([&](Driver& driver) {
    const std::int64_t bytes = rounded(static_cast<std::int64_t>(size), 512);
    if (pool == nullptr) pool = &driver.devices[context_of(stream_of(stream, per_thread))->device].pool;
    if (const cuda::Graph graph = stream_of(stream, per_thread).capture) {
      graph->nodes.push_back({cuda::NodeType::allocation, bytes, pool->device, new_key(driver, size)});
      return give(address, graph->nodes.back().address);
    }
    const std::int64_t growth = std::max<std::int64_t>(rounded(pool->used + bytes, kChunk) - pool->reserved, 0);
    if (!driver.take(pool->device, growth)) return Status::out_of_memory;
    pool->reserved += growth;
    pool->used += bytes;
    return add_block(driver, address, {pool->device, bytes, nullptr, pool});
  });
}

Status free_in_order(cuda::Address address, cuda::Stream stream, bool per_thread) {
  const cuda::Graph graph = stream_of(stream, per_thread).capture;
  if (graph == nullptr) return free_block(address);
  const auto taken = std::ranges::find(graph->nodes, address, &cuda::OpaqueGraphNode::address);
  if (taken == graph->nodes.end()) return Status::invalid_value;
  graph->nodes.push_back({cuda::NodeType::free, taken->amount, taken->device});
  return Status::success;
}

// Of floats, whatever its format.
std::size_t bytes_of(const cuda::Array3dDescriptor& shape) {
  return shape.width * std::max<std::size_t>(shape.height, 1) * std::max<std::size_t>(shape.depth, 1) * shape.channels *
         4;
}

}  // namespace

Status cuMemGetInfo_v2(std::size_t* free, std::size_t* total) {
  return in_context([&](Driver& driver) {
    const Device& device = driver.devices[current()->device];
    const std::size_t all = device.card.memory_bytes - driver.machine.reserved_bytes;
    return give(total, all), give(free, all - std::min(all, device.activity->used_bytes()));
  });
}

Status cuMemAlloc_v2(cuda::Address* address, std::size_t bytes) {
  return allocate(address, bytes);
}

// As with the real one, NVML does not list it.
Status cuMemAllocManaged(cuda::Address* address, std::size_t /*bytes*/, unsigned /*flags*/) {
  return allocate(address, 0);
}

Status cuMemAllocPitch_v2(cuda::Address* address, std::size_t* pitch, std::size_t width, std::size_t height, unsigned) {
  *pitch = rounded(static_cast<std::int64_t>(width), 512);
  return allocate(address, *pitch * height);
}

Status cuMemFree_v2(cuda::Address address) {
  return free_block(address);
}

Status cuArrayCreate_v2(cuda::Array* array, const cuda::ArrayDescriptor* shape) {
  return allocate(array, bytes_of({shape->width, shape->height, 0, shape->format, shape->channels, 0}));
}

Status cuArray3DCreate_v2(cuda::Array* array, const cuda::Array3dDescriptor* shape) {
  return allocate(array, bytes_of(*shape));
}

Status cuMipmappedArrayCreate(cuda::Mipmap* mipmap, const cuda::Array3dDescriptor* shape, unsigned /*levels*/) {
  return allocate(mipmap, bytes_of(*shape));
}

Status cuArrayDestroy(cuda::Array array) {
  return free_block(array);
}

Status cuMipmappedArrayDestroy(cuda::Mipmap mipmap) {
  return free_block(mipmap);
}

#define INSPAN_IN_ORDER(ptsz, per_thread)                                                          \
  Status cuMemAllocAsync##ptsz(cuda::Address* address, std::size_t bytes, cuda::Stream stream) {   \
    return allocate_in_order(address, bytes, nullptr, stream, per_thread);                         \
  }                                                                                                \
  Status cuMemAllocFromPoolAsync##ptsz(cuda::Address* address, std::size_t bytes, cuda::Pool pool, \
                                       cuda::Stream stream) {                                      \
    return allocate_in_order(address, bytes, pool, stream, per_thread);                            \
  }                                                                                                \
  Status cuMemFreeAsync##ptsz(cuda::Address address, cuda::Stream stream) {                        \
    return free_in_order(address, stream, per_thread);                                             \
  }
INSPAN_IN_ORDER(, false)
INSPAN_IN_ORDER(_ptsz, true)

Status cuMemPoolCreate(cuda::Pool* pool, const cuda::PoolProperties* properties) {
  return in_context([&](Driver& driver) {
    return give(pool, *driver.pools.insert(new cuda::OpaquePool{properties->location.id}).first);
  });
}

// What it has handed out stays, so the pool itself is never deleted.
Status cuMemPoolDestroy(cuda::Pool pool) {
  return cuMemPoolTrimTo(pool, 0);
}

Status cuMemPoolTrimTo(cuda::Pool pool, std::size_t keep) {
  const std::scoped_lock lock(Driver::get().mutex);
  Driver::get().trim(*pool, static_cast<std::int64_t>(keep));
  return Status::success;
}

Status cuMemPoolGetAttribute(cuda::Pool pool, cuda::PoolAttribute figure, void* value) {
  const std::scoped_lock lock(Driver::get().mutex);
  return give(static_cast<std::int64_t*>(value), figure == cuda::PoolAttribute::used ? pool->used : pool->reserved);
}

Status cuMemCreate(cuda::Handle* handle, std::size_t bytes, const cuda::PhysicalProperties* properties, cuda::Flags) {
  return in_context([&](Driver& driver) {
    const bool on_card = properties->location.place == cuda::LocationType::device;
    const Block block{on_card ? properties->location.id : 0, on_card ? static_cast<std::int64_t>(bytes) : 0};
    if (bytes % kPage != 0) return Status::invalid_value;
    return driver.take(block.device, block.bytes) ? add_block(driver, handle, block) : Status::out_of_memory;
  });
}

Status cuMemRelease(cuda::Handle handle) {
  return free_block(handle);
}

Status cuMemAddressReserve(cuda::Address* address, std::size_t bytes, std::size_t, cuda::Address, cuda::Flags) {
  return in_context([&](Driver& driver) { return give(address, new_key(driver, bytes)); });
}

Status cuMemMap(cuda::Address address, std::size_t bytes, std::size_t /*offset*/, cuda::Handle handle, cuda::Flags) {
  return in_context([&](Driver& driver) {
    if (!driver.blocks.contains(handle)) return Status::invalid_value;
    ++driver.blocks[handle].references;
    mappings[address] = {bytes, handle};
    return Status::success;
  });
}

Status cuMemUnmap(cuda::Address address, std::size_t bytes) {
  return in_context([&](Driver& driver) {
    for (auto mapping = mappings.lower_bound(address); mapping != mappings.end() && mapping->first < address + bytes;) {
      driver.release(mapping->second.handle);
      mapping = mappings.erase(mapping);
    }
    return Status::success;
  });
}

Status cuMemRetainAllocationHandle(cuda::Handle* handle, void* within) {
  return in_context([&](Driver& driver) {
    const auto after = mappings.upper_bound(std::bit_cast<cuda::Address>(within));
    if (after == mappings.begin()) return Status::invalid_value;
    ++driver.blocks.at(std::prev(after)->second.handle).references;
    return give(handle, std::prev(after)->second.handle);
  });
}

Status cuMemHostRegister_v2(void* /*memory*/, std::size_t /*bytes*/, unsigned /*flags*/) {
  return Status::success;
}

Status cuMemHostGetDevicePointer_v2(cuda::Address* address, void* memory, unsigned /*flags*/) {
  return give(address, std::bit_cast<cuda::Address>(memory));
}

Status cuMemsetD32_v2(cuda::Address, unsigned, std::size_t) {
  return Status::success;
}

Status cuMemcpyDtoH_v2(void* host, cuda::Address address, std::size_t bytes) {
  std::fill_n(static_cast<char*>(host), bytes, 0);
  read_self_test(host, address, bytes);
  return Status::success;
}
