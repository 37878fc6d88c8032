//! Connections and bodies, within limits on time and memory.

pub(crate) mod body;
pub(crate) mod deadline;
pub(crate) mod limits;
pub(crate) mod server;
pub(crate) mod weight;
