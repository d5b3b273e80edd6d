//! What Ethash and ProgPoW share: an epoch's cache and DAG, on the host and on devices, and jobs
//! that search the nonces of a header hash.

pub mod account;
pub mod batch;
pub mod cpu;
mod device_dag;
pub mod device_dags;
pub mod epoch;
pub mod headers;
pub mod host_dag;
pub mod job;
pub mod keccak;
pub mod light;
pub mod live_jobs;
pub mod offer;
pub mod settings;
pub mod wire;

pub use self::device_dag::{Layout, SPLIT_BITS, Table};
use crate::opencl::{self, SourceFile};

/// A parameter of walk.cl: whether a team of work-items shares each walk.
pub const COOPERATE: &str = "COOPERATE";
pub const KECCAK: SourceFile = opencl::source_file!("keccak.cl");
pub const WALK: SourceFile = opencl::source_file!("walk.cl");
/// Follows the other two.
pub const GENERATE: SourceFile = opencl::source_file!("dag.cl");
