//! Holds the kernels and their hosts to what OpenCL 1.2 promises, for cards that we do not have.

mod amd_loops;
mod amdgcn;
mod arc;
mod limits;
pub mod oclgrind;
mod programs;
