//! An HTTP/1.1 client that sends exactly what it is told to, each request on a socket of its own.

use std::convert::Infallible;
use std::net::SocketAddr;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request};
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Frame;
use hyper_util::rt::TokioIo;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

type Error = Box<dyn std::error::Error + Send + Sync>;

#[derive(Clone)]
#[must_use]
pub struct Call {
    address: SocketAddr,
    method: Method,
    target: String,
    headers: HeaderMap,
    body: Bytes,
    chunked: bool,
}

impl Call {
    /// A POST with no body.
    pub fn new(address: SocketAddr, target: &str) -> Self {
        Self {
            address,
            method: Method::POST,
            target: target.to_owned(),
            headers: HeaderMap::new(),
            body: Bytes::new(),
            chunked: false,
        }
        .header("host", address.to_string())
    }

    pub fn to(self, address: SocketAddr) -> Self {
        Self { address, ..self }
    }

    pub fn method(self, method: &str) -> Self {
        Self {
            method: method.parse().unwrap(),
            ..self
        }
    }

    pub fn target(self, target: &str) -> Self {
        Self {
            target: target.to_owned(),
            ..self
        }
    }

    /// Replaces the header.
    pub fn header(self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.without(name).also(name, value)
    }

    /// Adds a line.
    pub fn also(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.headers.append(
            name.parse::<HeaderName>().unwrap(),
            HeaderValue::from_bytes(value.as_ref()).unwrap(),
        );
        self
    }

    pub fn without(mut self, name: &str) -> Self {
        self.headers.remove(name);
        self
    }

    pub fn key(self, key: impl AsRef<[u8]>) -> Self {
        self.header("idempotency-key", key)
    }

    pub fn body(self, content_type: &str, body: impl AsRef<[u8]>) -> Self {
        Self {
            body: Bytes::copy_from_slice(body.as_ref()),
            ..self.header("content-type", content_type)
        }
    }

    pub fn json(self, body: impl AsRef<[u8]>) -> Self {
        self.body("application/json", body)
    }

    pub fn form(self, body: impl AsRef<[u8]>) -> Self {
        self.body("application/x-www-form-urlencoded", body)
    }

    /// Sends the body in several chunks, with no length.
    pub fn chunked(self) -> Self {
        Self {
            chunked: true,
            ..self
        }
    }

    pub async fn send(&self) -> Reply {
        self.try_send().await.unwrap()
    }

    pub async fn try_send(&self) -> Result<Reply, Error> {
        let body = if self.chunked {
            let chunks = self.body.chunks(self.body.len().div_ceil(7).max(1));
            let frames: Vec<_> = chunks
                .map(|chunk| Ok::<_, Infallible>(Frame::data(self.body.slice_ref(chunk))))
                .collect();
            StreamBody::new(futures_util::stream::iter(frames)).boxed()
        } else {
            Full::new(self.body.clone()).boxed()
        };
        let mut request = Request::builder()
            .method(&self.method)
            .uri(&self.target)
            .body(body)?;
        *request.headers_mut() = self.headers.clone();
        if self.body.is_empty() && !self.chunked {
            request
                .headers_mut()
                .entry("content-length")
                .or_insert(0.into());
        }

        let stream = TcpStream::connect(self.address).await?;
        stream.set_nodelay(true)?;
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        let exchange = async move {
            let (head, body) = sender.send_request(request).await?.into_parts();
            let body = body.collect().await?.to_bytes();
            Ok(Reply {
                status: head.status.as_u16(),
                headers: head.headers,
                body,
            })
        };
        // The connection goes with the future, so that dropping one closes the other.
        tokio::select! {
            reply = exchange => reply,
            never = async { drop(connection.await); std::future::pending().await } => never,
        }
    }

    /// Sends the request. Dropping the stream then resets the connection.
    pub async fn send_and_hold(&self) -> TcpStream {
        let mut bytes = format!(
            "{} {} HTTP/1.1\r\ncontent-length: {}\r\n",
            self.method,
            self.target,
            self.body.len()
        )
        .into_bytes();
        for (name, value) in &self.headers {
            bytes.extend([name.as_ref(), &b": "[..], value.as_bytes(), b"\r\n"].concat());
        }
        bytes.extend([b"\r\n", &self.body[..]].concat());
        let mut stream = TcpStream::connect(self.address).await.unwrap();
        stream.set_zero_linger().unwrap();
        stream.write_all(&bytes).await.unwrap();
        stream
    }
}

#[derive(Clone, PartialEq, Eq)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }

    pub fn is_replay(&self) -> bool {
        self.header("idempotent-replayed") == Some("true")
    }

    /// The headers as sorted lines, without these.
    pub fn headers_but(&self, left_out: &[&str]) -> Vec<(String, HeaderValue)> {
        let kept = self
            .headers
            .iter()
            .filter(|(name, _)| !left_out.contains(&name.as_str()));
        let mut lines: Vec<_> = kept
            .map(|(name, value)| (name.to_string(), value.clone()))
            .collect();
        lines.sort_by(|a, b| a.0.cmp(&b.0));
        lines
    }

    /// Asserts that the handler itself gave this answer.
    #[track_caller]
    pub fn ran(self, status: u16) -> Self {
        assert!(
            self.status == status && !self.is_replay(),
            "expected a first {status}: {self:?}"
        );
        self
    }

    #[track_caller]
    pub fn replays(self, first: &Self) -> Self {
        const MAY_DIFFER: [&str; 6] = [
            "connection",
            "date",
            "content-length",
            "transfer-encoding",
            "idempotent-replayed",
            "x-idempotent-replayed",
        ];
        assert!(
            self.is_replay() && self.header("x-idempotent-replayed") == Some("true"),
            "expected a replay: {self:?}"
        );
        assert!(
            self.status == first.status && self.body == first.body,
            "{self:?} replays {first:?}"
        );
        assert_eq!(
            self.headers_but(&MAY_DIFFER),
            first.headers_but(&MAY_DIFFER)
        );
        self
    }

    #[track_caller]
    pub fn refused(self, status: u16, code: &str) -> Self {
        assert_eq!(self.status, status, "expected {code}: {self:?}");
        assert_eq!(self.json()["code"], code, "{self:?}");
        self
    }
}

impl std::fmt::Debug for Reply {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{} {:?} {:?}",
            self.status,
            self.headers,
            self.body.slice(..self.body.len().min(500))
        )
    }
}
