//! The attribute beside others, and on each kind of function.

use std::fmt::Display;
use std::rc::Rc;
use std::sync::Arc;

use actix_web::web::{self, Data, Json};
use actix_web::{Responder, patch, post, route, routes};
use idempot_actix::{Attempt, Idempot, idempotent};
use serde::Serialize;
use utoipa::OpenApi;

use crate::server::{Server, State, log};

async fn runs_once(server: &Server, method: &str, target: &str) -> String {
    let (call, before) = (server.post(target).method(method).json("7"), server.runs());
    let first = call.send().await.ran(200);
    call.send().await.replays(&first);
    assert_eq!(server.runs(), before + 1, "{method} {target}");
    first.text().to_owned()
}

#[idempotent]
#[post("/post-below")]
async fn post_below(state: Data<State>) -> String {
    state.run()
}

#[post("/post-above")]
#[idempotent]
async fn post_above(state: Data<State>) -> String {
    state.run()
}

#[idempotent(methods = [GET, PUT])]
#[route("/route-below", method = "GET", method = "PUT")]
async fn route_below(state: Data<State>) -> String {
    state.run()
}

#[route("/route-above", method = "GET", method = "PUT")]
#[idempotent]
async fn route_above(state: Data<State>) -> String {
    state.run()
}

#[idempotent]
#[routes]
#[post("/one")]
#[patch("/two")]
async fn several(state: Data<State>) -> String {
    state.run()
}

#[actix_web::scope("/module")]
mod module {
    use super::*;

    #[idempotent]
    #[patch("/orders")]
    pub async fn orders(state: Data<State>) -> String {
        state.run()
    }
}

#[actix_web::test]
async fn route_macros_go_on_either_side() {
    let server = Server::start(|app| {
        app.service((post_below, post_above, route_below, route_above))
            .service((several, module::orders));
    });
    let routes = [
        ("POST", "/post-below"),
        ("POST", "/post-above"),
        ("GET", "/route-below"),
        ("PUT", "/route-below"),
        ("PUT", "/route-above"),
        ("POST", "/one"),
        ("PATCH", "/two"),
        ("PATCH", "/module/orders"),
    ];
    for (method, target) in routes {
        runs_once(&server, method, target).await;
    }
    let get = server.post("/route-above").method("GET");
    assert_ne!(
        get.send().await.ran(200).body,
        get.send().await.ran(200).body
    );
}

#[actix_web::test]
async fn a_scopes_prefix_is_part_of_the_request() {
    let server = Server::start(|app| {
        app.service(web::scope("/{tenant}").service(post_below));
    });
    let call = server.post("/a/post-below");
    call.send().await.ran(200);
    call.target("/b/post-below")
        .send()
        .await
        .refused(422, "key-reused");
}

#[idempotent]
#[tracing::instrument(skip(state))]
async fn traced_below(amount: Json<u32>, state: Data<State>) -> String {
    tracing::info!("charging");
    state.run()
}

#[tracing::instrument(skip(state))]
#[idempotent]
async fn traced_above(amount: Json<u32>, state: Data<State>) -> String {
    tracing::info!("charging");
    state.run()
}

#[actix_web::test]
async fn instrument_goes_on_either_side() {
    log();
    let server = Server::start(|app| {
        app.route("/traced_below", web::post().to(traced_below))
            .route("/traced_above", web::post().to(traced_above));
    });
    for name in ["traced_below", "traced_above"] {
        runs_once(&server, "POST", &format!("/{name}")).await;
        let span = format!("{name}{{amount=Json(7)}}");
        assert_eq!(log().matches(&span).count(), 1, "{}", log());
    }
}

/// Makes an order.
#[idempotent]
#[utoipa::path(post, path = "/below", request_body = u32)]
#[post("/below")]
async fn described_below(_: Json<u32>, state: Data<State>) -> String {
    state.run()
}

/// Makes a refund.
#[utoipa::path(post, path = "/above", request_body = u32)]
#[idempotent]
#[post("/above")]
async fn described_above(_: Json<u32>, state: Data<State>) -> String {
    state.run()
}

