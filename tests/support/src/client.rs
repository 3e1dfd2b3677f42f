//! An HTTP/1.1 client that sends exactly what it is told to, each request on a socket of its own.

use std::convert::Infallible;
use std::net::SocketAddr;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request};
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Frame;
use hyper_util::rt::TokioIo;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::opened::{Connection, Error, Opened};
use crate::reply::Reply;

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

    /// Boxed, so that this crate compiles it, which `tests/run` optimises.
    pub fn try_send(&self) -> BoxFuture<'_, Result<Reply, Error>> {
        Box::pin(async { self.try_open().await?.try_finish().await })
    }

    /// Returns once the response's head is there.
    pub async fn open(&self) -> Opened {
        self.try_open().await.unwrap()
    }

    pub async fn try_open(&self) -> Result<Opened, Error> {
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
        let connection = Connection::new(connection);
        Ok(Opened::new(sender.send_request(request).await?, connection))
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
