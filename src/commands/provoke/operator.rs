//! COMMAND, which does not outlive `provoke`, however that ends.

use std::{
    ffi::OsString,
    io::stderr,
    path::Path,
    process::{Command, ExitStatus},
    time::Duration,
};

use anyhow::{Context, Result};
use fencepost_sandbox::Process;
use rustix::process::Signal;
use tokio::time::{sleep, timeout};

use super::proxy::Proxy;

/// How long COMMAND gets to give up its Lease.
const GRACE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(20);

/// Dropping it kills it without warning.
pub(super) struct Operator(pub(super) Process);

impl Operator {
    /// With `must_list`, client-go is told to list, because a streaming list is always current.
    pub(super) fn command(words: &[OsString], proxy: &Proxy, must_list: bool) -> Result<Command> {
        let (program, arguments) = words.split_first().context("COMMAND is missing")?;
        let mut command = Command::new(program);
        command.args(arguments).env("KUBECONFIG", proxy.kubeconfig());
        // A body in CBOR cannot be judged.
        command.env("KUBE_FEATURE_ClientsAllowCBOR", "false");
        // In a pod, these two would lead a client past the proxy. Some operators do nothing without them.
        if std::env::var_os("KUBERNETES_SERVICE_HOST").is_some() {
            command.env("KUBERNETES_SERVICE_HOST", proxy.address.ip().to_string());
            command.env("KUBERNETES_SERVICE_PORT", proxy.address.port().to_string());
        }
        // Many operators read this to find their own namespace, which has their leader's lock.
        if std::env::var_os("POD_NAMESPACE").is_none() {
            command.env("POD_NAMESPACE", &proxy.namespace);
        }
        if must_list {
            command.env("KUBE_FEATURE_WatchListClient", "false");
        }
        Ok(command)
    }

    /// Its output goes to `log`, or else to standard error.
    pub(super) fn start(mut command: Command, log: Option<&Path>) -> Result<Self> {
        match log {
            Some(log) => Process::start(&mut command, log).map(Self),
            None => Process::spawn(command.stdout(stderr())).map(Self),
        }
    }

    pub(super) async fn wait(&mut self) -> ExitStatus {
        loop {
            if let Some(status) = self.0.exited() {
                return status;
            }
            sleep(POLL).await;
        }
    }

    /// Ends the processes as a kubelet would: with SIGTERM, and after a while with SIGKILL.
    pub(super) async fn stop(mut self) {
        self.0.signal_group(Signal::TERM);
        let ended = async {
            self.wait().await;
            // A process that is not stopped ignores this signal, which only shows that it is there.
            while self.0.signal_group(Signal::CONT) {
                sleep(POLL).await;
            }
        };
        timeout(GRACE, ended).await.ok();
    }
}
