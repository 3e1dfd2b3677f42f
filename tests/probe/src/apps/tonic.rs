//! The gRPC service of `probe.proto`, behind the layer. `status=N` is a gRPC code here.

use std::net::TcpListener;

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use idempot_tower::{Attempt, IdempotLayer};
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Code, Request, Response, Status, Streaming};

use self::proto::Text;
use self::proto::orders_server::{Orders, OrdersServer};
use super::Stop;
use super::probe::{Probe, Seen};

pub mod proto {
    tonic::include_proto!("probe");
}

type Answer<T> = Result<Response<T>, Status>;
type Texts = BoxStream<'static, Result<Text, Status>>;

fn seen<T>(request: &Request<T>, method: &str, query: &str) -> Seen {
    let key = request.metadata().get("idempotency-key");
    Seen {
        key: key.map(|key| key.as_bytes().to_vec()).unwrap_or_default(),
        path: format!("/probe.Orders/{method}"),
        query: query.to_owned(),
        body: Default::default(),
    }
}

fn random_text(len: usize) -> Text {
    let text = std::iter::repeat_with(fastrand::alphanumeric)
        .take(len)
        .collect();
    Text { text }
}

#[tonic::async_trait]
impl Orders for Probe {
    async fn create(&self, request: Request<Text>) -> Answer<Text> {
        let seen = seen(&request, "Create", &request.get_ref().text);
        self.act(&seen).await;
        match seen.number("status") {
            None | Some(0) => Ok(Response::new(random_text(
                seen.number("size").unwrap_or(32) as usize,
            ))),
            Some(code) => Err(Status::new(
                Code::from_i32(code as i32),
                random_text(32).text,
            )),
        }
    }

    async fn pay(&self, request: Request<Text>) -> Answer<Text> {
        let attempt = request.extensions().get::<Attempt>().cloned();
        let attempt = attempt.ok_or_else(|| Status::internal("the call has no attempt"))?;
        let answer = self
            .steps(attempt, seen(&request, "Pay", &request.get_ref().text))
            .await;
        let text = String::from_utf8_lossy(&answer.body).into_owned();
        match answer.status {
            201 => Ok(Response::new(Text { text })),
            _ => Err(Status::internal(text)),
        }
    }

    type WatchStream = Texts;

    async fn watch(&self, request: Request<Text>) -> Answer<Texts> {
        let (probe, seen) = (
            self.clone(),
            seen(&request, "Watch", &request.get_ref().text),
        );
        self.note(&seen.key, &seen.path);
        let second = async move {
            probe.linger(&seen).await;
            random_text(32)
        };
        let both = stream::iter([random_text(32)]).chain(stream::once(second));
        Ok(Response::new(both.map(Ok).boxed()))
    }

    async fn upload(&self, request: Request<Streaming<Text>>) -> Answer<Text> {
        let seen = seen(&request, "Upload", "");
        self.note(&seen.key, &seen.path);
        let text = request
            .into_inner()
            .map_ok(|part| part.text)
            .try_collect()
            .await?;
        Ok(Response::new(Text { text }))
    }

    type ChatStream = Texts;

    async fn chat(&self, request: Request<Streaming<Text>>) -> Answer<Texts> {
        let seen = seen(&request, "Chat", "");
        self.note(&seen.key, &seen.path);
        Ok(Response::new(request.into_inner().boxed()))
    }
}

pub async fn serve(probe: Probe, layer: IdempotLayer, listener: TcpListener, stop: Stop) {
    let listener = tokio::net::TcpListener::from_std(listener).unwrap();
    let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
    let server = Server::builder()
        .layer(layer)
        .add_service(OrdersServer::new(probe));
    server
        .serve_with_incoming_shutdown(incoming, stop)
        .await
        .unwrap();
}
