//! One encoded example of each form of x86 instruction.

use std::collections::BTreeMap;

use iced_x86::{Code, Encoder, Instruction, OpCodeOperandKind as Operand, OpKind, Register};
use stallscope_isa::{AccessKind, Architecture, Kind};

#[derive(Clone, Debug)]
pub struct Sample {
    pub form: String,
    pub bytes: Vec<u8>,
    pub accesses: bool,
    pub stores: bool,
    pub divides: bool,
    /// It copies a whole register from or to memory, and does nothing else.
    pub only_moves: bool,
}

/// Where several encodings share a form, the first stands for it: legacy before VEX before EVEX. The short encodings
/// that imply the accumulator come last, and the widest memory operand first.
pub fn all() -> Vec<Sample> {
    let mut codes: Vec<Code> =
        Code::values().filter(|code| code.op_code().is_instruction() && code.op_code().mode64()).collect();
    codes.sort_by_key(|code| {
        let info = code.op_code();
        let implied = info.op_kinds().iter().any(|kind| {
            matches!(kind, Operand::al | Operand::ax | Operand::eax | Operand::rax | Operand::imm8_const_1)
        });
        (
            info.encoding() as u8,
            implied,
            std::cmp::Reverse(if info.encoding() as u8 == 0 { info.memory_size().size() } else { 0 }),
        )
    });
    let mut samples = BTreeMap::new();
    for sample in codes.into_iter().flat_map(|code| [sample(code, false), sample(code, true)]).flatten() {
        samples.entry(sample.form.clone()).or_insert(sample);
    }
    samples.into_values().collect()
}

fn sample(code: Code, memory: bool) -> Option<Sample> {
    let mut raw = Instruction::default();
    raw.set_code(code);
    for (position, &kind) in (0..).zip(code.op_code().op_kinds()) {
        set_operand(&mut raw, position, kind, memory)?;
    }
    if code.op_code().require_op_mask_register() {
        raw.set_op_mask(Register::K1);
    }
    let mut encoder = Encoder::new(64);
    encoder.encode(&raw, 0).ok()?;
    let bytes = encoder.take_buffer();
    let decoded = Architecture::X86_64.decode(&bytes, 0).pop()?;
    let form = decoded.form.name();
    let mnemonic = form.split(' ').next()?.trim_start_matches('v');
    let plain_move = ["mov", "movzx", "movsx", "movsxd", "movd", "movq", "movss", "movsd", "lddqu"].contains(&mnemonic)
        || ["movap", "movup", "movdq", "movnt"].iter().any(|start| mnemonic.starts_with(start));
    Some(Sample {
        bytes,
        accesses: !decoded.accesses.is_empty(),
        stores: decoded.accesses.iter().any(|access| matches!(access.kind, AccessKind::Store | AccessKind::Modify)),
        divides: matches!(decoded.kind, Kind::IntegerDivide | Kind::FloatDivide),
        only_moves: plain_move && decoded.accesses.len() == 1,
        form,
    })
}

/// Each operand gets a register of its own, so that no sample is an idiom.
fn set_operand(raw: &mut Instruction, position: u32, kind: Operand, memory: bool) -> Option<()> {
    use Operand::*;
    let name = format!("{kind:?}");
    let vector_index = match kind {
        mem_vsib32x | mem_vsib64x => Register::XMM7,
        mem_vsib32y | mem_vsib64y => Register::YMM7,
        mem_vsib32z | mem_vsib64z => Register::ZMM7,
        _ => Register::None,
    };
    if kind == mem || vector_index != Register::None || (memory && name.contains("_or_mem")) {
        raw.set_op_kind(position, OpKind::Memory);
        raw.set_memory_base(Register::RSI);
        raw.set_memory_index(vector_index);
        return Some(());
    }
    let other = match kind {
        imm8 | imm8_const_1 | imm4_m2z => Some(OpKind::Immediate8),
        imm8sex16 => Some(OpKind::Immediate8to16),
        imm8sex32 => Some(OpKind::Immediate8to32),
        imm8sex64 => Some(OpKind::Immediate8to64),
        imm16 => Some(OpKind::Immediate16),
        imm32 => Some(OpKind::Immediate32),
        imm32sex64 => Some(OpKind::Immediate32to64),
        imm64 => Some(OpKind::Immediate64),
        br64_1 | br64_4 => Some(OpKind::NearBranch64),
        _ => Option::None,
    };
    if let Some(other) = other {
        raw.set_op_kind(position, other);
        if other != OpKind::NearBranch64 {
            raw.try_set_immediate_u32(position, if kind == imm8_const_1 { 1 } else { 2 }).ok()?;
        }
        return Some(());
    }
    let register = match (kind, name.split('_').next()?) {
        (al, _) => Register::AL,
        (cl, _) => Register::CL,
        (ax, _) => Register::AX,
        (eax, _) => Register::EAX,
        (rax, _) => Register::RAX,
        (st0, _) => Register::ST0,
        (sti_opcode, _) => Register::ST2,
        (_, "r8") => Register::R8L + position,
        (_, "r16") => Register::R8W + position,
        (_, "r32") => Register::R8D + position,
        (_, "r64") => Register::R8 + position,
        (_, "xmm") => Register::XMM1 + position,
        (_, "ymm") => Register::YMM1 + position,
        (_, "zmm") => Register::ZMM1 + position,
        (_, "k") => Register::K2 + position,
        _ => return Option::None,
    };
    raw.set_op_kind(position, OpKind::Register);
    raw.set_op_register(position, register);
    Some(())
}
