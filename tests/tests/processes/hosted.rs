//! Faults of rented servers, as a client sees them.

#[cfg(feature = "memcached")]
mod memcached {
    use std::process::Command;

    use idempot_test_support::{eventually, new_key};
    use idempot_tests::rig::{App, Port, Process};
    use tokio::net::TcpStream;

    use crate::site::PROGRAM;

    #[tokio::test]
    #[ignore = "needs a server: use tests/run"]
    async fn responses_that_find_no_room_leave_markers_and_other_keys_go_on() {
        let port = Port::reserve();
        let mut command = Command::new("memcached");
        command.args(["--user=nobody", "--listen=127.0.0.1", "-m", "16", "-M"]);
        let _server = Process::spawn(command.args(["--port", &port.number()]));
        let listens = async || TcpStream::connect(port.address()).await.is_ok();
        eventually("Memcached listens", listens).await;
        let url = format!("memcached://{}", port.address());
        let app = App::new(PROGRAM, &url).with("STORE_TIMEOUT", "20s");
        let node = app.start(0).await;

        let small = node.post("/orders", &new_key());
        let small_reply = small.send().await.ran(201);
        let mut markers = 0;
        for _ in 0..20 {
            let key = new_key();
            let call = node.post("/orders?size=1000000", &key);
            let first = call.send().await.ran(201);
            let retry = call.send().await;
            if retry.is_replay() {
                retry.replays(&first);
            } else {
                assert_eq!(retry.status, 410);
                markers += 1;
            }
            assert_eq!(app.runs(&key, "/orders"), 1);
            small.send().await.replays(&small_reply);
        }
        assert!((1..20).contains(&markers), "{markers}");
        node.post("/orders", &new_key()).send().await.ran(201);
    }
}

#[cfg(feature = "hosted")]
mod mongodb {
    use std::io;
    use std::sync::{Arc, Mutex};

    use idempot::store::{Claim, Fence, Owner, RecordId, State, Store, Token, Ttl, Write};
    use idempot_test_support::{new_key, server_url};
    use idempot_tests::rig::App;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::{TcpListener, TcpStream};
    use url::Url;

    use crate::site::PROGRAM;

    /// A relay that hangs up in place of one reply, so that the driver sends the command again.
    #[derive(Default)]
    struct Cutter {
        command: Mutex<Option<&'static str>>,
    }

    impl Cutter {
        async fn start() -> (Arc<Self>, String) {
            let server = Url::parse(&server_url("mongodb")).unwrap();
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let address = listener.local_addr().unwrap();
            let url = format!("mongodb://{address}{}?directConnection=true", server.path());
            let cutter = Arc::new(Self::default());
            let shared = cutter.clone();
            tokio::spawn(async move {
                while let Ok((near, _)) = listener.accept().await {
                    let far = TcpStream::connect(server.authority()).await.unwrap();
                    tokio::spawn(shared.clone().link(near, far));
                }
            });
            (cutter, url)
        }

        async fn link(self: Arc<Self>, mut near: TcpStream, mut far: TcpStream) -> io::Result<()> {
            let (mut up, mut down, mut cut) = ([0; 4096], [0; 4096], false);
            loop {
                tokio::select! {
                    Ok(len @ 1..) = near.read(&mut up) => {
                        let text = String::from_utf8_lossy(&up[..len]);
                        let is_due = |name: &mut &str| text.contains(&format!("\x02{name}\0"));
                        cut |= self.command.lock().unwrap().take_if(is_due).is_some();
                        far.write_all(&up[..len]).await?;
                    }
                    len = far.read(&mut down) => match len? {
                        len @ 1.. if !cut => near.write_all(&down[..len]).await?,
                        _ => return Ok(()),
                    }
                }
            }
        }

        async fn lose_reply<T>(&self, command: &'static str, call: impl Future<Output = T>) -> T {
            *self.command.lock().unwrap() = Some(command);
            let outcome = call.await;
            assert_eq!(*self.command.lock().unwrap(), None, "no reply was lost");
            outcome
        }
    }

    #[tokio::test]
    #[ignore = "needs a server: use tests/run"]
    async fn a_request_whose_claim_loses_its_reply_runs_once() {
        let (cutter, url) = Cutter::start().await;
        let app = App::new(PROGRAM, &url).with("STORE_TIMEOUT", "20s");
        let (node, key) = (app.start(0).await, new_key());
        let call = node.post("/orders", &key);
        let first = cutter.lose_reply("findAndModify", call.send()).await;
        let first = first.ran(201);
        let retry = cutter.lose_reply("findAndModify", call.send()).await;
        retry.replays(&first);
        assert_eq!(app.runs(&key, "/orders"), 1);
    }

    #[tokio::test]
    #[ignore = "needs a server: use tests/run"]
    async fn each_write_that_the_driver_repeats_gives_its_first_answer() {
        let (cutter, url) = Cutter::start().await;
        let store = idempot::store::connect(&url).await.unwrap();
        for ttl in [Ttl::FOREVER, Ttl::from_millis(600_000)] {
            let id = RecordId::random();
            let [own, rival] = [Token::random(), Token::random()].map(|token| {
                let owner = Owner::new(id, token);
                Write::new(owner, State::Pending, "print".into(), "start".into(), ttl)
            });
            let claim = cutter.lose_reply("findAndModify", store.claim(&own)).await;
            assert_eq!(claim.unwrap(), Claim::Owned);
            let claim = cutter
                .lose_reply("findAndModify", store.claim(&rival))
                .await;
            let seen = claim.unwrap().taken().unwrap();
            assert_eq!(seen.with_remaining(ttl), own.to_record());

            for (mut write, fence) in [(rival, Fence::Lost), (own, Fence::Held)] {
                let renewal = cutter.lose_reply("update", store.renew(write.owner(), ttl));
                assert_eq!(renewal.await.unwrap(), fence);
                write.state = State::Completed;
                let completion = cutter.lose_reply("findAndModify", store.complete(&write));
                assert_eq!(completion.await.unwrap(), fence);
                let deletion = cutter.lose_reply("delete", store.delete(write.owner()));
                assert_eq!(deletion.await.unwrap(), fence);
            }
        }
    }
}
