//! Counts what each kernel's main loop costs in AMD's assembly. These are not timings, but with no
//! card they are the only way to notice a kernel that has got slower there.

use std::collections::HashMap;

/// For Polaris, RDNA 2 and RDNA 3, with each kernel's defaults.
#[rustfmt::skip]
pub const USUAL: [(&str, [Cost; 3]); 8] = [
    ("sha256d", [cost(3405, 0, 61, 4), cost(2598, 0, 42, 16), cost(2598, 0, 42, 16)]),
    ("scrypt", [cost(967, 0, 85, 2), cost(947, 2, 114, 8), cost(947, 2, 114, 8)]),
    ("blake3", [cost(822, 0, 83, 3), cost(736, 0, 77, 12), cost(736, 0, 77, 12)]),
    ("blake256", [cost(1605, 0, 30, 7), cost(1383, 0, 31, 16), cost(1379, 0, 31, 16)]),
    // Ethash's and KawPoW's.
    ("search_whole", [cost(1444, 0, 130, 1), cost(1428, 0, 98, 9), cost(1424, 0, 94, 10)]),
    ("search", [cost(1013, 0, 109, 2), cost(918, 0, 95, 10), cost(918, 0, 96, 10)]),
    // Signum's, and Primecoin's Fermat test.
    ("make_digests", [cost(796, 0, 85, 2), cost(582, 0, 99, 9), cost(577, 0, 99, 9)]),
    ("test_members", [cost(1098, 0, 89, 2), cost(1098, 0, 93, 10), cost(1098, 0, 94, 10)]),
];
const ALLOWED: f64 = 1.1;
/// Each takes as long as four other instructions.
const SLOW_INSTRUCTIONS: [&str; 3] = ["v_mul_lo_u32", "v_mul_hi_u32", "v_mad_u64_u32"];

#[derive(Clone, Copy, Debug)]
pub struct Cost {
    /// The issue slots and barriers of one turn of the costliest loop.
    slots: usize,
    barriers: usize,
    /// The kernel's vector registers, and the waves that fit on one SIMD.
    registers: usize,
    waves: usize,
}

const fn cost(slots: usize, barriers: usize, registers: usize, waves: usize) -> Cost {
    Cost { slots, barriers, registers, waves }
}

impl Cost {
    /// None if the assembly has no such kernel.
    pub fn of(kernel: &str, assembly: &str) -> Option<Self> {
        let (_, rest) = assembly.split_once(&format!("\n{kernel}:"))?;
        let (code, notes) = rest.split_once(".end_amdhsa_kernel").unwrap();
        let note = |name: &str| {
            let (_, value) = notes.split_once(name).expect(name);
            value.split_whitespace().next().unwrap().parse().unwrap()
        };
        let slots = |instructions: &Vec<&str>| {
            let is_slow =
                |name: &&&str| SLOW_INSTRUCTIONS.iter().any(|slow| name.starts_with(slow));
            instructions.len() + 3 * instructions.iter().filter(is_slow).count()
        };
        let main = loops(code).into_values().max_by_key(slots).expect("it has a loop");
        Some(Self {
            slots: slots(&main),
            barriers: main.iter().filter(|&&name| name == "s_barrier").count(),
            registers: note("; NumVgprs:"),
            waves: note("; Occupancy:"),
        })
    }

    pub fn is_close_to(self, usual: Self) -> bool {
        let is_close = |count: usize, usual: usize| {
            (1.0 / ALLOWED..ALLOWED).contains(&(count as f64 / usual as f64))
        };
        is_close(self.slots, usual.slots)
            && is_close(self.registers, usual.registers)
            && self.barriers <= usual.barriers
            && self.waves >= usual.waves
    }
}

/// The instructions of each loop, without those of the loops within it. LLVM's comments say which
/// loop each block is in.
fn loops(code: &str) -> HashMap<&str, Vec<&str>> {
    let mut loops = HashMap::<_, Vec<_>>::new();
    let mut label = "";
    let mut current = None;
    for line in code.lines() {
        if line.starts_with(".L") || line.starts_with("; %bb") {
            label = &line[2..line.find(':').unwrap()];
            current = None;
        }
        let first_word = line.split_whitespace().next().unwrap_or(";");
        if line.contains("Loop Header") {
            current = Some(label);
        } else if let Some((_, header)) = line.split_once("in Loop: Header=") {
            current = header.split(' ').next();
        } else if let Some(header) = current
            && first_word.starts_with(char::is_alphabetic)
            // RDNA 3's hint about waiting takes no slot.
            && first_word != "s_delay_alu"
        {
            loops.entry(header).or_default().push(first_word);
        }
    }
    loops
}
