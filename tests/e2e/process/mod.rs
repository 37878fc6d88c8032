//! Fencepost as a process: starting, serving and stopping. These tests have control planes of their own.

mod evidence;
mod lifecycle;
mod outage;
mod transport;
