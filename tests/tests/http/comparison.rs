use idempot_probe::apps::MAX_BODY;
use idempot_test_support::Call;

use crate::server::Server;

/// Sends the first body, and then expects a replay for each of `same` and a 422 for each of `other`.
async fn compare(
    call: Call,
    with: fn(Call, &str) -> Call,
    first: &str,
    same: &[&str],
    other: &[&str],
) {
    let reply = with(call.clone(), first).send().await.ran(201);
    for body in other {
        let refusal = with(call.clone(), body).send().await;
        assert_eq!(refusal.status, 422, "{body} against {first}");
        refusal.refused(422, "key-reused");
    }
    for body in same {
        let replay = with(call.clone(), body).send().await;
        assert!(replay.is_replay(), "{body} against {first}");
        replay.replays(&reply);
    }
}

fn json(call: Call, body: &str) -> Call {
    call.json(body)
}

fn form(call: Call, body: &str) -> Call {
    call.form(body)
}

/// `boundary|name,file name,type,content|…`
fn multipart(call: Call, sketch: &str) -> Call {
    let (boundary, parts) = sketch.split_once('|').unwrap();
    let part = |part: &str| {
        let [name, file, kind, content] = part.split(',').collect::<Vec<_>>()[..] else {
            panic!("{part}")
        };
        format!(
            "--{boundary}\r\nContent-Disposition: form-data; name=\"{name}\"; filename=\"{file}\"\r\n\
             Content-Type: {kind}\r\n\r\n{content}\r\n"
        )
    };
    let body = parts.split('|').map(part).collect::<String>() + &format!("--{boundary}--\r\n");
    call.body(&format!("multipart/form-data; boundary={boundary}"), body)
}

