use std::time::Duration;

use actix_web::body::BoxBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::error::ErrorGatewayTimeout;
use actix_web::middleware::{Next, from_fn};
use actix_web::web::{self, Data};
use actix_web::{HttpRequest, Result};
use idempot_actix::{IdempotMiddleware, idempotent};
use idempot_test_support::eventually;
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;

use crate::server::{Server, State};

#[idempotent]
async fn held(request: HttpRequest, state: Data<State>) -> String {
    let run = state.hold().await;
    format!("{run} of {}", request.path())
}

const TARGETS: [&str; 3] = ["/attribute", "/middleware", "/both"];

/// Gives a permit each time that actix drops a request's future unfinished.
async fn count_drops(
    drops: Data<Semaphore>,
    request: ServiceRequest,
    next: Next<BoxBody>,
) -> Result<ServiceResponse> {
    struct Unfinished(Option<Data<Semaphore>>);

    impl Drop for Unfinished {
        fn drop(&mut self) {
            self.0.iter().for_each(|drops| drops.add_permits(1));
        }
    }

    let mut unfinished = Unfinished(Some(drops));
    let response = if request.headers().contains_key("x-impatient") {
        let patience = Duration::from_millis(50);
        let response = tokio::time::timeout(patience, next.call(request)).await;
        response.unwrap_or_else(|late| Err(ErrorGatewayTimeout(late)))
    } else {
        next.call(request).await
    };
    unfinished.0.take();
    response
}

fn start() -> (Server, Data<Semaphore>) {
    let drops = Data::new(Semaphore::new(0));
    let shared = drops.clone();
    let server = Server::bare(move |app, idempot| {
        let middleware = || IdempotMiddleware::new(idempot.clone());
        let routes = web::scope("").service((
            web::resource("/attribute").post(held),
            web::resource("/middleware")
                .post(held_unprotected)
                .wrap(middleware()),
            web::resource("/both").post(held).wrap(middleware()),
        ));
        app.app_data(idempot.clone())
            .app_data(shared.clone())
            .service(routes.wrap(from_fn(count_drops)));
    });
    (server, drops)
}

#[actix_web::test]
async fn a_handler_outlives_a_reset_and_drain_waits_for_it() {
    for target in TARGETS {
        let (server, drops) = start();
        let call = server.post(target).json("{}");
        let stream = call.send_and_hold().await;
        server.until_runs(1).await;
        drop(stream);
        eventually("actix drops the request", async || {
            drops.available_permits() == 1
        })
        .await;
        call.send().await.refused(409, "in-flight");

        server.release();
        server.state.idempot.drain().await;
        let replay = call.send().await;
        assert!(replay.is_replay(), "{replay:?}");
        assert_eq!(replay.text(), format!("run 1 of {target}"));
    }
}

#[actix_web::test]
async fn a_handler_outlives_a_client_that_closes_its_side() {
    for target in TARGETS {
        let (server, _) = start();
        let call = server.post(target).json("{}");
        let mut stream = call.send_and_hold().await;
        stream.shutdown().await.unwrap();
        server.until_runs(1).await;
        call.send().await.refused(409, "in-flight");
        server.release();
        server.state.idempot.drain().await;
        assert!(call.send().await.is_replay());
    }
}

#[actix_web::test]
async fn a_handler_outlives_a_time_out_around_it() {
    for target in TARGETS {
        let (server, _) = start();
        let call = server.post(target);
        call.clone()
            .header("x-impatient", "1")
            .send()
            .await
            .ran(504);
        server.until_runs(1).await;
        server.release();
        server.state.idempot.drain().await;
        assert!(call.send().await.is_replay());
        assert_eq!(server.runs(), 1);
    }
}

/// A second spawn from within the worker's end would panic in a destructor, or never let go.
#[actix_web::test]
async fn a_worker_that_stops_drops_its_handlers_and_keeps_their_claims() {
    for target in TARGETS {
        let (server, _) = start();
        let _stream = server.post(target).send_and_hold().await;
        server.until_runs(1).await;
        server.handle.stop(false).await;
        let drained = tokio::time::timeout(Duration::from_secs(60), server.state.idempot.drain());
        drained.await.unwrap();
        assert_eq!(server.store.take_calls(), ["claim"]);
    }
}
