//! This machine's CPU and OpenCL devices: which to use, with what settings, and how hot they are.

mod cards;
mod list;
mod power;
mod processor;
pub mod sensors;
mod settings;

pub use self::cards::{Spare, spare};
pub use self::list::no_gpu;
pub use self::power::PowerLog;
pub use self::processor::{Backend, Hardware, Processor};
pub use self::settings::{CHOICE_KEYS, DeviceSection, DeviceSettings, HardwareSettings, KEYS};
