//! tonic behind the layer, called by tonic's client.

mod frames;
mod streams;
mod unary;

use idempot_probe::apps::tonic::proto::Text;
use idempot_probe::apps::tonic::proto::orders_client::OrdersClient;
use tonic::transport::Channel;
use tonic::{Code, Request, Response, Status};

use crate::server::Server;

async fn channel(server: &Server) -> Channel {
    let url = format!("http://{}", server.address);
    Channel::from_shared(url).unwrap().connect().await.unwrap()
}

async fn client(server: &Server) -> OrdersClient<Channel> {
    OrdersClient::new(channel(server).await)
}

fn text(text: &str) -> Text {
    Text {
        text: text.to_owned(),
    }
}

fn keyed<T>(key: &str, message: T) -> Request<T> {
    let mut request = Request::new(message);
    request
        .metadata_mut()
        .insert("idempotency-key", key.parse().unwrap());
    request
}

async fn create(server: &Server, key: &str, query: &str) -> Result<Response<Text>, Status> {
    client(server).await.create(keyed(key, text(query))).await
}

fn is_replay<T>(response: &Response<T>) -> bool {
    response.metadata().contains_key("idempotent-replayed")
}

/// Its code, and ours with the pushback.
#[track_caller]
fn refusal<T: std::fmt::Debug>(outcome: Result<T, Status>) -> (Code, String) {
    let status = outcome.unwrap_err();
    let [ours, pushback] = ["idempotency-refusal", "grpc-retry-pushback-ms"]
        .map(|name| status.metadata().get(name).unwrap().to_str().unwrap());
    assert!(status.message().starts_with(ours));
    (status.code(), format!("{ours} {pushback}"))
}

#[track_caller]
fn assert_shipped_again_and_charged_once(server: &Server, key: &str) {
    let wanted = ["charge", "ship", "ship"].map(|step| format!("{key} {step}"));
    assert_eq!(*server.probe.effects().borrow(), wanted);
}
