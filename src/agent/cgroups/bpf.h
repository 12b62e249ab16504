// A small assembler for the eBPF programs that filter a cgroup's network traffic.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include <bpf/bpf.h>

#include "agent/cgroups/cgroups.h"
#include "base/os/file.h"

namespace inspan::cgroups::bpf {

using Code = std::vector<bpf_insn>;

Code operator+(Code first, const Code& second);

bpf_insn instruction(int code, int destination, int source, std::ptrdiff_t offset, std::uint32_t value);
bpf_insn set(int destination, std::uint32_t value);
bpf_insn copy(int destination, int source);
bpf_insn call(bpf_func_id helper);

// Loads a value of `size`, which is BPF_B, BPF_H or BPF_W, from the address in the register `base` plus the offset.
bpf_insn load(int destination, int base, std::ptrdiff_t offset, int size = BPF_W);

// Each of these two instructions jumps over `count` instructions.
bpf_insn skip(std::ptrdiff_t count);
bpf_insn skip_unless_equal(int tested, std::uint32_t value, std::ptrdiff_t count);

// Puts the address of a place on the stack in a register. Offsets on the stack are negative.
Code stack_address(int destination, int offset);

// Copies bytes of the packet in register 1, from the offset in register 2, to the stack.
Code read_packet(int stack_offset, std::uint32_t size);

// Ends the program with a verdict, which lets the packet or the call pass or not.
Code return_verdict(bool allowed);

Result<os::Fd> open_cgroup(const Group& group);

// Loads a program and attaches it to a cgroup. The program stays attached for as long as the cgroup exists.
Result<> attach(const os::Fd& cgroup, bpf_prog_type type, bpf_attach_type hook, const Code& code);

}  // namespace inspan::cgroups::bpf
