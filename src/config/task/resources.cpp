#include "config/task/resources.h"

#include "base/text/ascii.h"
#include "config/schema/codecs.h"
#include "config/task/resource_text.h"

namespace inspan::config {
namespace {

// Below these limits the kernel cannot start a process, or cannot enforce the limit.
constexpr Bytes kMinMemoryLimit = kMegabyte * 4;
constexpr Millicores kMinCpuLimit = kCore / 100;

constexpr std::size_t kMaxGpuNames = 100;

// The codec for a range, given either as text for `Parse` or as a mapping {min, max} whose values `Bound` reads.
template <class T, const Codec<T>& Bound, Result<Range<T>> (*Parse)(std::string_view)>
struct RangeOf {
  static const Table<Range<T>>& table() {
    static const Table<Range<T>> bounds = {{
        row("min", &Range<T>::min, Bound, "The lower bound, inclusive"),
        row("max", &Range<T>::max, Bound, "The upper bound, inclusive"),
    }};
    return bounds;
  }

  static Result<Range<T>> read(const Field& field) {
    if (!field.is_mapping()) return field.parsed(Parse, "a value or a range such as 2..8");
    INSPAN_TRY(range, table().read(field));
    if (!range.min && !range.max) return field.error("a range needs 'min', 'max' or both");
    if (range.min && range.max && *range.min > *range.max) {
      return field.error("'min' ({}) is more than 'max' ({}); swap them", to_text(*range.min), to_text(*range.max));
    }
    return range;
  }

  static bj::value write(const Range<T>& range) { return table().write(range); }
  static bj::object schema() { return table().schema({"string", "number", "object"}); }

