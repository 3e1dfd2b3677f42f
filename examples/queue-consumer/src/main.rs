//! Consumers of a queue that hands out each message twice: `cargo run -p queue-consumer`.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use idempot::{Idempot, idempotent};
use tokio::task::JoinSet;

type Error = Box<dyn std::error::Error + Send + Sync>;

#[derive(Clone)]
struct SignedUp {
    id: u64,
    email: &'static str,
}

struct App {
    idempot: Idempot,
    queue: Mutex<VecDeque<SignedUp>>,
    mail_server_is_busy: AtomicBool,
}

impl App {
    /// A duplicate waits for the first call and gets its result. An `Err` frees the key.
    #[idempotent(with = self.idempot, namespace = "welcome-mail", key = message.id, ttl = "7d")]
    async fn welcome(&self, message: &SignedUp) -> Result<String, Error> {
        tokio::time::sleep(Duration::from_millis(100)).await;
        if self.mail_server_is_busy.swap(false, Relaxed) {
            return Err("the mail server is busy".into());
        }
        println!("sent a mail to {}", message.email);
        Ok(format!("mail-{}", message.id))
    }

    fn receive(&self) -> Option<SignedUp> {
        self.queue.lock().unwrap().pop_front()
    }

    async fn consume(self: Arc<Self>) {
        while let Some(message) = self.receive() {
            match self.welcome(&message).await {
                Ok(mail) => println!("  acknowledged message {} ({mail})", message.id),
                Err(error) => {
                    println!("  requeued message {}: {error}", message.id);
                    self.queue.lock().unwrap().push_back(message);
                }
            }
        }
    }
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let deliveries = (1..)
        .zip(["ann@example.com", "bob@example.com", "cai@example.com"])
        .flat_map(|(id, email)| vec![SignedUp { id, email }; 2]);
    let app = Arc::new(App {
        // Consumers in several processes need a store that they share, such as `redis://…`.
        idempot: Idempot::connect("memory://").await?,
        queue: Mutex::new(deliveries.collect()),
        mail_server_is_busy: AtomicBool::new(true),
    });

    let consumers: JoinSet<_> = (0..4).map(|_| app.clone().consume()).collect();
    consumers.join_all().await;
    Ok(app.idempot.close().await?)
}