on_every_framework! {
    async fn the_method_the_path_and_the_query_count(framework) {
        let server = Server::start(framework).await;
        let call = server.post("/orders");
        let first = call.send().await.ran(201);
        for other in [call.clone().target("/refunds"), call.clone().target("/orders?dry=1"), call.clone().method("PATCH")] {
            other.send().await.refused(422, "key-reused");
        }
        call.target("/orders?").send().await.replays(&first);

        let nested = server.post("/a/orders");
        nested.send().await.ran(201);
        nested.target("/b/orders").send().await.refused(422, "key-reused");
    }

    async fn a_query_counts_by_its_fields(framework) {
        let server = Server::start(framework).await;
        let query = |call: Call, query: &str| call.target(&format!("/orders?{query}"));
        let same = ["b=x+y&a=1&a=2", "%61=1&b=x%20y&a=%32&"];
        let other = ["a=2&a=1&b=x+y", "a=1&a=2&b=x%2By", "a=1&b=x+y", "a=1%26a%3D2&b=x+y"];
        compare(server.post("/"), query, "a=1&a=2&b=x%20y", &same, &other).await;
    }

    async fn json_counts_by_value(framework) {
        let server = Server::start(framework).await;
        let same = [" {\r\n\t\"s\": \"\\u00e9\", \"l\": [1.0, 20e-1], \"n\": 9007199254740993 }\n"];
        let other = [
            r#"{"n":9007199254740992,"l":[1,2],"s":"é"}"#,
            r#"{"n":"9007199254740993","l":[1,2],"s":"é"}"#,
            r#"{"n":9007199254740993,"l":[2,1],"s":"é"}"#,
            r#"{"n":9007199254740993,"l":[1,2],"s":"é","unknown":null}"#,
            r#"{"n":1,"n":9007199254740993,"l":[1,2],"s":"é"}"#,
        ];
        compare(server.post("/orders"), json, r#"{"n":9007199254740993,"l":[1,2],"s":"é"}"#, &same, &other).await;
    }

    async fn json_as_real_clients_send_it_is_one_request(framework) {
        let server = Server::start(framework).await;
        let call = server.post("/orders");
        let first = call.clone().json(r#"{"a":1,"b":2}"#).send().await;
        let reordered = r#"{"b":2,"a":1}"#;
        for content_type in ["application/json; charset=UTF-8", "Application/JSON;charset=\"utf-8\"", "application/vnd.api+json"] {
            call.clone().body(content_type, reordered).send().await.replays(&first);
        }
        call.clone().json(reordered).chunked().send().await.replays(&first);
        call.json(format!("\u{feff}{reordered}")).send().await.replays(&first);
    }

    async fn what_is_not_json_counts_by_its_bytes(framework) {
        let server = Server::start(framework).await;
        compare(server.post("/orders"), json, "{oops", &["{oops"], &["{ oops", ""]).await;
        let text = |call: Call, body: &str| call.body("text/plain", body);
        compare(server.post("/orders"), text, r#"{"a":1}"#, &[r#"{"a":1}"#], &[r#"{"a": 1}"#]).await;
    }

    async fn a_form_counts_by_its_fields(framework) {
        let server = Server::start(framework).await;
        compare(server.post("/orders"), form, "a=1&b=%E9+x", &["b=%e9%20x&a=1"], &["a=1&b=%E8+x", "a=1"]).await;
    }

    async fn multipart_counts_without_its_boundary(framework) {
        let server = Server::start(framework).await;
        let other = ["X|g,a.txt,text/plain,hi", "X|f,b.txt,text/plain,hi", "X|f,a.txt,text/csv,hi", "X|f,a.txt,text/plain,ho"];
        compare(server.post("/orders"), multipart, "X|f,a.txt,text/plain,hi", &["YY|f,a.txt,text/plain,hi"], &other).await;
    }

    async fn an_excluded_value_does_not_count(framework) {
        let server = Server::start(framework).await;
        let same = [r#"{"meta":{"ts":2},"ts":1}"#, r#"{"meta":{},"ts":1}"#];
        let other = [r#"{"meta":{"ts":1},"ts":2}"#, r#"{"meta":{"ts":1,"by":1},"ts":1}"#];
        compare(server.post("/tolerant"), json, r#"{"ts":1,"meta":{"ts":1}}"#, &same, &other).await;
    }

    async fn only_included_values_count_where_there_are_any(framework) {
        let server = Server::start(framework).await;
        let same = [r#"{"amount":5,"items":[{"sku":"a","note":2}],"x":1}"#];
        let other = [r#"{"amount":6,"items":[{"sku":"a"}]}"#, r#"{"amount":5,"items":[{"sku":"b"}]}"#];
        compare(server.post("/narrow"), json, r#"{"amount":5,"items":[{"sku":"a"}]}"#, &same, &other).await;
        compare(server.post("/narrow"), json, r#"{"total":5}"#, &[r#"{"total":5,"nonce":1}"#], &[r#"{"total":6}"#]).await;
        compare(server.post("/narrow"), form, "amount=5&note=a", &["amount=5&note=b"], &["amount=6&note=a"]).await;
        compare(server.post("/narrow"), form, "total=5&nonce=1", &["total=5&nonce=2"], &["total=6&nonce=1"]).await;
    }

    async fn an_expression_or_nothing_can_stand_for_the_body(framework) {
        let server = Server::start(framework).await;
        let summary = |call: Call, summary: &str| call.header("x-summary", summary).json(fastrand::u64(..).to_string());
        compare(server.post("/summary"), summary, "a", &["a"], &["b"]).await;

        let call = server.post("/blind");
        compare(call.clone(), json, "1", &["2"], &[]).await;
        call.target("/blind?other=1").send().await.refused(422, "key-reused");
    }

    async fn json_past_256_levels_is_refused(framework) {
        let server = Server::start(framework).await;
        let nested = |levels| "[".repeat(levels) + &"]".repeat(levels);
        let call = server.post("/orders");
        for levels in [257, 1_000_000] {
            call.clone().json(nested(levels)).send().await.refused(400, "body-invalid");
        }
        assert!(server.store.take_calls().is_empty());
        call.json(nested(256)).send().await.ran(201);
    }

    async fn a_body_past_the_limit_is_refused_however_it_is_framed(framework) {
        let server = Server::start(framework).await;
        let call = server.post("/small");
        let sized = |len| call.clone().body("text/plain", "x".repeat(len));
        sized(1025).send().await.refused(413, "body-too-large");
        sized(1025).chunked().send().await.refused(413, "body-too-large");
        assert!(server.store.take_calls().is_empty());
        sized(1024).chunked().send().await.ran(201);
        server.post("/orders").body("text/plain", "x".repeat(MAX_BODY)).send().await.ran(201);
    }

    async fn the_apps_limit_holds_where_the_handle_comes_from_state(framework) {
        let server = Server::with(framework, |builder| builder.max_body(100)).await;
        let call = server.post("/private").header("authorization", "Bearer ann.1");
        call.body("text/plain", "x".repeat(101)).send().await.refused(413, "body-too-large");
    }

    async fn a_request_that_passes_through_has_no_limit_of_ours(framework) {
        let server = Server::with(framework, |builder| builder.max_body(100)).await;
        let call = server.post("/optional?echo=1").without("idempotency-key").body("text/plain", "x".repeat(5000));
        assert_eq!(call.send().await.ran(201).body.len(), 5000);
    }
}
