//! Chooses a proxy from the environment, by the rules of Go's `http.ProxyFromEnvironment`, as kubectl does.

use std::net::Ipv6Addr;

use anyhow::{Context, Result};
use hyper::Uri;
use proxyvars::NoProxy;

/// The proxy through which to reach `server`. `variable` gives the value of an environment variable.
pub(crate) fn for_server(server: &Uri, variable: impl Fn(&str) -> Option<String>) -> Result<Option<Uri>> {
    let setting = |name: &str| [name, &name.to_lowercase()].into_iter().filter_map(&variable).find(|it| !it.is_empty());
    let name = if server.scheme_str() == Some("http") { "HTTP_PROXY" } else { "HTTPS_PROXY" };
    let is_direct = no_proxy(&setting("NO_PROXY").unwrap_or_default()).matches(&server.to_string().to_lowercase());
    let Some(proxy) = setting(name).filter(|_| !is_direct) else { return Ok(None) };
    let url = if proxy.contains("://") { proxy } else { format!("http://{proxy}") };
    url.parse().map(Some).with_context(|| format!("cannot use {name}"))
}

/// The matcher wants lower case, and IPv6 addresses in brackets. It exempts loopback addresses, but not their name.
fn no_proxy(list: &str) -> NoProxy {
    let entry =
        |text: &str| text.trim().parse::<Ipv6Addr>().map_or_else(|_| text.to_lowercase(), |ip| format!("[{ip}]"));
    list.split(',').chain(["localhost"]).map(entry).collect::<Vec<_>>().join(",").into()
}

#[cfg(test)]
mod tests {
    fn proxy(server: &str, environment: &[(&str, &str)]) -> Option<String> {
        let variable = |name: &str| environment.iter().find(|it| it.0 == name).map(|it| it.1.to_owned());
        super::for_server(&server.parse().unwrap(), variable).unwrap().map(|url| url.to_string())
    }

    #[test]
    fn no_proxy_means_what_it_means_to_go() {
        for (host, no_proxy, is_direct) in [
            ("api.example.com", "", false),
            ("127.0.0.1:6443", "", true),
            ("[::1]:6443", "", true),
            ("localhost:6443", "", true),
            ("api.example.com", "*", true),
            ("api.example.com", ",a.example, ,Example.com,", true),
            ("api.example.com", "*.example.com", true),
            ("example.com", ".example.com", false),
            ("notexample.com", "example.com", false),
            ("api.example.com", "example.com:443", true),
            ("api.example.com:6443", "example.com:443", false),
            ("10.96.0.1", "10.96.0.0/12", true),
            ("10.96.0.1", "10.0.0.0/24,10.96.0.2", false),
            ("[fd00::1]", "fd00::1", true),
            ("[fd00::1]:6443", "fd00::/8", true),
        ] {
            let proxy = proxy(&format!("https://{host}"), &[("HTTPS_PROXY", "http://proxy"), ("NO_PROXY", no_proxy)]);
            assert_eq!(proxy.is_none(), is_direct, "{host} with {no_proxy:?}");
        }
    }

    #[test]
    fn the_servers_scheme_chooses_the_variable() {
        let environment = [("HTTPS_PROXY", ""), ("https_proxy", "secure:3128"), ("HTTP_PROXY", "socks5://plain:1080")];
        assert_eq!(proxy("https://example.com", &environment).unwrap(), "http://secure:3128/");
        assert_eq!(proxy("http://example.com", &environment).unwrap(), "socks5://plain:1080/");
    }
}
