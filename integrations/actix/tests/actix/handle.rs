use actix_web::web::{self, Data};
use idempot_actix::{IdempotMiddleware, idempotent};

use crate::server::{Server, State, log};

#[idempotent(required = false, fail_open)]
async fn found(state: Data<State>) -> String {
    state.run()
}

#[idempotent(with = state.idempot)]
async fn given(state: Data<State>) -> String {
    state.run()
}

#[actix_web::test]
async fn the_handle_comes_from_app_data_from_state_or_from_the_middleware() {
    let server = Server::bare(|app, idempot| {
        let resource = |path| web::resource(path).post(found);
        let only_patch = IdempotMiddleware::builder(idempot.clone()).methods("PATCH");
        app.service((
            resource("/itself").app_data(idempot.clone()),
            resource("/data").app_data(Data::new(idempot.clone())),
            resource("/middleware").wrap(only_patch.build().unwrap()),
            web::resource("/state").post(given),
        ));
    });
    for target in ["/itself", "/data", "/middleware", "/state"] {
        let call = server.post(target);
        let first = call.send().await.ran(200);
        call.send().await.replays(&first);
    }
    assert_eq!(server.runs(), 4);
}

#[actix_web::test]
async fn a_missing_handle_is_a_500_that_logs_the_line_to_add() {
    log();
    let server = Server::bare(|app, _| {
        app.route("/", web::post().to(found));
    });
    let call = server.post("/").json("{}");
    let refusal = call.send().await.ran(500);
    call.without("idempotency-key").send().await.ran(500);
    assert_eq!(server.runs(), 0);
    assert!(log().contains("add `.app_data(idempot.clone())`"));
    assert!(!refusal.text().contains("app_data"));
}

#[idempotent]
#[actix_web::put("/")]
async fn replace(state: Data<State>) -> String {
    state.run()
}

#[actix_web::test]
async fn the_apps_methods_do_not_unprotect_a_route_that_shows_its_own() {
    let store = idempot::store::memory::MemoryStore::new();
    let only_post = idempot::Idempot::builder(store)
        .methods("POST")
        .build()
        .unwrap();
    let server = Server::bare(move |app, _| {
        app.app_data(only_post.clone()).service(replace);
    });
    let call = server.post("/").method("PUT");
    let first = call.send().await.ran(200);
    call.send().await.replays(&first);
}
