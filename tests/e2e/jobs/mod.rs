//! JobGuard and JobRecord.

mod superseded;
