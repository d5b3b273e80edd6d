//! The names that `-a` takes.

use std::fmt;

use clap::ValueEnum;

use super::bitcoin::{Bitcoin, Scrypt, Sha256d};
use super::common::hashing::Hashing;
use super::common::{Family, Syntax};
use super::decred::{Decred, Hash};
use super::ethash::Ethash;
use super::primecoin::Primecoin;
use super::progpow::ProgPow;
use super::progpow::variants::{EVRMORE, FIRO, MEOWCOIN, RAVENCOIN, ZANO};
use super::signum::Signum;
use crate::util::cache::Cache;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum AlgorithmId {
    /// Bitcoin and its relatives
    #[value(alias = "sha256", alias = "sha-256d", alias = "bitcoin")]
    Sha256d,
    /// Litecoin and its relatives
    #[value(alias = "litecoin")]
    Scrypt,
    /// Decred, with the hash that the work calls for
    Decred,
    /// Decred since DCP-0011
    DecredBlake3,
    /// Decred before it
    DecredBlake256,
    /// Ethereum before the Merge, and the chains that kept its rules
    #[value(alias = "ethereum")]
    Ethash,
    /// Ethereum Classic and Mordor
    #[value(alias = "etc")]
    Etchash,
    /// Ravencoin, Neoxa, Neurai and Quai
    #[value(aliases = ["ravencoin", "rvn", "neoxa", "neurai", "quai"])]
    Kawpow,
    /// Firo
    #[value(alias = "firo")]
    Firopow,
    /// Evrmore
    #[value(alias = "evrmore")]
    Evrprogpow,
    /// Meowcoin
    #[value(alias = "meowcoin")]
    Meowpow,
    /// Zano
    #[value(aliases = ["zano", "progpow-zano"])]
    Progpowz,
    /// Chains of primes
    #[value(alias = "xpm")]
    Primecoin,
    /// Signum, formerly Burst, which is farmed from plots
    #[value(alias = "burst")]
    Signum,
}

impl AlgorithmId {
    pub const DEFAULT: &str = "sha256d";

    /// All algorithms but those that only select another's hash or constants.
    pub fn distinct() -> impl Iterator<Item = Self> {
        use AlgorithmId::{Decred, Etchash, Evrprogpow, Firopow, Meowpow, Progpowz};
        Self::all()
            .filter(|id| ![Decred, Etchash, Firopow, Evrprogpow, Meowpow, Progpowz].contains(id))
    }

    pub fn all() -> impl Iterator<Item = Self> {
        Self::value_variants().iter().copied()
    }

    pub fn visit<V: AlgorithmVisitor>(self, visitor: V) -> V::Output {
        let progpow = |coin| Hashing(ProgPow::new(coin, Cache::for_user()));
        match self {
            Self::Sha256d => visitor.visit(Hashing(Bitcoin(Sha256d))),
            Self::Scrypt => visitor.visit(Hashing(Bitcoin(Scrypt))),
            Self::Decred => visitor.visit(Hashing(Decred(None))),
            Self::DecredBlake3 => visitor.visit(Hashing(Decred(Some(Hash::Blake3)))),
            Self::DecredBlake256 => visitor.visit(Hashing(Decred(Some(Hash::Blake256)))),
            Self::Ethash => visitor.visit(Hashing(Ethash::original(Cache::for_user()))),
            Self::Etchash => visitor.visit(Hashing(Ethash::classic(Cache::for_user()))),
            Self::Kawpow => visitor.visit(progpow(&RAVENCOIN)),
            Self::Firopow => visitor.visit(progpow(&FIRO)),
            Self::Evrprogpow => visitor.visit(progpow(&EVRMORE)),
            Self::Meowpow => visitor.visit(progpow(&MEOWCOIN)),
            Self::Progpowz => visitor.visit(progpow(&ZANO)),
            Self::Primecoin => visitor.visit(Hashing(Primecoin)),
            Self::Signum => visitor.visit(Signum::default()),
        }
    }

    pub fn syntax(self) -> Syntax {
        struct GetSyntax;
        impl AlgorithmVisitor for GetSyntax {
            type Output = Syntax;

            fn visit<F: Family>(self, _: F) -> Syntax {
                F::SYNTAX
            }
        }
        self.visit(GetSyntax)
    }
}

impl fmt::Display for AlgorithmId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

/// An action on whichever algorithm the user named. A closure cannot be generic over the job type.
pub trait AlgorithmVisitor {
    type Output;

    fn visit<F: Family>(self, family: F) -> Self::Output;
}