  static constexpr Codec<Range<T>> kCodec = {read, write, schema};
};

constexpr Codec<int> kGpuCount = {
    [](const Field& field) { return field.parsed(parse_gpu_count, "a number of GPUs"); },
    [](const int& count) { return bj::value(count); },
    [] { return schema_of({"integer", "string"}); },
};

using SizeRange = RangeOf<Bytes, kSize, parse_size_range>;
using CoreRange = RangeOf<Millicores, kCores, parse_core_range>;
using GpuRange = RangeOf<int, kGpuCount, parse_gpu_range>;

template <class Enum>
bj::value write_enum(const Enum& value) {
  return bj::string(name_of(value));
}

constexpr Codec<CpuArch> kArch = {
    [](const Field& field) { return field.parsed(parse_arch, "x86 or arm"); },
    write_enum<CpuArch>,
    text_schema,
};

const Table<CpuRequest>& cpu_table() {
  static const Table<CpuRequest> table = {{
      row("arch", &CpuRequest::arch, kArch, "x86 or arm"),
      row("count", &CpuRequest::count, CoreRange::kCodec, "Cores, or a range of them; 2.. when left out"),
  }};
  return table;
}

Result<CpuRequest> read_any_cpu(const Field& field) {
  if (!field.is_mapping()) return field.parsed(parse_cpu, "cores such as 4, 2..8 or arm:4");
  if (!field.find("min") && !field.find("max")) return cpu_table().read(field, {.count = kDefaultCores});
  if (field.find("arch") || field.find("count")) {
    return field.error("beside 'arch' or 'count', 'min' and 'max' go under 'count'");
  }
  INSPAN_TRY(count, CoreRange::read(field));
  return CpuRequest{.count = count};
}

Result<CpuRequest> read_cpu(const Field& field) {
  INSPAN_TRY(cpu, read_any_cpu(field));
  if (cpu.count.max && *cpu.count.max < kMinCpuLimit) {
    return field.error("a limit of {} cores is too small to run anything; allow at least {}", to_text(*cpu.count.max),
                       to_text(kMinCpuLimit));
  }
  return cpu;
}

bj::object cpu_schema() {
  bj::object schema = cpu_table().schema({"string", "number", "object"});
  for (const auto& bound : CoreRange::table().rows) add_property(schema, bound.key, bound.description, bound.schema());
  return schema;
}

constexpr Codec<CpuRequest> kCpu = {read_cpu, [](const CpuRequest& cpu) { return cpu_table().write(cpu); }, cpu_schema};

Result<Range<Bytes>> read_memory(const Field& field) {
  INSPAN_TRY(memory, SizeRange::read(field));
  if (memory.max && *memory.max < kMinMemoryLimit) {
    return field.error("a limit of {} is too small to run anything; allow at least {}", to_text(*memory.max),
                       to_text(kMinMemoryLimit));
  }
  return memory;
}

constexpr Codec<Range<Bytes>> kMemory = {read_memory, SizeRange::write, SizeRange::schema};

constexpr Codec<GpuVendor> kVendor = {
    [](const Field& field) { return field.parsed(parse_vendor, "a vendor such as nvidia"); },
    write_enum<GpuVendor>,
    text_schema,
};

Result<std::vector<std::string>> read_gpu_names(const Field& field) {
  std::vector<std::string> names;
  for (const Field& entry : field.one_or_many()) {
    INSPAN_TRY(some, entry.parsed(parse_gpu_names, "a GPU name such as H100"));
    names.insert(names.end(), some.begin(), some.end());
  }
  return names;
}

constexpr Codec<std::vector<std::string>> kGpuNames = {
    read_gpu_names,
    [](const std::vector<std::string>& names) { return names.empty() ? bj::value() : write_texts(names); },
    [] { return list_schema({"string", "number", "array"}, any_scalar_schema()); },
};

Result<ComputeCapability> read_compute_capability(const Field& field) {
  if (!field.is_list()) return field.parsed(parse_compute_capability, "a compute capability such as 8.0");
  const std::vector<Field> parts = field.children();
  if (parts.size() != 2) return field.error("expected [MAJOR, MINOR], or a number such as 8.0");
  INSPAN_TRY(major, read_integer(parts[0], 0, 99));
  INSPAN_TRY(minor, read_integer(parts[1], 0, 99));
  return ComputeCapability{major, minor};
}

constexpr Codec<ComputeCapability> kComputeCapability = {
    read_compute_capability,
    [](const ComputeCapability& least) { return bj::value(bj::array({least.major, least.minor})); },
    [] { return list_schema({"string", "number", "array"}, integer_schema(0, 99)); },
};

Result<Bytes> read_share_memory(const Field& field) {
  INSPAN_TRY(memory, kSize.read(field));
  if (memory < kMegabyte) return field.error("{} is too small for a share; ask for at least 1MB", to_text(memory));
  return memory;
}

Result<MilliGpus> read_percentage(const Field& field) {
  constexpr const char* kExpected = "a percentage of the GPU's time from 1 to 100, such as 30";
  INSPAN_TRY(typed, field.text(kExpected));
  const Result<MilliGpus> scaled =
      parse_gpu_amount(trimmed(typed.ends_with('%') ? typed.substr(0, typed.size() - 1) : typed));
  if (!scaled || scaled->value % 100 != 0 || (scaled->value > 0 && *scaled / 100 < kMinShare) ||
      *scaled / 100 > kWholeGpu) {
    return field.error("{} is not {}", shown(typed), kExpected);
  }
  return *scaled / 100;
}

const Table<Share>& share_table() {
  constexpr Codec<MilliGpus> kPercentage = {read_percentage,
                                            [](const MilliGpus& part) { return from_thousandths(part.value * 100); },
                                            [] { return schema_of({"number", "string"}); }};
  static const Table<Share> table = {{
      row("memory", &Share::memory, Codec<Bytes>{read_share_memory, kSize.write, kSize.schema},
          "Of the GPU's memory, such as 10GB; the same part as of its time when left out"),
      row("compute", &Share::compute, kPercentage, "A percentage of the GPU's time; none is reserved when left out"),
      row("strict", &Share::strict, kBoolean, "Whether it is held to that time even while the GPU is otherwise idle"),
  }};
  return table;
}

Result<> normalize_share(const Field& location, Share& share) {
  if (share.compute == MilliGpus{}) share.compute.reset();
  if (!share.memory && !share.compute)
    return location.error("a share needs 'memory', 'compute' or both, and more than 0");
  if (share.strict && !share.compute) return location.error("'strict' is about a share's time; give 'compute' too");
  return {};
}

Result<Share> read_share(const Field& field) {
  if (!field.is_mapping())
    return field.parsed(parse_fraction, "a fraction such as 0.25, or {memory: 10GB, compute: 30}");
  INSPAN_TRY(share, share_table().read(field));
  INSPAN_CHECK(normalize_share(field, share));
  return share;
}

constexpr Codec<Share> kShare = {
    read_share,
    [](const Share& share) { return share_table().write(share); },
    [] { return share_table().schema({"string", "number", "object"}); },
};

// Validates a request for GPUs that has a share. If the request gives no count, the share is of one GPU.
Result<> check_shared(const Field& location, GpuRequest& gpu) {
  if (gpu.count == GpuRequest().count) gpu.count = {1, 1};
  if (gpu.count.min != gpu.count.max || gpu.count.min == 0) {
    return location.error("a share needs an exact count of GPUs, such as 1, and not {}", to_text(gpu.count));
  }
  if (gpu.total_memory) return location.error("a share and 'total_memory' cannot both be given; keep one");
  return {};
}

const Table<GpuRequest>& gpu_table() {
  static const Table<GpuRequest> table = {
      {
          row("vendor", &GpuRequest::vendor, kVendor, "nvidia, amd, google (or tpu), intel or tenstorrent (or tt)"),
          row("name", &GpuRequest::names, kGpuNames, "The model, or a list of which any will do"),
          row("count", &GpuRequest::count, GpuRange::kCodec, "GPUs for each job, or a range; 1.. when left out"),
          row("memory", &GpuRequest::memory, SizeRange::kCodec, "The memory of each GPU, such as 24GB.."),
          row("total_memory", &GpuRequest::total_memory, SizeRange::kCodec, "The memory of a job's GPUs together"),
          row("compute_capability", &GpuRequest::compute_capability, kComputeCapability,
              "The lowest NVIDIA compute capability, such as 8.0"),
          row("share", &GpuRequest::share, kShare,
              "Part of each GPU: a fraction such as 0.25, or its memory and compute"),
      },
  };
  return table;
}

Result<GpuRequest> read_gpu(const Field& field) {
  INSPAN_TRY(gpu, field.is_mapping() ? gpu_table().read(field) : field.parsed(parse_gpu, "GPUs such as 1 or H100:8"));
  if (gpu.names.size() > kMaxGpuNames) return field.error("there are more than the limit of {} names", kMaxGpuNames);
  if (gpu.share) INSPAN_CHECK(check_shared(field, gpu));
  return gpu;
}

// Leaves out an absent `share`, so that the mapping has the same keys as dstack's.
bj::value write_gpu(const GpuRequest& gpu) {
  bj::value whole = gpu_table().write(gpu);
  if (!gpu.share) whole.get_object().erase("share");
  return whole;
}

struct Disk {
  std::optional<Range<Bytes>> size;
};

const Table<Disk>& disk_table() {
  static const Table<Disk> table = {{row("size", &Disk::size, SizeRange::kCodec, "A size or a range of sizes")}};
  return table;
}

Result<Range<Bytes>> read_disk(const Field& field) {
  if (!field.is_mapping()) return SizeRange::read(field);
  const Result<Disk> disk = disk_table().read(field);
  if (field.find("min") || field.find("max") || (disk && !disk->size)) {
    return field.error("the mapping needs 'size', as in {{size: 100GB..}}");
  }
  if (!disk) return fail(disk.error());
  return *disk->size;
}

constexpr Codec<Range<Bytes>> kDisk = {
    read_disk,
    [](const Range<Bytes>& size) { return disk_table().write({size}); },
    [] { return disk_table().schema({"string", "number", "object"}); },
};

Result<> apply_gpu(const Field& value, const FlagValues& all, Resources& resources) {
  INSPAN_TRY(gpu, read_gpu(value));
  if (gpu.share && is_given(all, "--gpu-compute"))
    return fail(ErrorKind::invalid, "--gpu {} and --gpu-compute both give the share's time; keep one", *value.text());
  resources.gpu = std::move(gpu);
  return {};
}

// Reads a flag as one key of the share in `resources`, and makes a share if there is none.
Result<> read_share_flag(std::string_view key, const Field& flag, Resources& resources) {
  GpuRequest& gpu = resources.gpu ? *resources.gpu : resources.gpu.emplace();
  Share& share = gpu.share ? *gpu.share : gpu.share.emplace();
  INSPAN_CHECK(share_table().find(key)->read(flag, share));
  INSPAN_CHECK(normalize_share(flag, share));
  return check_shared(flag, gpu);
}

Result<> apply_gpu_memory(const Field& value, const FlagValues& /*all*/, Resources& resources) {
  return read_share_flag("memory", value, resources);
}

Result<> apply_gpu_compute(const Field& value, const FlagValues& /*all*/, Resources& resources) {
  return read_share_flag("compute", value, resources);
}

Result<> apply_gpu_strict(const Field& value, const FlagValues& /*all*/, Resources& resources) {
  if (!resources.gpu || !resources.gpu->share)
    return fail(ErrorKind::invalid, "--gpu-strict is for a share; add one, as in --gpu 0.5 or --gpu-compute 50");
  return read_share_flag("strict", value, resources);
}

}  // namespace

const Codec<GpuRequest> kGpu = {read_gpu, write_gpu, [] { return gpu_table().schema({"string", "number", "object"}); }};

const Table<Resources>& resources_table() {
  static const Table<Resources> table = {{
      row("cpu", &Resources::cpu, kCpu,
          "Cores, such as 4, 0.5, 2..8 or arm:4. The lower bound is reserved and the upper bound is the limit")
          .with_flag({FlagGroup::placement, "--cpu", "RANGE",
                      "CPU cores: 4 is exactly four, and 4.. reserves four and lets the job use more"}),
      row("memory", &Resources::memory, kMemory,
          "Memory, such as 8GB or 8GB..16GB. The lower bound is reserved and the upper bound is the limit")
          .with_flag({FlagGroup::placement, "--memory", "RANGE",
                      "Memory: 8GB is exactly that much, and 8GB.. reserves it and lets the job use more"}),
      row("gpu", &Resources::gpu, kGpu, "GPUs, such as 1, H100:8, A100,H100:40GB..:2..4, or a share such as H100:0.25")
          .with_flag({FlagGroup::gpus, "--gpu", "SPEC",
                      "GPUs for each job, such as 2, H100:8, 40GB..:1..4, or 0.25 for a share of one (default: none)"},
                     apply_gpu)
          .with_flag({FlagGroup::gpus, "--gpu-memory", "SIZE", "Share a GPU, and get this much of its memory"},
                     apply_gpu_memory)
          .with_flag(
              {FlagGroup::gpus, "--gpu-compute", "PERCENT", "Share a GPU, and get this percentage of its compute time"},
              apply_gpu_compute)
          .with_flag({FlagGroup::gpus, "--gpu-strict", "",
                      "Limit a share to its percentage of compute time even when no other job uses the GPU"},
                     apply_gpu_strict),
      row("disk", &Resources::disk, kDisk, "Disk space, such as 100GB..")
          .with_flag({FlagGroup::placement, "--disk", "RANGE", "Free disk space that the job's node must have"}),
      row("shm_size", &Resources::shm_size, kSize, "The size of /dev/shm, such as 16GB"),
  }};
  return table;
}

}  // namespace inspan::config
