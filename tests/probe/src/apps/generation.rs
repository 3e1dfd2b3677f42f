//! What `/stream` sends: events `id: 1` to `id: N`, each with random `data`.
//!
//! | query | |
//! |---|---|
//! | `count=N`, `gap_ms=M` | N events, 5 by default, with that time between them |
//! | `break_at=I`, `panic_at=I` | an error or a panic in place of event I |
//! | `hold_at=I` | waits for [`Probe::release`] before event I |
//! | `lines=1` | NDJSON instead |
//! | `crlf=1`, `rows=N`, `pad=N` | lines end in CRLF; N lines of data in an event; N more bytes in each |
//! | `split=N` | each event comes in chunks of N bytes |
//!
//! The handler also does what [`probe`](super::probe) says of `sleep_ms`, `hold`, `status` and
//! `panic`. The body `held` acts as `hold=1`, for a route that does not compare bodies.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt};

use super::probe::{Probe, Seen};

pub struct Generation {
    pub status: u16,
    pub content_type: &'static str,
    pub chunks: BoxStream<'static, io::Result<Bytes>>,
}

impl Probe {
    pub async fn generate(&self, seen: Seen) -> Generation {
        self.act(&seen).await;
        if seen.body == "held" {
            self.until_released().await;
        }
        let status = seen.number("status").map_or(200, |status| status as u16);
        let content_type = match seen.is_on("lines") {
            true => "application/x-ndjson",
            false => "text/event-stream",
        };
        let events = stream::unfold((self.clone(), seen, 1), async |(probe, seen, id)| {
            let chunks = probe.event(&seen, id).await?;
            Some((stream::iter(chunks), (probe, seen, id + 1)))
        });
        Generation {
            status,
            content_type,
            chunks: events.flatten().boxed(),
        }
    }

    async fn event(&self, seen: &Seen, id: u64) -> Option<Vec<io::Result<Bytes>>> {
        let is_at = |name| seen.number(name) == Some(id);
        if id > seen.number("count").unwrap_or(5) {
            return None;
        }
        if let Some(gap) = seen.number("gap_ms").filter(|&gap| gap > 0 && id > 1) {
            tokio::time::sleep(Duration::from_millis(gap)).await;
        }
        if is_at("hold_at") {
            self.until_released().await;
        }
        assert!(!is_at("panic_at"), "the request asked for a panic");
        if is_at("break_at") {
            return Some(vec![Err(io::Error::other("the request asked for a break"))]);
        }
        let text = text_of(seen, id);
        let size = seen
            .number("split")
            .map_or(text.len(), |size| size.max(1) as usize);
        let chunks = text.as_bytes().chunks(size);
        Some(
            chunks
                .map(|chunk| Ok(Bytes::copy_from_slice(chunk)))
                .collect(),
        )
    }
}

fn text_of(seen: &Seen, id: u64) -> String {
    let end = if seen.is_on("crlf") { "\r\n" } else { "\n" };
    let padding = ".".repeat(seen.number("pad").unwrap_or(0) as usize);
    let data = || format!("{:016x}{padding}", fastrand::u64(..));
    if seen.is_on("lines") {
        return format!(r#"{{"id":{id},"data":"{}"}}{end}"#, data());
    }
    let rows = (0..seen.number("rows").unwrap_or(1)).map(|_| format!("data: {}{end}", data()));
    format!("id: {id}{end}{}{end}", rows.collect::<String>())
}
