mod rig;
mod shortcuts;
mod simulation;
