//! Reaching the API server through a proxy, and with an OIDC token that has expired.

use std::{
    convert::Infallible,
    fs,
    net::SocketAddr,
    path::Path,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use http_body_util::{BodyExt, Full};
use hyper::{
    body::{Bytes, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use rustls::pki_types::PrivateKeyDer;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional},
    net::{TcpListener, TcpStream},
};
use tokio_rustls::TlsAcceptor;

use super::run;
use crate::harness::{Cluster, Options, block_on, until, yaml};

/// Hands each connection to a new loopback port to `serve`, and returns the port's address.
fn listen<F: Future<Output = ()> + Send + 'static>(serve: impl Fn(TcpStream) -> F + Send + 'static) -> SocketAddr {
    block_on(async {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(serve(socket));
            }
        });
        address
    })
}

/// Accepts a client's request for a tunnel, in SOCKS5 or as an HTTP CONNECT.
async fn accept_tunnel(client: &mut TcpStream) -> std::io::Result<()> {
    if client.read_u8().await? == 5 {
        let mut methods = vec![0; client.read_u8().await?.into()];
        client.read_exact(&mut methods).await?;
        client.write_all(&[5, 0]).await?;
        // A request for an IPv4 address has ten bytes.
        client.read_exact(&mut [0; 10]).await?;
        return client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await;
    }
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(client.read_u8().await?);
    }
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await
}

fn kubeconfig(cluster: &Cluster) -> Value {
    serde_json::from_slice(&fs::read(&cluster.kubeconfig).unwrap()).unwrap()
}

/// A command that makes several calls to the API server.
fn audit(cluster: &Cluster) -> Command {
    let mut command = cluster.command(&["audit", "widgets", "--duration=1s"]);
    command.env_remove("no_proxy");
    command
}

#[test]
fn a_command_uses_the_proxy_that_kubectl_would() {
    let cluster = Cluster::start(Options::default());
    let server = kubeconfig(&cluster)["clusters"][0]["cluster"]["server"].as_str().unwrap().replace("https://", "");
    let port = server.parse::<SocketAddr>().unwrap().port();
    let tunnels = Arc::new(AtomicUsize::new(0));
    let counted = tunnels.clone();
    let proxy = listen(move |mut client| {
        counted.fetch_add(1, Relaxed);
        let server = server.clone();
        async move {
            if accept_tunnel(&mut client).await.is_ok() {
                copy_bidirectional(&mut client, &mut TcpStream::connect(server).await.unwrap()).await.ok();
            }
        }
    });
    // No proxy is used for a loopback address. 0.0.0.0 is none, and still leads to this machine.
    let with_cluster = |fields: Value| {
        let mut config = kubeconfig(&cluster);
        json_patch::merge(&mut config["clusters"][0]["cluster"], &fields);
        let path = cluster.scratch("kubeconfig");
        fs::write(&path, config.to_string()).unwrap();
        path
    };
    let remote = with_cluster(json!({"server": format!("https://0.0.0.0:{port}"), "tls-server-name": "127.0.0.1"}));
    let by_url = with_cluster(json!({"proxy-url": format!("http://{proxy}")}));
    let through = |kubeconfig: &Path, url: &str, no_proxy: &str| {
        run(audit(&cluster).env("KUBECONFIG", kubeconfig).env("HTTPS_PROXY", url).env("NO_PROXY", no_proxy))
    };

    for (kubeconfig, scheme, no_proxy, is_proxied) in [
        (&cluster.kubeconfig, "http://", "", false),
        (&remote, "http://", ".example.com,, 0.0.0.0/8,", false),
        (&remote, "", ".example.com,", true),
        (&remote, "socks5://", "", true),
        (&by_url, "ftp://", "*", true),
    ] {
        let before = tunnels.load(Relaxed);
        through(kubeconfig, &format!("{scheme}{proxy}"), no_proxy).says(0, &["0 findings"]);
        assert_eq!(tunnels.load(Relaxed) > before, is_proxied, "{scheme} with {no_proxy:?}");
    }

    let broken = listen(|_| async {});
    for (scheme, cause) in
        [("http", "through the proxy 127.0.0.1"), ("ftp", "cannot use the proxy"), ("h t", "cannot use HTTPS_PROXY")]
    {
        let ran = through(&remote, &format!("{scheme}://user:hunter2@{broken}"), "");
        assert!(!ran.says(2, &[cause]).text.contains("hunter2"), "{}", ran.text);
    }
}

#[test]
fn an_oidc_token_that_has_expired_is_refreshed() {
    let cluster = Cluster::start(Options::default());
    // The issuer hands out a service account's token, which is a JWT that this API server accepts.
    let accounts = "/api/v1/namespaces/default/serviceaccounts";
    cluster.api.post(accounts, &yaml("metadata: {name: oidc}")).ok();
    let binding = "{metadata: {name: oidc}, roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: ServiceAccount, name: oidc, namespace: default}]}";
    cluster.api.post("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", &yaml(binding)).ok();
    let token =
        cluster.api.post(&format!("{accounts}/oidc/token"), &json!({"spec": {}})).ok()["status"]["token"].take();

    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
    let tls = rustls::ServerConfig::builder_with_provider(fencepost_certs::provider())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(vec![identity.cert.der().clone()], key));
    let acceptor = TlsAcceptor::from(Arc::new(tls.unwrap()));
    let issuer = listen(move |socket| {
        // One document serves as both the issuer's metadata and its answer to a refresh.
        let endpoint = format!("https://{}/token", socket.local_addr().unwrap());
        let document = Bytes::from(json!({"token_endpoint": endpoint, "id_token": token}).to_string());
        let service = service_fn(move |request: http::Request<Incoming>| {
            let document = document.clone();
            async move {
                request.into_body().collect().await.ok();
                Ok::<_, Infallible>(http::Response::new(Full::new(document)))
            }
        });
        let handshake = acceptor.accept(socket);
        async move {
            http1::Builder::new().serve_connection(TokioIo::new(handshake.await.unwrap()), service).await.ok();
        }
    });

    let mut config = kubeconfig(&cluster);
    let expired = format!("e30.{}.", data_encoding::BASE64URL_NOPAD.encode(br#"{"exp": 1}"#));
    config["users"][0]["user"] = json!({"auth-provider": {"name": "oidc", "config": {
        "idp-issuer-url": format!("https://{issuer}"), "client-id": "a", "client-secret": "b", "refresh-token": "c",
        "id-token": expired,
    }}});
    let [path, roots] = ["kubeconfig", "issuer.pem"].map(|name| cluster.scratch(name));
    fs::write(&path, config.to_string()).unwrap();
    fs::write(&roots, identity.cert.pem()).unwrap();
    let account = cluster.admin.as_member("system:serviceaccount:default:oidc", &[]);
    until("the binding is in force", || account.reachable("/apis/example.com/v1/widgets"));
    run(audit(&cluster).env("KUBECONFIG", path).env("SSL_CERT_FILE", roots)).says(0, &["0 findings"]);
}
