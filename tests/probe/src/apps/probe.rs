//! What every handler does: it notes its effect, and answers 201 `{"id":"<random>"}`.
//!
//! | query | |
//! |---|---|
//! | `sleep_ms=N`, `hold=1` | after the effect, waits that long, or for [`Probe::release`] |
//! | `status=N`, `panic=1` | |
//! | `size=N`, `binary=1`, `empty=1` | N random bytes; bytes that are not UTF-8; no body |
//! | `echo=1` | the request's body |
//! | `cookies=1` | a `Location`, two `Set-Cookie` lines, and a header with a comma |
//! | `stream=1`, `events=1` | the body in chunks of unknown total; the same as an event stream |

use std::fs::File;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use idempot::http::{HeaderMap, StatusCode};
use idempot::{Attempt, Idempot, RunError};
use tokio::sync::watch;

#[derive(Clone)]
pub struct Probe {
    pub idempot: Idempot,
    #[cfg(feature = "sql")]
    pub ledger: Option<super::ledger::Database>,
    #[cfg(feature = "drivers")]
    pub driver: Option<super::payment::Driver>,
    effects: Effects,
    released: watch::Sender<bool>,
}

#[derive(Clone)]
enum Effects {
    File(Arc<File>),
    Memory(watch::Sender<Vec<String>>),
}

/// A request, as far as a handler looks at it.
pub struct Seen {
    /// `Idempotency-Key` as it was sent.
    pub key: Vec<u8>,
    /// With the prefixes of nested routers.
    pub path: String,
    pub query: String,
    pub body: Bytes,
}

pub struct Answer {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Bytes,
    /// Whether to send [`Answer::chunks`] with no length.
    pub streamed: bool,
}

impl Answer {
    pub fn chunks(&self) -> impl Iterator<Item = Bytes> + Send + Sync + use<> {
        let (body, size) = (self.body.clone(), self.body.len().div_ceil(4).max(1));
        (0..body.len())
            .step_by(size)
            .map(move |start| body.slice(start..body.len().min(start + size)))
    }

    fn json(status: u16, body: impl Into<Bytes>) -> Self {
        Self {
            status,
            headers: vec![("content-type", "application/json".to_owned())],
            body: body.into(),
            streamed: false,
        }
    }
}

impl Seen {
    pub(super) fn number(&self, name: &str) -> Option<u64> {
        self.query
            .split('&')
            .find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')?.parse().ok())
    }

    pub(super) fn is_on(&self, name: &str) -> bool {
        self.number(name) == Some(1)
    }
}

impl Probe {
    /// Effects go to the end of the file, or else stay in memory.
    pub fn new(idempot: Idempot, effects: Option<File>) -> Self {
        Self {
            idempot,
            #[cfg(feature = "sql")]
            ledger: None,
            #[cfg(feature = "drivers")]
            driver: None,
            effects: effects.map_or_else(
                || Effects::Memory(watch::Sender::default()),
                |file| Effects::File(file.into()),
            ),
            released: watch::Sender::new(false),
        }
    }

    pub fn effects(&self) -> watch::Receiver<Vec<String>> {
        match &self.effects {
            Effects::Memory(lines) => lines.subscribe(),
            Effects::File(_) => panic!("the effects are in a file"),
        }
    }

    /// Lets every handler with `hold=1` go on, now and later.
    pub fn release(&self) {
        self.released.send_replace(true);
    }

    pub(super) fn note(&self, key: &[u8], what: &str) {
        let line = format!("{} {what}", String::from_utf8_lossy(key));
        match &self.effects {
            // One write, so that the lines of two processes do not mix.
            Effects::File(file) => (&**file).write_all(format!("{line}\n").as_bytes()).unwrap(),
            Effects::Memory(lines) => lines.send_modify(|lines| lines.push(line)),
        }
    }

    pub(super) async fn linger(&self, seen: &Seen) {
        if let Some(millis) = seen.number("sleep_ms") {
            tokio::time::sleep(Duration::from_millis(millis)).await;
        }
        if seen.is_on("hold") {
            self.until_released().await;
        }
    }

