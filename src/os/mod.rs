//! All that differs between operating systems.

pub mod files;
pub mod folders;
#[cfg(windows)]
pub mod gpu_temperature;
pub mod memory;
pub mod process;
pub mod signals;

/// Other systems give it through the card's own driver.
#[cfg(not(windows))]
pub mod gpu_temperature {
    pub fn read(_place: [u32; 3]) -> Option<f64> {
        None
    }
}
