#[cfg(test)]
mod failover;
pub mod fuzz;
pub mod scripted;
mod servers;
#[cfg(test)]
mod simulation;
#[cfg(test)]
pub mod toy;
