//! `run --local --advertise`

use crate::{
    commands::run,
    harness::{Cluster, Options},
};

#[test]
fn the_api_server_calls_and_trusts_the_advertised_host_and_a_bad_one_is_refused() {
    let cluster = Cluster::start(Options::default());
    // Each start finds the certificate and the entries of the host before.
    for (host, url) in [("127.0.0.2", "https://127.0.0.2:"), ("localhost", "https://localhost:")] {
        let _fencepost = cluster.spawn(&["run", "--local", "--advertise", host]).ready();
        cluster.await_webhook();
        for entry in [cluster.entries("mutating"), cluster.entries("validating")].concat() {
            assert!(entry["clientConfig"]["url"].as_str().unwrap().starts_with(url), "{entry}");
        }
    }

    let advertise = |host: &str| run(&mut cluster.command(&["run", "--local", "--advertise", host]));
    for host in
        ["", "https://localhost", "localhost:8443", "[::1]:8443", "a b", "*.example", "127.0.0.256", &"a".repeat(64)]
    {
        advertise(host).says(2, &["--advertise", "write a DNS name or an IP address"]);
    }
    for host in ["0.0.0.0", "::"] {
        advertise(host).says(2, &["--advertise", "cannot connect to this address"]);
    }
}