    pub(super) async fn until_released(&self) {
        let mut released = self.released.subscribe();
        let _ = released.wait_for(|released| *released).await;
    }

    pub(super) async fn act(&self, seen: &Seen) {
        self.note(&seen.key, &seen.path);
        self.linger(seen).await;
        assert!(!seen.is_on("panic"), "the request asked for a panic");
    }

    pub async fn handle(&self, seen: Seen) -> Answer {
        self.act(&seen).await;
        let id = format!("{:032x}", fastrand::u128(..));
        let status = seen.number("status").map_or(201, |status| status as u16);
        let mut answer = Answer::json(status, format!(r#"{{"id":"{id}"}}"#));
        let random = |len| {
            let mut bytes = vec![0; len];
            fastrand::fill(&mut bytes);
            bytes
        };
        let bytes = match seen.number("size") {
            Some(size) => Some(random(size as usize).into()),
            None if seen.is_on("binary") => {
                Some([vec![0xff, 0xfe, 0, 0x80], random(28)].concat().into())
            }
            None if seen.is_on("echo") => Some(seen.body.clone()),
            None if seen.is_on("empty") || matches!(status, 204 | 304) => Some(Bytes::new()),
            None => None,
        };
        if let Some(bytes) = bytes {
            (answer.headers[0].1, answer.body) = ("application/octet-stream".to_owned(), bytes);
        }
        if seen.is_on("events") {
            answer.headers[0].1 = "text/event-stream".to_owned();
        }
        if seen.is_on("cookies") {
            answer.headers.extend([
                ("location", format!("/orders/{id}")),
                (
                    "set-cookie",
                    format!("order={id}; Path=/; Expires=Wed, 21 Oct 2099 07:28:00 GMT"),
                ),
                ("set-cookie", "seen=1; HttpOnly".to_owned()),
                ("link", "</a>; rel=first, </b>; rel=last".to_owned()),
            ]);
        }
        answer.streamed = seen.is_on("stream") || seen.is_on("events");
        answer
    }

    /// Two steps, whose effects are `<key> charge` and `<key> ship`. The second is the one that
    /// lingers, and with `fail=1` it fails until [`Probe::release`].
    pub async fn steps(&self, attempt: Attempt, seen: Seen) -> Answer {
        #[cfg(feature = "drivers")]
        if let Some((driver, database)) = self.driver.zip(self.ledger) {
            self.note(&seen.key, &seen.path);
            let [reserve, settle] = super::payment::STEPS;
            let pay = async {
                let reserved = driver.enter(database, &attempt, reserve).await?;
                // A frozen server and its successor both call the provider, which goes by the key.
                let charge = attempt.step("charge", || async {
                    self.linger(&seen).await;
                    Ok(attempt.derive("provider"))
                });
                let (charged, settled) = (charge.await?, driver.enter(database, &attempt, settle));
                Ok::<_, RunError<()>>((reserved, charged, settled.await?))
            };
            return match Box::pin(pay).await {
                Ok(receipt) => Answer::json(201, format!("{receipt:?}")),
                Err(_) => Answer::json(500, "{}"),
            };
        }
        let charge = attempt.step("charge", || async {
            self.note(&seen.key, "charge");
            Ok(fastrand::u32(..))
        });
        let ship = attempt.step("ship", || async {
            self.note(&seen.key, "ship");
            self.linger(&seen).await;
            if seen.is_on("fail") && !*self.released.borrow() {
                Err(())
            } else {
                Ok(())
            }
        });
        let both = async { Ok::<_, RunError<()>>((charge.await?, ship.await?)) };
        match both.await {
            Ok((charge, ())) => {
                let body = serde_json::json!({ "charge": charge, "key": attempt.key(), "derived": attempt.derive("provider") });
                Answer::json(201, body.to_string())
            }
            Err(_) => Answer::json(500, "{}"),
        }
    }
}

pub fn has_location(_: StatusCode, headers: &HeaderMap) -> bool {
    headers.contains_key("location")
}
