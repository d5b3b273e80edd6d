//! scrypt with N = 1024, r = 1, p = 1: Litecoin's proof of work.

mod cpu;
mod gpu;
mod pbkdf2;

use ruint::aliases::U256;

use super::ProofOfWork;
use super::header::Header;
use super::job::Job;
use super::network::{Coin, LITECOIN};
use crate::engine::Searcher;
use crate::simd::Simd;

#[derive(Clone, Copy)]
pub struct Scrypt;

impl ProofOfWork for Scrypt {
    const NAME: &str = "scrypt";
    const COIN: Coin = LITECOIN;
    const GENESIS: &str = "01000000\
        0000000000000000000000000000000000000000000000000000000000000000\
        d9ced4ed1130f7b7faad9be25323ffafa33232a17c3edf6cfd97bee6bafbdd97\
        b9aa8e4ef0ff0f1ecd513f7c";
    const POOL_DISCOUNT: i32 = 16;

    fn hash(header: &Header) -> U256 {
        U256::from_le_bytes(crate::reference::bitcoin::scrypt(header.bytes()))
    }

    fn cpu(simd: Simd) -> (Box<dyn Searcher<Job>>, Simd) {
        (cpu::searcher(simd), simd.lanes())
    }
}
