//! COMMAND and its process group, which does not outlive `provoke`, however that ends.

use std::{
    ffi::OsString,
    io::stderr,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::{
    process::{Child, Command},
    time::{sleep, timeout},
};

use super::proxy::Proxy;

/// How long COMMAND gets to give up its Lease.
const GRACE: Duration = Duration::from_secs(5);

pub(super) struct Operator {
    child: Child,
    group: Pid,
    /// A shell that kills the group once its standard input closes, which happens even if `provoke` is killed.
    watchdog: Child,
}

impl Operator {
    /// With `is_rewound`, client-go is told to list, because a streaming list is always current.
    pub(super) fn start(words: &[OsString], proxy: &Proxy, is_rewound: bool) -> Result<Self> {
        let (program, arguments) = words.split_first().context("COMMAND is missing")?;
        let mut command = Command::new(program);
        command.env("KUBECONFIG", proxy.kubeconfig());
        // A body in CBOR cannot be judged.
        command.env("KUBE_FEATURE_ClientsAllowCBOR", "false");
        // In a pod, these two would lead a client past the proxy. Some operators do nothing without them.
        if std::env::var_os("KUBERNETES_SERVICE_HOST").is_some() {
            command.env("KUBERNETES_SERVICE_HOST", proxy.address.ip().to_string());
            command.env("KUBERNETES_SERVICE_PORT", proxy.address.port().to_string());
        }
        if is_rewound {
            command.env("KUBE_FEATURE_WatchListClient", "false");
        }
        command.args(arguments).stdin(Stdio::null()).stdout(stderr()).process_group(0).kill_on_drop(true);
        let child = command.spawn().with_context(|| format!("cannot start {}", program.display()))?;
        let group =
            child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)).context("COMMAND has no process ID")?;

        let mut watchdog = Command::new("/bin/sh");
        watchdog.args(["-c", r#"read -r _; kill -s KILL -- "-$1""#, "sh"]).arg(group.as_raw_nonzero().to_string());
        watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        Ok(Self { child, group, watchdog: watchdog.spawn().context("cannot start /bin/sh")? })
    }

    pub(super) async fn wait(&mut self) -> Result<ExitStatus> {
        self.child.wait().await.context("cannot wait for COMMAND")
    }

    /// Ends the processes as a kubelet would: with SIGTERM, and after a while with SIGKILL.
    pub(super) async fn stop(mut self) {
        kill_process_group(self.group, Signal::TERM).ok();
        let ended = async {
            self.child.wait().await.ok();
            while test_kill_process_group(self.group).is_ok() {
                sleep(Duration::from_millis(20)).await;
            }
        };
        timeout(GRACE, ended).await.ok();
        // Waiting closes the watchdog's standard input.
        self.watchdog.wait().await.ok();
        self.child.wait().await.ok();
    }
}
