//! A response that is read a piece at a time.

use bytes::Bytes;
use http::Response;
use http::response::Parts;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::task::JoinHandle;

use crate::reply::Reply;

pub(crate) type Error = Box<dyn std::error::Error + Send + Sync>;

/// Dropping it closes the socket.
pub(crate) struct Connection(JoinHandle<()>);

impl Connection {
    pub(crate) fn new(connection: impl Future + Send + 'static) -> Self {
        Self(tokio::spawn(async { drop(connection.await) }))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Dropping it hangs up.
pub struct Opened {
    head: Parts,
    body: Incoming,
    read: Vec<u8>,
    _connection: Connection,
}

impl Opened {
    pub(crate) fn new(response: Response<Incoming>, connection: Connection) -> Self {
        let (head, body) = response.into_parts();
        Self {
            head,
            body,
            read: Vec::new(),
            _connection: connection,
        }
    }

    /// The response, as far as it has been read.
    pub fn so_far(&self) -> Reply {
        Reply {
            status: self.head.status.as_u16(),
            headers: self.head.headers.clone(),
            body: Bytes::copy_from_slice(&self.read),
        }
    }

    /// Says whether the body may have more.
    async fn read_more(&mut self) -> Result<bool, Error> {
        let Some(frame) = self.body.frame().await else {
            return Ok(false);
        };
        self.read
            .extend_from_slice(&frame?.into_data().unwrap_or_default());
        Ok(true)
    }

    /// Reads until this many lines have come in all.
    pub async fn until_lines(&mut self, lines: usize) -> Reply {
        while self.read.iter().filter(|&&byte| byte == b'\n').count() < lines {
            let has_more = self.read_more().await;
            assert!(
                has_more.is_ok_and(|more| more),
                "it ends early: {:?}",
                self.so_far()
            );
        }
        self.so_far()
    }

    pub async fn try_finish(mut self) -> Result<Reply, Error> {
        while self.read_more().await? {}
        Ok(self.so_far())
    }

    pub async fn finish(self) -> Reply {
        self.try_finish().await.unwrap()
    }

    /// Asserts that the body breaks off, and gives what came before.
    pub async fn breaks(mut self) -> Reply {
        while let Ok(has_more) = self.read_more().await {
            assert!(has_more, "it looks whole: {:?}", self.so_far());
        }
        self.so_far()
    }
}
