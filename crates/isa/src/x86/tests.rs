use crate::{AccessKind, Architecture, Flow, Instruction, Kind, Register};

const RAX: Register = Register(0);
const RBX: Register = Register(3);

fn one(code: &[u8]) -> Instruction {
    let mut decoded = Architecture::X86_64.decode(code, 0x1000);
    assert_eq!(decoded.len(), 1);
    decoded.remove(0)
}

fn accesses(instruction: &Instruction) -> Vec<(AccessKind, u16)> {
    instruction.accesses.iter().map(|access| (access.kind, access.bytes)).collect()
}

#[test]
fn a_load_operation_keeps_its_address_apart_from_its_data() {
    let add = one(&[0x48, 0x03, 0x18]); // add rbx, [rax]
    assert_eq!((&add.address_reads[..], &add.reads[..]), (&[RAX][..], &[RBX][..]));
    assert_eq!(accesses(&add), [(AccessKind::Load, 8)]);
    assert_eq!(add.form.name(), "add r64,m");
}

#[test]
fn a_pointer_load_depends_only_on_its_address() {
    let load = one(&[0x48, 0x8b, 0x00]); // mov rax, [rax]
    assert_eq!((&load.address_reads[..], &load.reads[..], &load.writes[..]), (&[RAX][..], &[][..], &[RAX][..]));
}

#[test]
fn lea_computes_and_touches_no_memory() {
    let lea = one(&[0x48, 0x8d, 0x04, 0x1b]); // lea rax, [rbx+rbx]
    assert_eq!((&lea.reads[..], lea.accesses.len()), (&[RBX][..], 0));
}

#[test]
fn a_zero_idiom_waits_for_nothing_but_a_byte_write_merges() {
    let zero = one(&[0x31, 0xc0]); // xor eax, eax
    assert_eq!((zero.kind, zero.reads.len()), (Kind::ZeroIdiom, 0));
    assert!(one(&[0xb0, 0x01]).reads.contains(&RAX)); // mov al, 1
}

#[test]
fn pushes_do_not_wait_for_each_other() {
    let push = one(&[0x53]);
    assert_eq!((&push.reads[..], push.writes.len(), push.address_reads.len()), (&[RBX][..], 0, 0));
}

#[test]
fn an_indirect_call_loads_its_target_and_then_stores() {
    let call = one(&[0xff, 0x10]); // call [rax]
    assert_eq!(call.flow, Flow::IndirectCall);
    assert_eq!(accesses(&call), [(AccessKind::Load, 8), (AccessKind::Store, 8)]);
}

#[test]
fn a_gather_has_an_access_for_each_lane() {
    assert_eq!(accesses(&one(&[0xc4, 0xe2, 0x6d, 0x90, 0x04, 0x88])), [(AccessKind::Load, 4); 8]); // vpgatherdd ymm
    assert_eq!(accesses(&one(&[0xc4, 0xe2, 0xe9, 0x90, 0x04, 0x88])), [(AccessKind::Load, 8); 2]); // vpgatherdq xmm
}

#[test]
fn a_repeated_copy_logs_two_addresses_and_two_counts() {
    let copy = one(&[0xf3, 0x48, 0xa5]);
    assert_eq!((copy.kind, copy.trace_words()), (Kind::Repeat, 4));
    assert_eq!(accesses(&copy), [(AccessKind::Load, 8), (AccessKind::Store, 8)]);
}

#[test]
fn conditions_share_a_form() {
    assert_eq!(one(&[0x75, 0x00]).form.name(), "jcc i");
    assert_eq!(one(&[0x48, 0x0f, 0x44, 0xc3]).form.name(), "cmovcc r64,r64");
}

#[test]
fn disassembly_is_intel_syntax() {
    assert_eq!(Architecture::X86_64.disassemble(&[0x48, 0x03, 0x58, 0x10], 7), [(7, "add rbx, [rax+0x10]".into())]);
}
