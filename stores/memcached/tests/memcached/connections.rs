//! The pool, and what happens between two commands of one call.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use futures_util::future::try_join_all;
use idempot_store::{Claim, Fence, RecordId, Store, StoreErrorKind, Ttl};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, UnixStream};
use tokio::sync::Notify;

use crate::server::Server;
use crate::{completed, connect, pending};

/// A proxy that can hold back one reply.
#[derive(Default)]
struct Gate {
    armed: AtomicBool,
    holding: Notify,
    opened: Notify,
}

impl Gate {
    async fn before(server: &Server) -> (Arc<Self>, String) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let (gate, socket) = (Arc::new(Self::default()), server.socket());
        let shared = gate.clone();
        tokio::spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                let far = UnixStream::connect(&socket).await.unwrap();
                let (mut requests, mut to_store) = near.into_split();
                let (mut replies, mut to_server) = far.into_split();
                tokio::spawn(async move { tokio::io::copy(&mut requests, &mut to_server).await });
                let gate = shared.clone();
                tokio::spawn(async move {
                    let mut buffer = [0; 4096];
                    while let Ok(len @ 1..) = replies.read(&mut buffer).await {
                        if gate.armed.swap(false, SeqCst) {
                            gate.holding.notify_one();
                            gate.opened.notified().await;
                        }
                        let _ = to_store.write_all(&buffer[..len]).await;
                    }
                });
            }
        });
        (gate, format!("memcached://{address}?max_connections=1"))
    }

    /// Runs `meanwhile` after the server has answered the call's first command.
    async fn interleave<T>(
        &self,
        call: impl Future<Output = T>,
        meanwhile: impl Future<Output = ()>,
    ) -> T {
        self.armed.store(true, SeqCst);
        let interruption = async {
            self.holding.notified().await;
            meanwhile.await;
            self.opened.notify_one();
        };
        tokio::join!(call, interruption).0
    }
}

#[tokio::test]
#[ignore = "needs a server: use tests/run"]
async fn memcached_never_reuses_the_connection_of_a_dropped_call() {
    let server = Server::start(&[]).await;
    let (gate, url) = Gate::before(&server).await;
    let store = connect(&url).await;
    let (abandoned, wanted) = (pending(RecordId::random()), pending(RecordId::random()));
    store.claim(&abandoned).await.unwrap();
    store.claim(&wanted).await.unwrap();

    gate.armed.store(true, SeqCst);
    tokio::select! {
        _ = store.get(abandoned.id) => panic!("the reply is held back"),
        () = gate.holding.notified() => gate.opened.notify_one(),
    }
    let record = store.get(wanted.id).await.unwrap().unwrap();
    assert_eq!(record.token, wanted.token);
}

#[tokio::test]
#[ignore = "needs a server: use tests/run"]
async fn memcached_fences_a_takeover_between_the_read_and_the_write() {
    let server = Server::start(&[]).await;
    let (gate, url) = Gate::before(&server).await;
    let (slow, fast) = (connect(&url).await, connect(&server.url()).await);
    for call in ["complete", "set_ttl", "delete"] {
        let old = pending(RecordId::random());
        let (result, new) = (completed(&old, 1), pending(old.id));
        fast.claim(&old).await.unwrap();
        let late = match call {
            "complete" => slow.complete(&result),
            "set_ttl" => slow.set_ttl(old.owner(), Ttl::FOREVER),
            _ => slow.delete(old.owner()),
        };
        let takeover = async {
            fast.release(old.owner()).await.unwrap();
            assert_eq!(fast.claim(&new).await.unwrap(), Claim::Owned);
        };
        let fence = gate.interleave(late, takeover).await.unwrap();
        assert_eq!(fence, Fence::Lost, "{call}");
        let record = fast.get(old.id).await.unwrap().unwrap();
        assert_eq!(record.token, new.token);
        assert_ne!(record.remaining, Some(Ttl::FOREVER));
    }
}

#[tokio::test]
#[ignore = "needs a server: use tests/run"]
async fn memcached_completes_although_a_renewal_changed_the_cas_number() {
    let server = Server::start(&[]).await;
    let (gate, url) = Gate::before(&server).await;
    let (slow, fast) = (connect(&url).await, connect(&server.url()).await);
    let claim = pending(RecordId::random());
    let result = completed(&claim, 3);
    fast.claim(&claim).await.unwrap();
    let renewal = async {
        assert!(
            fast.renew(claim.owner(), claim.ttl)
                .await
                .unwrap()
                .is_held()
        );
    };
    let fence = gate.interleave(slow.complete(&result), renewal).await;
    assert_eq!(fence.unwrap(), Fence::Held);
    assert_eq!(fast.get(claim.id).await.unwrap().unwrap().payload, "xxx");
}

#[tokio::test]
#[ignore = "needs a server: use tests/run"]
async fn memcached_connections_are_bounded_and_reused() {
    let server = Server::start(&[]).await;
    let store = connect(&format!("{}?max_connections=3", server.url())).await;
    let before = server.stat("total_connections").await;
    let reads = (0..50).map(|_| store.get(RecordId::random()));
    try_join_all(reads).await.unwrap();
    // Two more for the pool, and the one that asks.
    assert_eq!(server.stat("total_connections").await - before, 3);

    store.close().await.unwrap();
    let error = store.get(RecordId::random()).await.unwrap_err();
    assert_eq!(error.kind(), StoreErrorKind::Misconfigured);
    assert!(error.to_string().contains("closed"));
}

#[tokio::test]
#[ignore = "needs a server: use tests/run"]
async fn memcached_restarting_costs_one_failed_call() {
    let mut server = Server::start(&[]).await;
    let store = connect(&server.url()).await;
    let reads = (0..10).map(|_| store.get(RecordId::random()));
    try_join_all(reads).await.unwrap();

    server.stop();
    server.start_again().await;
    let claim = pending(RecordId::random());
    let error = store.claim(&claim).await.unwrap_err();
    assert_eq!(error.kind(), StoreErrorKind::Unavailable);
    assert_eq!(store.claim(&claim).await.unwrap(), Claim::Owned);
}
