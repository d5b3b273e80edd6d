//! Reaches a name that has several addresses, of which any may be dead.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use tokio::net::{TcpStream, lookup_host};
use tokio::sync::OnceCell;
use tokio::time::sleep;

/// How long one address has to itself before the next is tried beside it (RFC 8305).
const HEAD_START: Duration = Duration::from_millis(250);

/// Connects to `HOST:PORT`. The order is random, so that an address which accepts connections but
/// serves nothing is not the choice for ever.
pub async fn connect_to_any(address: &str) -> io::Result<TcpStream> {
    let mut addresses = Vec::from_iter(lookup_host(address).await?);
    fastrand::shuffle(&mut addresses);
    first_to_answer(&addresses).await
}

async fn first_to_answer(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let mut untried = addresses.iter();
    let mut attempts = FuturesUnordered::new();
    let mut last_error = io::Error::other("the name has no address");
    loop {
        attempts.extend(untried.next().map(TcpStream::connect));
        tokio::select! {
            outcome = attempts.next() => match outcome {
                Some(Ok(socket)) => return Ok(socket),
                Some(Err(error)) => last_error = error,
                None => return Err(last_error),
            },
            () = sleep(HEAD_START), if untried.len() > 0 => {}
        }
    }
}

/// Chooses an HTTP client's address once. The client would wait out a dead one in each request.
pub struct LiveAddress {
    port: u16,
    chosen: Arc<OnceCell<Vec<SocketAddr>>>,
}

impl LiveAddress {
    pub fn new(port: u16) -> Self {
        Self { port, chosen: Arc::default() }
    }
}

impl Resolve for LiveAddress {
    fn resolve(&self, name: Name) -> Resolving {
        let port = self.port;
        let chosen = self.chosen.clone();
        Box::pin(async move {
            let chosen = chosen.get_or_try_init(|| choose(name.as_str(), port)).await?;
            Ok(Box::new(chosen.clone().into_iter()) as Addrs)
        })
    }
}

async fn choose(host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    let mut addresses = Vec::from_iter(lookup_host((host, port)).await?);
    let of_version_4 = addresses.iter().filter(|address| address.is_ipv4()).count();
    // The client itself races one IP version against the other.
    if of_version_4 > 1 || addresses.len() - of_version_4 > 1 {
        fastrand::shuffle(&mut addresses);
        addresses = vec![first_to_answer(&addresses).await?.peer_addr()?];
    }
    // Port 0 stands for the port of the request's URL.
    addresses.iter_mut().for_each(|address| address.set_port(0));
    Ok(addresses)
}

#[cfg(test)]
mod tests {
    use tokio::net::{TcpListener, TcpSocket};
    use tokio::time::timeout;

    use super::*;

    /// A listener whose queue is full, so that it drops attempts to connect.
    async fn black_hole() -> (TcpListener, Vec<TcpStream>) {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let listener = socket.listen(1).unwrap();
        let address = listener.local_addr().unwrap();
        let mut queued = Vec::new();
        while let Ok(Ok(socket)) = timeout(HEAD_START, TcpStream::connect(address)).await {
            queued.push(socket);
        }
        (listener, queued)
    }

    #[tokio::test]
    async fn an_address_that_drops_or_refuses_connections_does_not_hide_the_next() {
        let (silent, _queued) = black_hole().await;
        let live = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let closed = TcpSocket::new_v4().unwrap();
        closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let addresses =
            [silent.local_addr(), closed.local_addr(), live.local_addr()].map(Result::unwrap);
        let socket = first_to_answer(&addresses).await.unwrap();
        assert_eq!(socket.peer_addr().unwrap(), addresses[2]);
        let error = first_to_answer(&addresses[1..2]).await.unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::ConnectionRefused);
    }
}
