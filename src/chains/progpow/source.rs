//! Writes the part of the kernel that differs between variants and periods. progpow.cl has the rest.

use super::program::{Math, Merge, Step, Value, program};
use crate::reference::progpow::Variant;

/// Definitions that go in front of progpow.cl.
pub fn definitions(variant: &Variant, period: u64) -> String {
    let list =
        |words: &[u32]| Vec::from_iter(words.iter().map(|word| format!("{word:#x}u"))).join(", ");
    let steps = Vec::from_iter(program(variant, period).into_iter().map(statement));
    let definitions = [
        ("REGISTERS", variant.registers.to_string()),
        ("IS_EARLY_REVISION", u8::from(variant.is_early_revision).to_string()),
        ("FIRST_PADDING", list(&variant.first_padding)),
        ("LAST_PADDING", list(&variant.last_padding)),
        ("STEPS", steps.join(" \\\n    ")),
    ];
    definitions.map(|(name, text)| format!("#define {name} {text}\n")).concat()
}

fn statement(Step { register, merge, value }: Step) -> String {
    let value = match value {
        Value::L1(source) => format!("L1(r[{source}])"),
        Value::Math(operation, operands) => {
            expression(operation, operands.map(|operand| format!("r[{operand}]")))
        }
        Value::Item(word) => format!("item.s{word}"),
    };
    match merge {
        Merge::MultiplyAdd => format!("MULTIPLY_ADD(r[{register}], {value})"),
        Merge::XorMultiply => format!("XOR_MULTIPLY(r[{register}], {value})"),
        Merge::RotateXor(bits) => format!("ROTATE_XOR(r[{register}], {value}, {bits})"),
    }
}

fn expression(operation: Math, [a, b]: [String; 2]) -> String {
    match operation {
        Math::Add => format!("{a} + {b}"),
        Math::Multiply => format!("{a} * {b}"),
        Math::MultiplyHigh => format!("mul_hi({a}, {b})"),
        Math::Min => format!("min({a}, {b})"),
        Math::RotateLeft => format!("rotate_left({a}, {b})"),
        Math::RotateRight => format!("rotate_right({a}, {b})"),
        Math::And => format!("{a} & {b}"),
        Math::Or => format!("{a} | {b}"),
        Math::Xor => format!("{a} ^ {b}"),
        Math::LeadingZeros => format!("clz({a}) + clz({b})"),
        Math::OneBits => format!("popcount({a}) + popcount({b})"),
    }
}
