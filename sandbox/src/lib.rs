//! A throwaway cluster, for `fencepost sandbox`, `fencepost provoke`, the demo and the tests.
//!
//! [`programs`] finds or installs etcd and Kubernetes. A [`Plane`] runs them on loopback, in a private [`Folder`]. No
//! container runs: [`node`] answers for pods and claims as a kubelet and a storage driver would.

mod address;
mod download;
mod folder;
mod identity;
pub mod node;
mod plane;
mod process;
pub mod programs;
mod progress;
mod watchdog;

pub use address::ReservedAddress;
pub use folder::Folder;
pub use identity::{Identity, kubeconfig, token};
pub use plane::{ETCD_SOCKET, Options, Plane};
pub use process::Process;
pub use progress::with_progress;
