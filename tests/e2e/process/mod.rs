//! Fencepost as a process: starting, serving and stopping. These tests have control planes of their own.

mod advertise;
mod certificates;
mod cleanup;
mod counts;
mod crashes;
mod enforce_in;
mod evidence;
mod expiry;
mod export;
mod forgery;
mod lifecycle;
mod limits;
mod lost_writes;
pub mod network;
mod outage;
mod permissions;
mod prefilter;
mod quiet;
mod random;
mod registration;
mod secrets;
mod setbacks;
mod stored;
mod suggested;
mod transport;
mod upgrade;
