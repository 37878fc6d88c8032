//! The host at which an API server reaches `fencepost run --local`.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    str::FromStr,
};

use fencepost_protocol::names;

/// The value of `--advertise`. It displays as a certificate names it.
#[derive(Clone, Debug)]
pub(crate) enum Host {
    Address(IpAddr),
    Name(String),
}

impl Host {
    /// Returns where to listen if `--listen` does not say. The port is 0, which takes a free one.
    pub(crate) fn default_listen(&self) -> SocketAddr {
        let address = match self {
            Self::Address(address) => *address,
            Self::Name(name) if name == "localhost" => Ipv4Addr::LOCALHOST.into(),
            // Only the API server can tell which of this machine's addresses the name leads to.
            Self::Name(_) => Ipv4Addr::UNSPECIFIED.into(),
        };
        SocketAddr::new(address, 0)
    }

    pub(crate) fn url(&self, port: u16) -> String {
        match self {
            Self::Address(address) => format!("https://{}", SocketAddr::new(*address, port)),
            Self::Name(name) => format!("https://{name}:{port}"),
        }
    }
}

impl FromStr for Host {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let unbracketed = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
        if let Ok(address) = unbracketed.parse::<IpAddr>() {
            if address.is_unspecified() || address.is_multicast() {
                return Err("an API server cannot connect to this address: write one that leads to this machine");
            }
            return Ok(Self::Address(address));
        }
        let name = text.to_ascii_lowercase();
        // Text that ends in a number, such as 10.0.0.256, is a mistyped address. No certificate is valid for it.
        let ends_in_number = name.rsplit('.').next().is_some_and(|last| last.bytes().all(|it| it.is_ascii_digit()));
        if ends_in_number || !names::is_subdomain(&name) || !name.split('.').all(names::is_label) {
            return Err("write a DNS name or an IP address, with no scheme or port (--listen sets the port)");
        }
        Ok(Self::Name(name))
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Address(address) => write!(f, "{address}"),
            Self::Name(name) => f.write_str(name),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_gives_the_name_in_the_certificate_the_url_and_where_to_listen() {
        for (text, expected) in [
            ("172.18.0.1", ["172.18.0.1", "https://172.18.0.1:443", "172.18.0.1:0"]),
            ("fd00:0::1", ["fd00::1", "https://[fd00::1]:443", "[fd00::1]:0"]),
            ("[::1]", ["::1", "https://[::1]:443", "[::1]:0"]),
            ("localhost", ["localhost", "https://localhost:443", "127.0.0.1:0"]),
            ("Laptop.example", ["laptop.example", "https://laptop.example:443", "0.0.0.0:0"]),
        ] {
            let host: Host = text.parse().unwrap();
            assert_eq!([host.to_string(), host.url(443), host.default_listen().to_string()], expected);
        }
    }
}
