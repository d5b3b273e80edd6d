//! Making nonces on any mix of devices, and laying them out as a plot's rows.

mod buffer;
mod cpu;
mod device;
pub mod generator;
pub mod gpu;
mod hashers;
mod meter;
mod order;
mod speeds;
mod worker;

pub use self::buffer::NonceBuffer;
pub use self::device::NonceDevice;
pub use self::generator::Batch;
pub use self::hashers::{Hashers, PostedOrder, measure};
pub use self::meter::Meter;
pub use self::order::{Confirmation, WrongNonce};
pub use self::speeds::{DeviceRate, Speeds};
