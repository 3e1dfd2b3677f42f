//! An `Err` is poem's to render.

use idempot::http::Keep;
use idempot_poem::{Attempt, IdempotMiddleware, idempotent};
use poem::error::ResponseError;
use poem::http::StatusCode;
use poem::web::Data;
use poem::{Endpoint, EndpointExt, Response, handler};

use crate::app::{App, Runs, once};

#[derive(Debug, thiserror::Error)]
#[error("declined in run {0}")]
struct Declined(usize);

impl ResponseError for Declined {
    fn status(&self) -> StatusCode {
        StatusCode::PAYMENT_REQUIRED
    }
}

fn caught(endpoint: impl Endpoint + 'static) -> impl Endpoint {
    endpoint.catch_error(async |Declined(run)| (StatusCode::CONFLICT, format!("caught {run}")))
}

#[handler]
async fn bare(runs: Data<&Runs>) -> Result<(), Declined> {
    Err(Declined(runs.next()))
}

#[tokio::test]
async fn an_err_reaches_catch_error_and_frees_the_key() {
    #[idempotent]
    #[handler]
    async fn pay(runs: Data<&Runs>) -> Result<(), Declined> {
        Err(Declined(runs.next()))
    }

    let layered = App::build(|idempot| caught(bare.with(IdempotMiddleware::new(idempot))));
    for app in [App::start(caught(pay)).await, layered.await] {
        let call = app.post("/");
        assert_eq!(call.send().await.ran(409).text(), "caught 1");
        assert_eq!(app.store.take_calls(), ["claim", "release"]);
        assert_eq!(call.send().await.ran(409).text(), "caught 2");
    }
}

#[tokio::test]
async fn with_keep_all_an_err_is_rendered_and_kept() {
    #[idempotent(keep = all)]
    #[handler]
    async fn pay(runs: Data<&Runs>) -> Result<(), Declined> {
        Err(Declined(runs.next()))
    }

    let layered = App::build(|idempot| {
        let builder = IdempotMiddleware::builder(idempot).keep(Keep::all());
        caught(bare.with(builder.build().unwrap()))
    });
    for app in [App::start(caught(pay)).await, layered.await] {
        assert_eq!(once(&app.post("/"), 402).await.text(), "declined in run 1");
        assert_eq!(app.runs.count(), 1);
        // Nothing is kept of a request that passes through, so its error stays one.
        let passing = app.post("/").method("GET");
        assert_eq!(passing.send().await.ran(409).text(), "caught 2");
    }
}

#[tokio::test]
async fn what_catch_error_renders_inside_the_middleware_is_kept() {
    let app = App::behind_middleware(caught(bare)).await;
    assert_eq!(once(&app.post("/"), 409).await.text(), "caught 1");
}

#[tokio::test]
async fn catch_all_error_sees_rejections_and_not_our_refusals() {
    #[idempotent]
    #[handler]
    async fn create(text: String) -> String {
        text
    }

    let app = App::start(create.catch_all_error(async |_| StatusCode::IM_A_TEAPOT)).await;
    let not_text = app.post("/").body("text/plain", [0xff]);
    not_text.send().await.ran(418);
    let keyless = app.post("/").without("idempotency-key");
    keyless.send().await.refused(400, "key-missing");
}

#[tokio::test]
async fn a_step_outlives_an_err_and_its_refusal_replaces_one() {
    #[idempotent]
    #[handler]
    async fn pay(attempt: Attempt, runs: Data<&Runs>) -> poem::Result<Response> {
        let charge = attempt.step("charge", async || Ok::<_, Declined>(runs.next()));
        let run = charge.await.map_err(poem::error::InternalServerError)?;
        Err(Declined(run).into())
    }

    let app = App::start(pay).await;
    let call = app.post("/").json("1");
    for _ in 0..2 {
        assert_eq!(call.send().await.ran(402).text(), "declined in run 1");
    }
    call.json("2").send().await.refused(422, "key-reused");
}
