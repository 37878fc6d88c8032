//! Loopback addresses for programs that must be told where to listen.

use std::{fmt, io, net::SocketAddr};

use tokio::net::TcpSocket;

/// An address that the kernel gives to nobody else until this is dropped. It refuses connections while no program listens.
///
/// A port that was only seen to be free may go to another program before the program starts, or while it restarts. So a
/// socket stays bound to this one, without listening. Linux still lets a program listen there if it names the port and
/// sets `SO_REUSEADDR`, as Go and Rust do.
pub struct ReservedAddress {
    address: SocketAddr,
    _socket: TcpSocket,
}

impl ReservedAddress {
    /// Reserves a free port.
    pub fn new() -> io::Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        socket.bind(([127, 0, 0, 1], 0).into())?;
        Ok(Self { address: socket.local_addr()?, _socket: socket })
    }

    /// The address.
    pub fn get(&self) -> SocketAddr {
        self.address
    }
}

impl fmt::Display for ReservedAddress {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.fmt(formatter)
    }
}

#[cfg(test)]
mod tests {
    use std::{
        io::ErrorKind,
        net::{TcpListener, TcpStream},
    };

    use super::*;

    #[test]
    fn whoever_asks_for_any_port_never_gets_a_reserved_one() {
        let reserved = [(); 100].map(|()| ReservedAddress::new().unwrap());
        let addresses = reserved.each_ref().map(ReservedAddress::get);
        for _ in 0..2000 {
            let given = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
            assert!(!addresses.contains(&given), "{given} was given out twice");
        }
    }

    #[test]
    fn it_refuses_connections_until_a_program_listens() {
        let address = ReservedAddress::new().unwrap();
        assert_eq!(TcpStream::connect(address.get()).unwrap_err().kind(), ErrorKind::ConnectionRefused);
        let _listener = TcpListener::bind(address.get()).unwrap();
        TcpStream::connect(address.get()).unwrap();
    }
}