#[actix_web::test]
async fn utoipa_goes_on_either_side() {
    #[derive(OpenApi)]
    #[openapi(paths(described_below, described_above))]
    struct Api;

    let server = Server::start(|app| {
        app.service((described_below, described_above));
    });
    let api = serde_json::to_value(Api::openapi()).unwrap();
    for (path, summary) in [("/below", "Makes an order."), ("/above", "Makes a refund.")] {
        assert_eq!(api["paths"][path]["post"]["summary"], summary);
        runs_once(&server, "POST", path).await;
    }
}

/// States only what its body needs, as actix allows.
#[idempotent]
async fn generic<T, const TIMES: usize>(value: Json<T>, state: Data<State>) -> Json<Vec<T>>
where
    T: Clone,
{
    state.run();
    Json(vec![value.0; TIMES])
}

#[idempotent(scope = value.to_string())]
async fn opaque<T: Display + Serialize>(value: Json<T>, state: Data<State>) -> impl Responder {
    state.run();
    value
}

#[idempotent(scope = label.get_ref())]
async fn borrowing(
    label: Data<&'static str>,
    shown: Data<dyn Display>,
    state: Data<State>,
) -> Result<String, Box<dyn std::error::Error>> {
    state.run();
    Ok(shown.to_string())
}

struct Orders;

impl Orders {
    const NAME: &str = "orders";

    #[idempotent]
    async fn named(state: Data<State>) -> String {
        format!("{} of {}", state.run(), Self::NAME)
    }

    #[idempotent]
    async fn unsendable(state: Data<State>) -> String {
        let run = Rc::new(state.run());
        tokio::task::yield_now().await;
        run.to_string()
    }
}

#[actix_web::test]
async fn generic_and_associated_functions_are_handlers_too() {
    let server = Server::start(|app| {
        app.route("/generic", web::post().to(generic::<u8, 2>))
            .route("/opaque", web::post().to(opaque::<u8>))
            .route("/named", web::post().to(Orders::named))
            .route("/unsendable", web::post().to(Orders::unsendable));
    });
    assert_eq!(runs_once(&server, "POST", "/generic").await, "[7,7]");
    assert_eq!(runs_once(&server, "POST", "/opaque").await, "7");
    assert_eq!(
        runs_once(&server, "POST", "/named").await,
        "run 3 of orders"
    );
    assert_eq!(runs_once(&server, "POST", "/unsendable").await, "run 4");
}

#[actix_web::test]
async fn arguments_and_errors_may_be_trait_objects() {
    let server = Server::start(|app| {
        app.app_data(Data::new("shop"))
            .app_data(Data::from(Arc::new(7) as Arc<dyn Display>))
            .route("/", web::post().to(borrowing));
    });
    assert_eq!(runs_once(&server, "POST", "/").await, "7");
}

#[idempotent]
#[post("/pay")]
async fn pay(attempt: Attempt, state: Data<State>) -> String {
    let charge = attempt.step("charge", async || Ok::<_, ()>(state.run()));
    charge.await.unwrap()
}

#[actix_web::test]
async fn a_unit_test_calls_the_function_as_it_was_written() {
    let state = State::new(Idempot::connect("memory://").await.unwrap());
    assert_eq!(
        pay_unprotected(Attempt::unrecorded(), state.clone()).await,
        "run 1"
    );
    assert_eq!(
        Orders::named_unprotected(state.clone()).await,
        "run 2 of orders"
    );
    assert_eq!(Orders::unsendable_unprotected(state).await, "run 3");
}

#[actix_web::test]
async fn an_argument_can_be_under_cfg() {
    #[idempotent]
    #[actix_web::post("/")]
    async fn create(#[cfg(not(test))] _: Missing, #[cfg(test)] state: Data<State>) -> String {
        state.run()
    }

    let server = Server::start(|app| _ = app.service(create));
    let call = server.post("/");
    let first = call.send().await.ran(200);
    call.send().await.replays(&first);
}
