//! All that starts a pod: `fencepost webhook`, `fencepost controller` and `fencepost run`.

pub(crate) mod advertise;
pub(crate) mod client_ca;
pub(crate) mod controller;
pub(crate) mod flags;
pub(crate) mod health;
pub(crate) mod listen;
pub(crate) mod replica;
pub(crate) mod run;
pub(crate) mod telemetry;
pub(crate) mod webhook;
