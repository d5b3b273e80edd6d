//! The output scripts that addresses stand for.

pub const OP_0: u8 = 0;
/// The opcode `OP_n` is this plus n, for n from 1 to 16.
pub const BEFORE_OP_1: u8 = 0x50;
const OP_DUP: u8 = 0x76;
const OP_EQUAL: u8 = 0x87;
const OP_EQUALVERIFY: u8 = 0x88;
const OP_HASH160: u8 = 0xa9;
const OP_HASH256: u8 = 0xaa;
const OP_CHECKSIG: u8 = 0xac;

pub fn to_key_hash(hash: &[u8]) -> Vec<u8> {
    [&[OP_DUP, OP_HASH160, hash.len() as u8], hash, &[OP_EQUALVERIFY, OP_CHECKSIG]].concat()
}

/// The hash has 20 bytes, or on Bitcoin Cash also 32.
pub fn to_script_hash(hash: &[u8]) -> Vec<u8> {
    let opcode = if hash.len() == 32 { OP_HASH256 } else { OP_HASH160 };
    [&[opcode, hash.len() as u8], hash, &[OP_EQUAL]].concat()
}

pub fn to_witness_program(version: u8, program: &[u8]) -> Vec<u8> {
    let opcode = if version == 0 { OP_0 } else { BEFORE_OP_1 + version };
    [&[opcode, program.len() as u8], program].concat()
}

/// The version and the program, if the script is a segwit one.
pub fn witness_program(script: &[u8]) -> Option<(u8, &[u8])> {
    let [opcode, _, program @ ..] = script else { return None };
    let version = opcode.saturating_sub(BEFORE_OP_1);
    (version <= 16 && to_witness_program(version, program) == script).then_some((version, program))
}
