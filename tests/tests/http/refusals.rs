use idempot::http::{Problem, Response};
use idempot::store::StoreErrorKind;
use idempot_test_support::new_key;

use crate::server::Server;

on_every_framework! {
    async fn a_refusal_is_a_problem_document(framework) {
        let server = Server::start(framework).await;
        let key = new_key();
        let call = server.post("/orders").key(format!("\"{key}\""));
        call.send().await.ran(201);
        let reused = call.json("{}");
        let refusal = reused.send().await.refused(422, "key-reused");
        assert_eq!(refusal.header("content-type"), Some("application/problem+json"));
        assert_eq!(refusal.header("retry-after"), None);

        let problem = refusal.json();
        let text = |member: &str| problem[member].as_str().unwrap();
        assert!(text("type").contains("draft-ietf-httpapi-idempotency-key-header"));
        assert!(text("instance").starts_with("urn:uuid:") && text("detail").contains("new key") && !text("title").is_empty());
        assert_eq!((&problem["status"], &problem["retryable"], text("idempotency_key")), (&422.into(), &false.into(), &*key));
        assert_ne!(reused.send().await.json()["instance"], problem["instance"]);
    }

    async fn accept_chooses_the_form(framework) {
        let server = Server::start(framework).await;
        let forms = [
            ("*/*", "application/problem+json"),
            ("image/png", "application/problem+json"),
            ("application/json, application/problem+json", "application/problem+json"),
            ("application/json, text/plain, */*", "application/json"),
            ("text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8", "text/html; charset=utf-8"),
            ("text/html;q=0.2, Text/Markdown; Q=0.3", "text/markdown; charset=utf-8"),
            ("text/html;q=0, */*;q=0.1", "application/problem+json"),
        ];
        for (accept, content_type) in forms {
            let refusal = server.post("/orders").key("short").header("accept", accept).send().await;
            assert_eq!((refusal.status, refusal.header("content-type")), (400, Some(content_type)), "{accept}");
            assert!(refusal.text().contains("key-invalid"));
        }
    }

    async fn a_clients_text_stays_text(framework) {
        let server = Server::start(framework).await;
        let key = "<script>x</script> [a](b) `c` *d* ';-- \\\" ,";
        let call = server.post("/orders").key(key);
        assert_eq!(call.send().await.json()["idempotency_key"], key);
        let html = call.clone().header("accept", "text/html").send().await;
        assert!(html.text().contains("&lt;script&gt;") && !html.text().contains("<script"));
        let markdown = call.header("accept", "text/markdown").send().await;
        assert!(markdown.text().contains("script"));
        assert!(["<script", "[a]", "`c`", "*d*"].iter().all(|markup| !markdown.text().contains(markup)));
    }

    async fn the_app_can_render_refusals_its_own_way(framework) {
        let render = |problem: &Problem| Response::builder().status(problem.status()).body(format!("{} at {}", problem.code(), problem.type_uri())).unwrap();
        let server = Server::with(framework, |builder| builder.docs_url("https://example.com/errors").render_refusals(render)).await;
        server.store.fail("claim", StoreErrorKind::Unavailable);
        let refusal = server.post("/orders").send().await;
        assert_eq!(refusal.text(), "store-unavailable at https://example.com/errors#store-unavailable");
        assert_eq!((refusal.status, refusal.header("retry-after")), (503, Some("1")));
    }
}
