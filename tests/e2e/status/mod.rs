//! StatusGuard.

mod actions;
mod after_job;
mod annotations;
mod cases;
mod checks;
mod claims;
mod fit;
mod targets;
mod workloads;
mod writes;

pub const LATCH: &str = "rules: [{name: latch, transitions: {path: /status/phase, terminal: [Done]}}]";
