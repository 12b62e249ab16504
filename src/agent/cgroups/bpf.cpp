#include "agent/cgroups/bpf.h"

#include <fcntl.h>

namespace inspan::cgroups::bpf {

bpf_insn instruction(int code, int destination, int source, std::ptrdiff_t offset, std::uint32_t value) {
  return {.code = static_cast<std::uint8_t>(code),
          .dst_reg = static_cast<std::uint8_t>(destination),
          .src_reg = static_cast<std::uint8_t>(source),
          .off = static_cast<std::int16_t>(offset),
          .imm = static_cast<std::int32_t>(value)};
}

bpf_insn set(int destination, std::uint32_t value) {
  return instruction(BPF_ALU | BPF_MOV | BPF_K, destination, 0, 0, value);
}

bpf_insn copy(int destination, int source) {
  return instruction(BPF_ALU64 | BPF_MOV | BPF_X, destination, source, 0, 0);
}

bpf_insn load(int destination, int base, std::ptrdiff_t offset, int size) {
  return instruction(BPF_LDX | BPF_MEM | size, destination, base, offset, 0);
}

bpf_insn skip_unless_equal(int tested, std::uint32_t value, std::ptrdiff_t count) {
  return instruction(BPF_JMP32 | BPF_JNE | BPF_K, tested, 0, count, value);
}

Code operator+(Code first, const Code& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Code return_verdict(bool allowed) {
  return {set(BPF_REG_0, allowed ? 1 : 0), instruction(BPF_JMP | BPF_EXIT, 0, 0, 0, 0)};
}

bpf_insn call(bpf_func_id helper) {
  return instruction(BPF_JMP | BPF_CALL, 0, 0, 0, helper);
}

bpf_insn skip(std::ptrdiff_t count) {
  return instruction(BPF_JMP | BPF_JA, 0, 0, count, 0);
}

Code stack_address(int destination, int offset) {
  // NOLINTNEXTLINE(misc-redundant-expression): two of the opcode's parts are 0.
  return {copy(destination, BPF_REG_10), instruction(BPF_ALU64 | BPF_ADD | BPF_K, destination, 0, 0, offset)};
}

Code read_packet(int stack_offset, std::uint32_t size) {
  return stack_address(BPF_REG_3, stack_offset) + Code{set(BPF_REG_4, size), call(BPF_FUNC_skb_load_bytes)};
}

Result<os::Fd> open_cgroup(const Group& group) {
  return os::open_file(group.v2_folder(), O_RDONLY | O_DIRECTORY);
}

Result<> attach(const os::Fd& cgroup, bpf_prog_type type, bpf_attach_type hook, const Code& code) {
  bpf_prog_load_opts options{};
  options.sz = sizeof options;
  options.expected_attach_type = hook;
  const os::Fd program(bpf_prog_load(type, nullptr, "", code.data(), code.size(), &options));
  if (!program) return os::system_failure("load", "a BPF program that filters the job's network traffic");
  if (bpf_prog_attach(program.get(), cgroup.get(), hook, BPF_F_ALLOW_MULTI) != 0) {
    return os::system_failure("attach", "a BPF program that filters the job's network traffic");
  }
  return {};
}

}  // namespace inspan::cgroups::bpf
