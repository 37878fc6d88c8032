//! Finds the cluster as kubectl does.

pub(crate) mod kubeconfig;
pub(crate) mod proxy;

use std::{net::IpAddr, path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use fencepost_cluster::{Cluster, Resolved, access::Permission};
use fencepost_protocol::{User, names, registration::ServedVersion};
use kube::{
    Api, Config,
    api::DynamicObject,
    config::{Kubeconfig, KubeconfigError},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub(crate) struct Connection {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The namespace to act in [default: the context's]
    #[arg(short, long, global = true, value_parser = namespace_name, value_name = "NAME")]
    pub(crate) namespace: Option<String>,
    /// Audit all namespaces
    #[arg(short = 'A', long, global = true)]
    pub(crate) all_namespaces: bool,
    /// The namespace that Fencepost is installed in
    #[arg(long, global = true, env = "FENCEPOST_NAMESPACE", hide_env_values = true, default_value = fencepost_manifests::NAMESPACE, value_parser = namespace_name, value_name = "NAME")]
    pub(crate) fencepost_namespace: String,
}

impl Connection {
    /// The connection that a kubeconfig gives, with no flag.
    pub(crate) fn to(kubeconfig: &std::path::Path) -> Self {
        Self {
            kubeconfig: Some(kubeconfig.to_owned()),
            context: None,
            namespace: None,
            all_namespaces: false,
            fencepost_namespace: fencepost_manifests::NAMESPACE.to_owned(),
        }
    }

    /// Connects, and returns the name that the API server knows the user by.
    pub(crate) async fn open(&self) -> Result<(Cluster, String)> {
        let (cluster, user) = self.connect(self.config()?).await?;
        Ok((cluster, user.username))
    }

    /// Connects for a command that will do harm on purpose. The client retries nothing, so each answer is the server's own.
    pub(crate) async fn open_for_experiment(&self) -> Result<(Cluster, User)> {
        let mut config = self.config()?;
        let host = config.cluster_url.host().unwrap_or_default().trim_matches(['[', ']']);
        let is_local =
            host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback() || ip.is_unspecified());
        ensure!(
            self.context.is_some() || (is_local && config.proxy_url.is_none()),
            "this makes an operator misbehave, and {host} is not on this machine: name a test cluster with --context"
        );
        config.default_retry = false;
        self.connect(config).await
    }

    async fn connect(&self, mut config: Config) -> Result<(Cluster, User)> {
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        // A proxy's URL may hold a password, so no message shows more of it than the host.
        let url = match config.proxy_url.as_ref().and_then(|proxy| proxy.host()) {
            Some(proxy) => format!("{} through the proxy {proxy}", config.cluster_url),
            None => config.cluster_url.to_string(),
        };
        let client = fencepost_cluster::client(config).map_err(|error| match error {
            kube::Error::ProxyProtocolUnsupported { .. } => {
                anyhow!("cannot use the proxy: start HTTPS_PROXY or proxy-url with http://, https:// or socks5://")
            }
            other => anyhow!("cannot use the kubeconfig: {other}"),
        })?;
        let cluster = Cluster { client, namespace: self.fencepost_namespace.clone() };
        let user = tokio::time::timeout(CONNECT_TIMEOUT, cluster.user()).await;
        let user =
            user.map_err(|_| anyhow!("cannot reach the API server: no answer within {} s", CONNECT_TIMEOUT.as_secs()));
        let user = user.and_then(|user| Ok(user?)).context(url)?;
        Ok((cluster, user))
    }

    /// Returns the namespace that `-n` names, or else the context's.
    pub(crate) fn namespace(&self, cluster: &Cluster) -> String {
        self.namespace.clone().unwrap_or_else(|| cluster.client.default_namespace().to_owned())
    }

    /// Returns the API of a resource in the namespace to act in. `-A` widens it to all namespaces, but only if `many`
    /// is true.
    pub(crate) fn objects(&self, cluster: &Cluster, resolved: &Resolved, many: bool) -> Api<DynamicObject> {
        let is_narrowed = resolved.namespaced && !(many && self.all_namespaces);
        cluster.dynamic(&resolved.resource, is_narrowed.then(|| self.namespace(cluster)).as_deref())
    }

    fn config(&self) -> Result<Config> {
        let kubeconfig = match &self.kubeconfig {
            Some(path) => Kubeconfig::read_from(path),
            None => Kubeconfig::read(),
        };
        // The parser's own message quotes the file, which holds credentials.
        let unusable = |error: KubeconfigError| match error {
            KubeconfigError::Parse(_) => anyhow!("cannot use the kubeconfig: it is not valid YAML"),
            other => anyhow!("cannot use the kubeconfig: {other}; set KUBECONFIG or --kubeconfig"),
        };
        let mut config = match kubeconfig {
            Ok(kubeconfig) => kubeconfig::config(kubeconfig, self.context.as_deref()).map_err(unusable)?,
            Err(error) if self.kubeconfig.is_some() || std::env::var_os("KUBECONFIG").is_some() => {
                return Err(unusable(error));
            }
            Err(error) => Config::incluster().map_err(|_| unusable(error))?,
        };
        if config.proxy_url.is_none() {
            config.proxy_url = proxy::for_server(&config.cluster_url, |name| std::env::var(name).ok())?;
        }
        Ok(config)
    }
}

/// Finds the resource that kubectl would take `name` for, and warns if others have that name too.
pub(crate) async fn resolve(cluster: &Cluster, name: &str) -> Result<Resolved> {
    let mut found = cluster.resolve(name).await?.into_iter();
    let first = found
        .next()
        .with_context(|| format!("the cluster has no resource {name:?}: `kubectl api-resources` lists them"))?;
    for other in found {
        eprintln!("Taking {name:?} for {}. For the other, write {}.", first.target(), other.target());
    }
    Ok(first)
}

/// Accepts an object's name only if it is safe in a URL, since kube does not escape it.
pub(crate) fn object_name(text: &str) -> Result<String, &'static str> {
    let valid =
        !matches!(text, "" | "." | "..") && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:@".contains(c));
    valid.then(|| text.to_owned()).ok_or("this is no valid name for an object")
}

fn namespace_name(text: &str) -> Result<String, &'static str> {
    names::is_label(text).then(|| text.to_owned()).ok_or("use at most 63 lower-case letters, digits or '-'")
}

/// Fails, in one line, unless the user has all of `permissions`.
pub(crate) async fn require(cluster: &Cluster, user: &str, permissions: Vec<Permission>) -> Result<()> {
    let lacking = cluster.lacking(permissions).await?;
    let named = lacking.iter().take(3).map(Permission::to_string).collect::<Vec<_>>().join(", ");
    let more = if lacking.len() > 3 { format!(" and {} more things", lacking.len() - 3) } else { String::new() };
    ensure!(lacking.is_empty(), "{user} may not {named}{more}: grant the roles that `fencepost manifests` prints");
    Ok(())
}

/// Returns the resource that `name` means, and its schema.
pub(crate) async fn describe(cluster: &Cluster, name: &str) -> Result<(Resolved, ServedVersion)> {
    let resolved = resolve(cluster, name).await?;
    let version = cluster
        .describe(&resolved)
        .await?
        .with_context(|| format!("the API server does not serve {}", resolved.target()))?;
    Ok((resolved, version))
}
