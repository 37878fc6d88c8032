//! The value of `--listen` and `--health-listen`.

use std::{
    fmt, io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    str::FromStr,
};

use anyhow::{Context, Result};
use rustix::net::sockopt::set_ipv6_v6only;
use tokio::net::{TcpListener, TcpSocket};

/// The API server opens a connection for each review of a burst.
const BACKLOG: u32 = 1024;

/// Where a server listens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Listen {
    /// `:PORT` is every IPv6 and IPv4 address, as in Go.
    Port(u16),
    Address(SocketAddr),
}

impl Listen {
    /// An error names `flag`, so that the user knows what to change.
    pub(crate) async fn bind(self, flag: &str) -> Result<TcpListener> {
        let bound = match self {
            Self::Address(address) => TcpListener::bind(address).await,
            Self::Port(port) => match TcpSocket::new_v6() {
                Ok(socket) => bind_both_families(socket, port),
                // The kernel has no IPv6.
                Err(_) => TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await,
            },
        };
        bound.with_context(|| format!("cannot listen on {self} ({flag})"))
    }
}

fn bind_both_families(socket: TcpSocket, port: u16) -> io::Result<TcpListener> {
    set_ipv6_v6only(&socket, false)?;
    socket.set_reuseaddr(true)?;
    socket.bind((Ipv6Addr::UNSPECIFIED, port).into())?;
    socket.listen(BACKLOG)
}

impl FromStr for Listen {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let port = text.strip_prefix(':').and_then(|port| port.parse().ok()).map(Self::Port);
        port.or_else(|| text.parse().ok().map(Self::Address)).ok_or("write :PORT, IPV4:PORT or [IPV6]:PORT")
    }
}

impl fmt::Display for Listen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Port(port) => write!(f, ":{port}"),
            Self::Address(address) => address.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::net::{IpAddr, TcpStream, UdpSocket};

    use super::*;

    #[tokio::test]
    async fn a_port_alone_takes_each_family_that_the_machine_has() {
        let listener = ":0".parse::<Listen>().unwrap().bind("--listen").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        for loopback in [IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()] {
            assert_eq!(TcpStream::connect((loopback, port)).is_ok(), UdpSocket::bind((loopback, 0)).is_ok());
        }
        let taken = Listen::Port(port).bind("--listen").await.unwrap_err();
        assert_eq!(taken.to_string(), format!("cannot listen on :{port} (--listen)"));
    }
}
