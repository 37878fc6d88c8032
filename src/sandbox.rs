//! Puts a sandbox together, for `fencepost sandbox` and `fencepost provoke --sandbox`.

use std::{env, process::Command, time::Duration};

use anyhow::{Result, ensure};
use clap::Args;
use fencepost_sandbox::{Options, Plane, Process, ReservedAddress, node, programs};
use tokio::{task::block_in_place, time::Instant};
use tokio_util::task::AbortOnDropHandle;

use crate::connection::Connection;

const START_TIMEOUT: Duration = Duration::from_mins(2);

#[derive(Args)]
pub(crate) struct Version {
    /// The version of Kubernetes in the sandbox. $FENCEPOST_SANDBOX_BIN may name a folder with the programs instead
    #[arg(long, env = "FENCEPOST_KUBERNETES", hide_env_values = true, default_value = programs::DEFAULT_VERSION, value_name = "VERSION")]
    kubernetes: String,
}

/// Dropping it leaves nothing behind.
pub(crate) struct Sandbox {
    _node: AbortOnDropHandle<()>,
    fencepost: Option<Process>,
    pub(crate) plane: Plane,
}

impl Sandbox {
    /// Starts etcd, the API server and the node.
    pub(crate) async fn start(version: &Version) -> Result<Self> {
        let options = Options { controller_manager: vec![node::CONTROLLERS.to_owned()], ..Options::default() };
        let plane = block_in_place(|| Plane::start(&programs::control_plane(&version.kubernetes)?, options))?;
        let (cluster, _) = Connection::to(&plane.own_kubeconfig).open().await?;
        node::register(&cluster).await?;
        Ok(Self { _node: AbortOnDropHandle::new(tokio::spawn(node::run(cluster))), fencepost: None, plane })
    }

    /// Starts the controller manager, and waits until a pod can be created. The CRDs should be there first.
    pub(crate) fn start_controllers(&self) -> Result<()> {
        self.plane.launch("kube-controller-manager")?;
        block_in_place(|| self.plane.wait_for_path("/api/v1/namespaces/default/serviceaccounts/default"))
    }

    /// Starts the webhook and the controller, unless they run, and waits until they are ready.
    pub(crate) async fn start_fencepost(&mut self) -> Result<()> {
        if self.fencepost.is_some() {
            return Ok(());
        }
        let health = ReservedAddress::new()?;
        let mut command = Command::new(env::current_exe()?);
        command.args(["run", "--local", "--health-listen", &health.to_string()]);
        command.env("KUBECONFIG", &self.plane.own_kubeconfig).env_remove("FENCEPOST_NAMESPACE");
        let fencepost = self.fencepost.insert(Process::start(&mut command, &self.plane.folder.join("fencepost.log"))?);
        let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
        let started = Instant::now();
        while block_in_place(|| agent.get(format!("http://{health}/readyz")).call()).is_err() {
            fencepost.check_running()?;
            ensure!(started.elapsed() < START_TIMEOUT, "Fencepost did not become ready in the sandbox");
            tokio::time::sleep(Duration::from_millis(40)).await;
        }
        Ok(())
    }

    /// Fails if one of its programs has ended.
    pub(crate) fn check_running(&mut self) -> Result<()> {
        self.fencepost.iter_mut().try_for_each(Process::check_running)?;
        self.plane.check_running()
    }
}
